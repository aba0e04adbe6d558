"""What one choice says of a Gaussian point z, for the filter. `tilted` has the same for the sweeps.

Each lead in turn cuts the Gaussian, which then gives way to one with the same moments: assumed
density filtering (Minka 2001).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc

from irlbench.core.arrays import Array, Scalar
from irlbench.learners.parts.base import dot
from irlbench.likelihoods.chain.arrays import FARTHEST, HOPELESS


class Leads(NamedTuple):
    """Lead j is normals[j] · z + offsets[j]. Only one that `counts` is used."""

    normals: Array  # (m, r)
    offsets: Array  # (m,)
    counts: Array  # (m,)


class Moments(NamedTuple):
    """Those of a Gaussian."""

    mean: jax.Array
    covariance: jax.Array


class GaussianUpdate(NamedTuple):
    """The log chance of what was seen, with its gradient and its negative Hessian in z's mean."""

    log_chance: jax.Array
    gradient: jax.Array
    curvature: jax.Array

    @classmethod
    def none(cls, size: int) -> "GaussianUpdate":
        return cls(jnp.zeros(()), jnp.zeros(size), jnp.zeros((size, size)))

    def look(self, point: Moments, normal: Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Give the mean and the variance of normal · z after this update, and the axis of a next one."""
        response = dot(point.covariance, normal)
        axis = jnp.asarray(normal) - dot(self.curvature, response)
        mean = dot(normal, point.mean) + dot(response, self.gradient)
        return mean, jnp.maximum(dot(response, axis), 0.0), axis

    def then(
        self, axis: jax.Array, log_chance: Scalar, gradient: Scalar, curvature: Scalar
    ) -> "GaussianUpdate":
        """Add a factor with these derivatives in the mean that `look` gave."""
        return GaussianUpdate(
            self.log_chance + log_chance,
            self.gradient + gradient * axis,
            self.curvature + curvature * axis[:, None] * axis,
        )

    def mixed(self, share: Scalar, otherwise: Scalar) -> "GaussianUpdate":
        """Take the chance to be share · this one's + otherwise, whose second part teaches nothing."""
        own = jnp.log(share + 1e-300) + self.log_chance
        total = jnp.logaddexp(own, jnp.log(otherwise))
        weight, gradient = jnp.exp(own - total), self.gradient
        curvature = weight * (self.curvature - (1 - weight) * gradient[:, None] * gradient)
        return GaussianUpdate(total, weight * gradient, curvature)


class Site(NamedTuple):
    """exp(natural_mean · x − precision · x² / 2), which stands in for the cut that a lead x makes."""

    natural_mean: jax.Array
    precision: jax.Array
    log_scale: jax.Array

    def log_mean(self, mean: jax.Array, variance: jax.Array) -> jax.Array:
        """Give the site's log mean over a Gaussian lead."""
        gain, natural = 1 + variance * self.precision, self.natural_mean
        exponent = (2 * mean + variance * natural) * natural - self.precision * mean**2
        return self.log_scale + (exponent / gain - jnp.log(gain)) / 2


def highest(
    point: Moments, leads: Leads, tie: Scalar, blur: Scalar, wins_tie: Array
) -> GaussianUpdate:
    """Learn that every lead was positive. A certain lead that is narrower than `tie` is a tie."""
    Carry = tuple[GaussianUpdate, jax.Array]

    def cut(carry: Carry, row: tuple[Leads, Array]) -> tuple[Carry, None]:
        (update, ties), (lead, wins) = carry, row
        mean, variance, axis = update.look(point, lead.normals)
        mean, variance = mean + lead.offsets, variance + blur**2
        tied = lead.counts & (mean**2 + variance < tie**2)
        counts = lead.counts & ~tied & (update.log_chance > HOPELESS)
        return (
            update.then(axis, *_positive(mean, variance + tie**2, counts)),
            ties + tied * wins,
        ), None

    start = GaussianUpdate.none(len(point.mean)), jnp.zeros(())
    (update, ties), _ = jax.lax.scan(cut, start, (leads, wins_tie))
    return update._replace(log_chance=update.log_chance - jnp.log1p(ties))


def highest_in_cone(point: Moments, leads: Leads, tie: Scalar, passes: int) -> GaussianUpdate:
    """As `highest`, but cut again in the light of the other leads. One pass is too wide for a cone."""
    Carry = tuple[GaussianUpdate, Site]

    def cut(
        update: GaussianUpdate, row: tuple[Leads, Site]
    ) -> tuple[GaussianUpdate, tuple[Site, jax.Array]]:
        lead, old = row
        mean, variance, axis = update.look(point, lead.normals)
        mean += lead.offsets
        # Take this lead's own site out.
        kept = jnp.maximum(1 - variance * old.precision, 1e-6)
        centre, spread = (mean - variance * old.natural_mean) / kept, variance / kept
        log_chance, gradient, curvature = _positive(centre, spread + tie**2, lead.counts)
        left = jnp.maximum(1 - spread * curvature, 1e-6)
        new = Site((gradient + centre * curvature) / left, curvature / left, 0 * mean)
        new = new._replace(log_scale=log_chance - new.log_mean(centre, spread))
        change = new.precision - old.precision
        gain, shift = 1 + variance * change, new.natural_mean - old.natural_mean - change * mean
        log_chance -= old.log_mean(centre, spread)
        root = jnp.sqrt(spread + tie**2)
        depth, hazard = jnp.clip(centre / root, -FARTHEST, FARTHEST), gradient * root
        skew = hazard * (depth**2 - 1 + 3 * depth * hazard + 2 * hazard**2) / left**1.5
        return update.then(axis, log_chance, shift / gain, change / gain), (new, skew)

    def one_pass(carry: Carry, _: None) -> tuple[Carry, jax.Array]:
        update, cuts = jax.lax.scan(cut, carry[0], (leads, carry[1]))
        sites, skews = cuts
        return (update, sites), skews

    start = GaussianUpdate.none(len(point.mean)), Site(*jnp.zeros((3, len(leads.counts))))
    (update, _), skews = jax.lax.scan(one_pass, start, length=passes)
    log_chance = update.log_chance + _skew_correction(point, leads, update, skews[-1])
    # Far from the posterior the passes can diverge, which must not pass for a good fit.
    return update._replace(log_chance=jnp.where(log_chance < 1, log_chance, jnp.nan))


def _skew_correction(
    point: Moments, leads: Leads, update: GaussianUpdate, skews: jax.Array
) -> jax.Array:
    """Give the first correction of Opper, Paquet and Winther (2013), from each pair of skewed cuts."""
    covariance = point.covariance - point.covariance @ update.curvature @ point.covariance
    joint = leads.normals @ covariance @ leads.normals.T
    spread = jnp.sqrt(jnp.maximum(jnp.diag(joint), 1e-200))
    correlation = jnp.clip(joint / spread / spread[:, None], -1, 1) * (1 - jnp.eye(len(spread)))
    return jnp.clip(skews @ correlation**3 @ skews / 12, -2, 2)


def _positive(
    mean: jax.Array, variance: jax.Array, counts: Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Give the log chance that a Gaussian is positive, with its two derivatives in the mean."""
    spread = jnp.sqrt(variance)
    depth = jnp.where(counts, jnp.clip(mean / spread, -FARTHEST, FARTHEST), FARTHEST)
    chance = erfc(-depth / 2**0.5) / 2
    hazard = jnp.exp(-(depth**2) / 2) / (2 * jnp.pi) ** 0.5 / chance
    return jnp.log(chance), hazard / spread, hazard * (hazard + depth) / variance


def softmax(point: Moments, leads: Leads, temperature: Scalar) -> GaussianUpdate:
    """Learn of a softmax's pick, as a logistic term for each rival against the log-sum-exp before it.

    That sum is linearised, and the logistic's mean over a Gaussian is MacKay's (1992) approximation.
    """
    Carry = tuple[GaussianUpdate, jax.Array, jax.Array]

    def cut(carry: Carry, lead: Leads) -> tuple[Carry, None]:
        update, pooled, level = carry
        normal, offset = lead.normals - pooled, lead.offsets - level
        mean, variance, axis = update.look(point, normal)
        mean, spread = mean + offset, jnp.sqrt(temperature**2 + jnp.pi / 8 * variance)
        miss = lead.counts * jax.nn.sigmoid(-mean / spread)
        log_chance = lead.counts * jax.nn.log_sigmoid(mean / spread)
        update = update.then(axis, log_chance, miss / spread, miss * (1 - miss) / spread**2)
        odds = -(mean + variance * miss / spread) / temperature
        share = lead.counts * jax.nn.sigmoid(odds)
        entropy = lead.counts * jax.nn.softplus(odds) - share * odds
        return (
            update,
            pooled + share * normal,
            level + share * offset - temperature * entropy,
        ), None

    start = GaussianUpdate.none(len(point.mean))
    return jax.lax.scan(cut, (start, start.gradient, start.log_chance), leads)[0][0]


def measured(point: Moments, leads: Leads, noise: Scalar) -> GaussianUpdate:
    """Learn that each lead was measured as zero, with noise of this variance."""

    def cut(update: GaussianUpdate, lead: Leads) -> tuple[GaussianUpdate, None]:
        mean, variance, axis = update.look(point, lead.normals)
        miss, variance = mean + lead.offsets, variance + noise
        density = -(miss**2 / variance + jnp.log(2 * jnp.pi * variance)) / 2
        terms = (lead.counts * x for x in (density, -miss / variance, 1 / variance))
        return update.then(axis, *terms), None

    return jax.lax.scan(cut, GaussianUpdate.none(len(point.mean)), leads)[0]
