"""The model of one log, with a prior on θ and perhaps one on the noise level.

Here θ is itself a coordinate of the sampler. So the likelihood's own approximation guides it with
no pilot run, and a prior's bounds and the oracle are walls like any others.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Distribution, biject_to, constraints
from scipy.linalg import block_diag

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Gaussian,
    Likelihood,
    Mismatch,
)
from irlbench.core.arrays import Floats
from irlbench.core.estimate import LogDraws
from irlbench.core.likelihood import CHECK_LEVEL
from irlbench.models import estimates, priors
from irlbench.models.batched import LOG
from irlbench.models.estimates import Budget
from irlbench.models.hidden import WalledLikelihood
from irlbench.models.observe import observe
from irlbench.models.target import ModelTarget, make_target
from irlbench.samplers.barrier import as_observations
from irlbench.samplers.chains import BLOCK, Chains, Problem
from irlbench.samplers.course import Confined
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.targets import Draws
from irlbench.samplers.unions import Unions

# The chains start this many times as far apart as the posterior's draws lie.
OVERDISPERSION = 2.0
# The first guess at the posterior spread of the unconstrained noise level.
NOISE_SPREAD = 0.2
# The check calls a log too unlikely only if it is so in each of this many blocks of draws.
BLOCKS_CHECKED = 4

MakeLikelihood = Callable[[Demonstration, Gaussian, Effort], Likelihood]


class PlainModel(NamedTuple):
    """The demonstration's noise level is the prior's median, if it has a prior."""

    demonstration: Demonstration
    prior: Distribution
    noise_prior: Distribution | None

    @classmethod
    def of(cls, demonstration: Demonstration, assumed: Assumptions) -> "PlainModel":
        """With the priors read and checked."""
        spec = demonstration.prior if assumed.prior is None else assumed.prior
        prior, unknown = priors.theta_prior(spec, demonstration.arms.d), dict(demonstration.unknown)
        if assumed.noise_prior is not None:
            unknown["noise_sd"] = priors.noise_prior(assumed.noise_prior)
        if "noise_sd" not in unknown:
            return cls(demonstration, prior, None)
        noise_prior = priors.setting_prior("noise_sd", unknown["noise_sd"])
        levels = priors.sample_prior(noise_prior, np.random.default_rng(0), priors.PRIOR_DRAWS)
        typical = replace(demonstration, noise_sd=float(np.median(levels)), unknown=unknown)
        return cls(typical, prior, noise_prior)

    def run(self, walled: bool = False) -> None:
        """The NumPyro model. If `walled`, walls keep θ within its prior's support."""
        theta = numpyro.sample("theta", _Untransformed(self.prior) if walled else self.prior)
        settings = {
            key: numpyro.sample(key, priors.setting_prior(key, spec))
            for key, spec in self.demonstration.unknown.items()
        }
        observe(LOG, self.demonstration, theta, **settings)

    def bounds(self) -> Polytope:
        """The box around the prior's support, and that the oracle's arm is the best."""
        vectors, oracle = self.demonstration.arms.vectors, self.demonstration.oracle
        axes, (low, high) = np.eye(vectors.shape[1]), priors.support_bounds(self.prior)
        normals, offsets = np.vstack([axes, -axes]), np.append(low, -high)
        if oracle is not None:
            ahead = np.unique(vectors[oracle.best_arm] - vectors, axis=0)
            normals, offsets = np.vstack([normals, ahead]), np.append(offsets, np.zeros(len(ahead)))
        real = np.isfinite(offsets) & normals.any(axis=1)
        return Polytope(normals[real], offsets[real])

    def likelihood(self, effort: Effort, make: MakeLikelihood | None = None) -> Likelihood:
        """The learner's, unless `make` is given. Raises `Mismatch` if no θ could have made the log."""
        demonstration, near = self.demonstration, priors.gaussian_summary(self.prior)
        if demonstration.oracle is not None:
            best = demonstration.arms.vectors[demonstration.oracle.best_arm]
            near = _on_plane(near, best, demonstration.oracle.best_mean)
            bounds = self.bounds()
            soft = np.zeros(len(bounds.offsets), dtype=bool)
            near = near.given(as_observations(bounds, near, _inside(bounds, near), soft))
        return (make or demonstration.learner.likelihood)(demonstration, near, effort)

    def pose(
        self,
        likelihood: WalledLikelihood,
        chains: int,
        rng: np.random.Generator,
        dispersion: float = OVERDISPERSION,
    ) -> Problem:
        """A position holds θ, the unconstrained noise level if it has a prior, and the hidden values."""
        d, bounds, (mean, factor) = (
            self.demonstration.arms.d,
            self.bounds(),
            likelihood.approximation,
        )
        shifts = dispersion * rng.normal(size=(chains, factor.shape[1]))
        starts = np.array([likelihood.start(shift) for shift in shifts])
        shapes: dict[str, tuple[int, ...]] = {"theta": (d,)}
        if self.noise_prior is not None:
            shapes["noise_sd"] = ()
            level = float(biject_to(self.noise_prior.support).inv(self.demonstration.noise_sd))
            mean = np.insert(mean, d, level)
            factor = block_diag(factor, NOISE_SPREAD)[[*range(d), -1, *range(d, len(factor))]]
            starts = np.insert(
                starts, d, rng.normal(level, dispersion * NOISE_SPREAD, chains), axis=1
            )
        model = partial(self.run, walled=True)
        target = make_target(model, shapes, {LOG: likelihood}, (self.prior, self.noise_prior))
        confined = [Confined(likelihood.enclosure, likelihood.loadings, target.columns()[LOG])]
        if len(bounds.offsets):
            target = replace(target, bounds=bounds)
            confined.append(Confined(Unions.of(bounds), np.eye(d)[None], slice(d)))
            for start in starts:
                start[:d] += factor[:d] @ _inside(bounds, Gaussian(start[:d], factor[:d]))
        return Problem(
            target,
            confined,
            Gaussian(mean, factor),
            starts,
            target.program.size,
            likelihood.trajectories,
            likelihood.exact_walls,
        )

    def posterior(
        self, likelihood: WalledLikelihood, budget: Budget, rng: np.random.Generator
    ) -> Estimate:
        """Exact for this likelihood."""
        problem = self.pose(likelihood, budget.chains, rng)
        draws, diagnostics = Chains(problem, rng).sample(*budget.lengths(likelihood.may_not_mix))
        if not np.isfinite(draws["statistics"]["lp"]).all():
            return Estimate(None).unconverged(
                "a chain found no state that the log and the prior's support both allow"
            )
        named = {"theta": self.prior, "noise_sd": self.noise_prior}
        prior = {
            name: priors.sample_prior(named[name], rng, priors.PRIOR_DRAWS)
            for name in draws["latent"]
        }
        log = LogDraws(
            self.demonstration,
            likelihood.pointwise(),
            draws["logs"][LOG],
            {k: v[None] for k, v in prior.items()},
        )
        posterior = estimates.chain_posterior(draws, prior, {LOG: log})
        warnings = estimates.conflict(
            draws["log_priors"]["theta"], self.prior.log_prob(prior["theta"])
        )
        if _chance(problem, draws) < estimates.STRAIN_LEVEL:
            warnings += (estimates.STRAINED,)
        found = Estimate(posterior.theta.mean(axis=0), posterior, warnings=warnings)
        return estimates.judged(estimates.resting_on(found, likelihood), diagnostics)


def needs_more_noise(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> bool:
    """A posterior predictive check of the hidden values. Raises `Mismatch` if none give the log."""
    model = PlainModel.of(demonstration, assumed)
    likelihood = model.likelihood(Effort(cautious=True, checking=True))
    # Only the fit of a user's model knows the priors of the settings that it samples.
    left_to_the_fit = (assumed.sampled and assumed.noise_prior is None) or (
        demonstration.unknown.keys() - {"noise_sd"}
    )
    if left_to_the_fit or not isinstance(likelihood, WalledLikelihood):
        return False
    # A chain that starts far out is strained whatever the log, and is slow to come back.
    problem = model.pose(likelihood, 2, rng, dispersion=0.0)
    chains = Chains(problem, rng)
    chains.run(2 * BLOCK, adapt=True)
    return all(
        _chance(problem, chains.run(BLOCK, adapt=True)) < CHECK_LEVEL for _ in range(BLOCKS_CHECKED)
    )


def too_unlikely(noise_sd: float) -> str:
    """The end of the message for a log that some θ explains, but only with too much noise."""
    return (
        f"more noise than noise_sd={noise_sd} gives (posterior predictive p < {CHECK_LEVEL}); that, "
        "the learner's settings or the prior may be misstated"
    )


class _Untransformed(Distribution):
    """A prior that claims the whole space, so that NumPyro leaves its values as they are."""

    support = constraints.real_vector

    def __init__(self, prior: Distribution):
        self._prior = prior
        super().__init__(event_shape=prior.shape())

    def log_prob(self, value: jax.Array) -> jax.Array:
        return jnp.where(self._prior.support(value), self._prior.log_prob(value), -jnp.inf)


def _chance(problem: Problem, draws: Draws) -> float:
    return estimates.chances(cast(ModelTarget, problem.target), draws)[LOG]


def _inside(bounds: Polytope, near: Gaussian) -> Floats:
    point = bounds.whitened(*near).inner_point()
    if point is None:
        raise Mismatch("no θ that the prior allows agrees with the oracle")
    return point


def _on_plane(theta: Gaussian, normal: Floats, value: float) -> Gaussian:
    direction = normal @ theta.factor
    if not direction.any():
        if value != normal @ theta.mean:
            raise Mismatch("no θ gives the oracle's best arm the stated mean")
        return theta
    shift = direction * (value - normal @ theta.mean) / (direction @ direction)
    within = np.linalg.svd(direction[None])[2][1:].T
    return Gaussian(theta.mean + theta.factor @ shift, theta.factor @ within)
