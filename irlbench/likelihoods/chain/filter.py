"""The chance of each choice given θ and the choices before it, by a filter that JAX can differentiate.

Given θ, the learner's estimate is a Gaussian random walk. The filter keeps the observer's Gaussian
belief about it, which each choice cuts. Where no gradient is needed, the forward pass of the sweeps
gives the same terms sooner.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from irlbench.core import Likelihood
from irlbench.core.arrays import Array, Floats
from irlbench.core.likelihood import Settings
from irlbench.learners.parts.base import dot
from irlbench.likelihoods.chain import choice
from irlbench.likelihoods.chain.arrays import Chain, Choices, Steps
from irlbench.likelihoods.chain.choice import GaussianUpdate, Leads, Moments
from irlbench.likelihoods.chain.propagation import predictions
from irlbench.likelihoods.chain.source import ChainSource, Linearisation

# The multiplications that ArviZ's pointwise terms may cost, as a by-product of a fit.
MOST_BY_PRODUCT = 1e10


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainLikelihood(Likelihood):
    """A chain that is not linear follows θ, and is otherwise linearised `at` a fit."""

    source: ChainSource
    at: Linearisation

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        chain = self.source.chain(settings, self.at._replace(theta=theta[None]))
        return log_chances(chain, theta, self.source.passes)

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        rows = predictions(self.source, np.asarray(theta), settings, self.at)
        return np.array([terms.copy() for _, terms in rows])

    def affords(self, count: int) -> bool:
        return count * self.source.rounds * self.source.filter_cost < MOST_BY_PRODUCT


@partial(jax.jit, static_argnums=2)
def log_chances(chain: Chain, theta: jax.Array, passes: int) -> jax.Array:
    """Give a term for each choice."""

    def learn(belief: Moments, event: jax.Array) -> tuple[Moments, jax.Array]:
        if len(chain.spread):
            belief = _after_drift(belief, chain, -1 - event, theta)
        return _after_step(belief, chain.steps, -1 - event, theta), jnp.zeros(())

    def choose(belief: Moments, t: jax.Array) -> tuple[Moments, jax.Array]:
        basis = chain.choices.basis[t % len(chain.choices.basis)]
        basis = jnp.pad(basis, ((0, 0), (len(chain.start) - len(theta), 0)))
        response = _product(basis, belief.covariance)
        point = Moments(dot(basis, belief.mean), _product(response, basis.T))
        update = _update(point, chain.choices, t, passes)
        mean = belief.mean + dot(response.T, update.gradient)
        shrinkage = _product(response.T, _product(update.curvature, response))
        return Moments(mean, belief.covariance - shrinkage), update.log_chance

    def happen(belief: Moments, event: jax.Array) -> tuple[Moments, jax.Array]:
        return jax.lax.cond(event < 0, learn, choose, belief, event)

    start = Moments(chain.start + 0 * theta[0], jnp.zeros((len(chain.start),) * 2))
    terms = jax.lax.scan(happen, start, chain.events)[1]
    return terms[jnp.flatnonzero(chain.events >= 0, size=len(chain.choices.offsets))]


def _after_drift(belief: Moments, chain: Chain, p: jax.Array, theta: jax.Array) -> Moments:
    (kept, variance), after = chain.steps.bridge[p], (0, len(chain.start) - len(theta))
    factors = jnp.pad(jnp.full(len(theta), kept), after, constant_values=1.0)
    noise = jnp.diag(jnp.pad(variance * chain.spread**2, after))
    mean = factors * belief.mean + jnp.pad((1 - kept) * theta, after)
    return Moments(mean, factors * belief.covariance * factors[:, None] + noise)


def _after_step(belief: Moments, steps: Steps, p: jax.Array, theta: jax.Array) -> Moments:
    """The belief is about w, after v if θ drifts."""
    (mean, covariance), x, before = belief, steps.features[p], len(belief.mean) - len(theta)
    gain, expected = jnp.pad(steps.gain[p], (before, 0)), steps.slope[p] * dot(x, theta)
    if before:
        x, expected = jnp.append(-steps.slope[p] * x, x), 0.0
    residual, response = expected + steps.offset[p] - dot(x, mean), dot(covariance, x)
    variance = dot(x, response) + steps.variance[p]
    if steps.kept.shape[1]:
        kept = steps.kept[p] if steps.kept.shape[1] == len(theta) else jnp.diag(steps.kept[p, 0])
        kept = block_diag(jnp.eye(before), kept) if before else kept
        mean, response = dot(kept, mean), dot(kept, response)
        covariance = _product(kept, _product(covariance, kept.T))
    half = response - gain * variance / 2
    covariance = covariance - gain[:, None] * half - half[:, None] * gain
    if len(steps.extra_variance):
        covariance += jnp.diag(jnp.pad(steps.extra_variance[p], (before, 0)))
    return Moments(mean + gain * residual, covariance)


def _update(point: Moments, choices: Choices, t: jax.Array, passes: int) -> GaussianUpdate:
    normals = choices.normals[t % len(choices.normals)]
    leads = Leads(normals, choices.offsets[t], choices.is_rival[t])
    noise = choices.perturbation[t] if len(choices.perturbation) else 0 * point.covariance

    def of_choice(covariance: Array) -> GaussianUpdate:
        perturbed = Moments(point.mean, jnp.asarray(covariance + noise))
        if len(choices.temperature):
            return choice.softmax(perturbed, leads, choices.temperature[0])
        if passes > 1:
            return choice.highest_in_cone(perturbed, leads, choices.tie, passes)
        return choice.highest(perturbed, leads, choices.tie, choices.blur[t], choices.wins_tie[t])

    if len(choices.rival_odds):
        odds, temperature = choices.rival_odds[t], choices.temperature[0]
        offsets = leads.offsets / temperature - jnp.nan_to_num(odds)
        readings = Leads(normals / temperature, offsets, jnp.isfinite(odds))
        update = choice.measured(point, readings, choices.odds_error**2)
    elif len(choices.pull_odds):
        update = _read_odds(point, of_choice(0 * point.covariance), leads, noise, choices, t)
    else:
        update = of_choice(point.covariance)
    return update.mixed(choices.share[t], choices.otherwise[t])


def _read_odds(
    point: Moments, sure: GaussianUpdate, leads: Leads, noise: Array, choices: Choices, t: jax.Array
) -> GaussianUpdate:
    """Measure z by the logged odds, linearised at its mean. `sure` is the choice's update there."""
    log_chance, odds = jnp.minimum(sure.log_chance, -1e-12), choices.pull_odds[t]
    rest = -jnp.expm1(log_chance)
    normal = sure.gradient / rest
    offset = log_chance - jnp.log(rest) - jnp.nan_to_num(odds) - dot(normal, point.mean)
    # The odds are less linear where the doubt about z changes which rivals matter.
    moved, own = (dot(_product(leads.normals, x), leads.normals) for x in (point.covariance, noise))
    own += (choices.temperature**2).sum() + 1e-100
    doubt = (moved / own).sum(where=leads.counts) / (leads.counts.sum() + 1e-9)
    reading = Leads(normal[None], offset[None], jnp.isfinite(odds)[None])
    return choice.measured(point, reading, choices.odds_error**2 + jnp.minimum(doubt**2 / 8, doubt))


def _product(left: Array, right: Array) -> jax.Array:
    return dot(left[:, None], right.T)
