"""What one choice says of a Gaussian point, on which the chosen offer's leads over its rivals depend.

Each lead in turn cuts the Gaussian, which then gives way to one with the same moments: assumed
density filtering (Minka 2001). The result is the log chance of the choice, with its first two
derivatives in the point's mean, from which any Gaussian that moves with the point can be updated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc

from irlbench.core.arrays import Scalar
from irlbench.learners.online.lanes import apply, identity, inner, outer, sandwich

# A lead this many standard deviations behind is as good as impossible.
FARTHEST = 25.0
# Below this log chance, more cuts would tell nothing, and would cost the covariance all its digits.
HOPELESS = -40.0


class Leads(NamedTuple):
    """Lead j is normals[j] · point + offsets[j]. Those that are not `real` count for nothing."""

    normals: jax.Array  # (m, n, lanes)
    offsets: jax.Array  # (m, lanes)
    real: jax.Array  # (m,)


class Point(NamedTuple):
    """A Gaussian in n dimensions."""

    mean: jax.Array
    covariance: jax.Array


class Lesson(NamedTuple):
    """The log chance of what was seen, its gradient in the point's mean, and its negative Hessian."""

    log_chance: jax.Array
    slope: jax.Array
    curvature: jax.Array

    @classmethod
    def none(cls, size: int, lanes: int) -> "Lesson":
        return cls(jnp.zeros(lanes), jnp.zeros((size, lanes)), jnp.zeros((size, size, lanes)))

    def look(self, point: Point, normal: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The mean and the variance of normal · point after this lesson, and the axis of a next one."""
        response = apply(point.covariance, normal)
        axis = normal - apply(self.curvature, response)
        mean = inner(normal, point.mean) + inner(response, self.slope)
        return mean, jnp.maximum(inner(response, axis), 0.0), axis

    def then(self, axis: jax.Array, log_chance: Scalar, slope: Scalar, bend: Scalar) -> "Lesson":
        """With one more, whose derivatives are in the mean that `look` gave."""
        return Lesson(
            self.log_chance + log_chance,
            self.slope + slope * axis,
            self.curvature + bend * outer(axis, axis),
        )

    def unless(self, share: Scalar, otherwise: Scalar) -> "Lesson":
        """For the chance share · this one's + otherwise, of which the second part teaches nothing."""
        own = jnp.log(share) + self.log_chance
        total = jnp.logaddexp(own, jnp.log(otherwise))
        weight = jnp.exp(own - total)
        curvature = weight * (self.curvature - (1 - weight) * outer(self.slope, self.slope))
        return Lesson(total, weight * self.slope, curvature)


class Site(NamedTuple):
    """exp(level + pull · x − precision · x² / 2), which stands in for the cut that a lead x makes."""

    level: jax.Array
    pull: jax.Array
    precision: jax.Array

    def log_mean(self, mean: jax.Array, variance: jax.Array) -> jax.Array:
        """Over a Gaussian lead."""
        gain = 1 + variance * self.precision
        exponent = 2 * mean * self.pull + variance * self.pull**2 - self.precision * mean**2
        return self.level + exponent / (2 * gain) - jnp.log(gain) / 2


def highest(
    point: Point, leads: Leads, jitter: Scalar, lanes: int, random_ties: bool, blur: Scalar = 0.0
) -> Lesson:
    """Every lead was positive. Within `jitter`, a certain lead is a tie. `blur` is noise in each."""

    def cut(carry: tuple[Lesson, jax.Array], lead: Leads) -> tuple[tuple[Lesson, jax.Array], None]:
        lesson, ties = carry
        mean, variance, axis = lesson.look(point, lead.normals)
        mean += lead.offsets
        variance += blur**2
        tied = lead.real & (mean**2 + variance < jitter**2)
        found = _positive(
            mean, variance + jitter**2, lead.real & ~tied & (lesson.log_chance > HOPELESS)
        )
        return (lesson.then(axis, *found), ties + tied), None

    lesson, ties = _fold(cut, (Lesson.none(len(point.mean), lanes), jnp.zeros(lanes)), leads)
    return lesson._replace(log_chance=lesson.log_chance - random_ties * jnp.log1p(ties))


def highest_in_cone(point: Point, leads: Leads, jitter: Scalar, lanes: int, sweeps: int) -> Lesson:
    """As `highest`, but each cut is made again in the light of the others: expectation propagation.

    One pass leaves a Gaussian far too wide for a narrow cone.
    """

    def cut(lesson: Lesson, row: tuple[Leads, Site]) -> tuple[Lesson, tuple[Site, jax.Array]]:
        lead, old = row
        mean, variance, axis = lesson.look(point, lead.normals)
        mean += lead.offsets
        # Without this lead's own cut.
        kept = jnp.maximum(1 - variance * old.precision, 1e-6)
        centre, spread = (mean - variance * old.pull) / kept, variance / kept
        log_chance, slope, bend = _positive(centre, spread + jitter**2, lead.real)
        left = jnp.maximum(1 - spread * bend, 1e-6)
        new = Site(0 * mean, (slope + centre * bend) / left, bend / left)
        new = new._replace(level=log_chance - new.log_mean(centre, spread))
        change = new.precision - old.precision
        gain = 1 + variance * change
        moved = (new.pull - old.pull - change * mean) / gain
        lesson = lesson.then(axis, log_chance - old.log_mean(centre, spread), moved, change / gain)
        root = jnp.sqrt(spread + jitter**2)
        depth, rise = jnp.clip(centre / root, -FARTHEST, FARTHEST), slope * root
        skew = rise * (depth**2 - 1 + 3 * depth * rise + 2 * rise**2) / left**1.5
        return lesson, (new, skew)

    def sweep(carry: tuple[Lesson, Site], _: None) -> tuple[tuple[Lesson, Site], jax.Array]:
        lesson, cuts = jax.lax.scan(cut, carry[0], (leads, carry[1]))
        sites, skews = cuts
        return (lesson, sites), skews

    start = Lesson.none(len(point.mean), lanes), Site(*jnp.zeros((3, len(leads.real), lanes)))
    (lesson, _), skews = jax.lax.scan(sweep, start, length=sweeps)
    return lesson._replace(log_chance=lesson.log_chance + _missed(point, leads, lesson, skews[-1]))


def _missed(point: Point, leads: Leads, lesson: Lesson, skews: jax.Array) -> jax.Array:
    """The first correction of Opper, Paquet and Winther (2013), from each pair of cuts' skewness.

    It is small in any one round, but without it the bias outgrows the posterior's spread.
    """
    covariance = point.covariance - sandwich(point.covariance, lesson.curvature)
    joint = sandwich(leads.normals, covariance)
    spread = jnp.sqrt(jnp.maximum(jnp.diagonal(joint).T, 1e-200))
    correlation = jnp.clip(joint / outer(spread, spread), -1, 1) * (1 - identity(len(spread)))
    return jnp.clip(inner(skews, apply(correlation**3, skews)) / 12, -2, 2)


def _positive(
    mean: jax.Array, variance: jax.Array, counts: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The log chance that a Gaussian is positive, with its slope and its bend in the mean."""
    spread = jnp.sqrt(variance)
    depth = jnp.where(counts, jnp.clip(mean / spread, -FARTHEST, FARTHEST), FARTHEST)
    chance = erfc(-depth / 2**0.5) / 2
    rise = jnp.exp(-(depth**2) / 2) / (2 * jnp.pi) ** 0.5 / chance
    return jnp.log(chance), rise / spread, rise * (rise + depth) / variance


def softmax(point: Point, leads: Leads, temperature: Scalar, lanes: int) -> Lesson:
    """The softmax is a product of logistic terms: each rival against the log-sum-exp of all before it.

    That sum is linearised, and the logistic's mean over a Gaussian is MacKay's (1992) approximation.
    """
    Carry = tuple[Lesson, jax.Array, jax.Array]

    def cut(carry: Carry, lead: Leads) -> tuple[Carry, None]:
        lesson, pooled, level = carry
        normal, offset = lead.normals - pooled, lead.offsets - level
        mean, variance, axis = lesson.look(point, normal)
        mean += offset
        spread = jnp.sqrt(temperature**2 + jnp.pi / 8 * variance)
        miss = lead.real * jax.nn.sigmoid(-mean / spread)
        log_chance = lead.real * jax.nn.log_sigmoid(mean / spread)
        lesson = lesson.then(axis, log_chance, miss / spread, miss * (1 - miss) / spread**2)
        odds = -(mean + variance * miss / spread) / temperature
        share = lead.real * jax.nn.sigmoid(odds)
        entropy = lead.real * jax.nn.softplus(odds) - share * odds
        return (
            lesson,
            pooled + share * normal,
            level + share * offset - temperature * entropy,
        ), None

    start = Lesson.none(len(point.mean), lanes)
    return _fold(cut, (start, start.slope, start.log_chance), leads)[0]


def measured(point: Point, leads: Leads, variances: jax.Array, lanes: int) -> Lesson:
    """Each lead was measured to be zero, with noise of its variance."""

    def cut(lesson: Lesson, reading: tuple[Leads, jax.Array]) -> tuple[Lesson, None]:
        lead, noise = reading
        mean, variance, axis = lesson.look(point, lead.normals)
        miss, variance = mean + lead.offsets, variance + noise
        density = -(miss**2 / variance + jnp.log(2 * jnp.pi * variance)) / 2
        terms = (lead.real * x for x in (density, -miss / variance, 1 / variance))
        return lesson.then(axis, *terms), None

    return _fold(cut, Lesson.none(len(point.mean), lanes), (leads, variances))


def _fold(step: Callable[..., Any], start: Any, rows: object) -> Any:
    return jax.lax.scan(step, start, rows)[0]
