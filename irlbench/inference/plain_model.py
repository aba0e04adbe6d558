"""The model of one log, with a prior on θ and perhaps one on the noise level.

Here θ is itself a coordinate of the sampler. So the likelihood's own approximation guides it with
no pilot run, and a prior's bounds and the oracle are walls like any others.
"""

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
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LOG, LogDraws
from irlbench.core.likelihood import CHECK_LEVEL
from irlbench.inference import estimates, priors
from irlbench.inference.estimates import Budget
from irlbench.inference.observe import observe
from irlbench.inference.plan import first_likelihood
from irlbench.inference.setting_priors import ScorePrior
from irlbench.inference.shell import NOISE_PRIOR, Shell, shell_of
from irlbench.inference.target import ModelTarget, make_target
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.likelihoods.hidden import WalledLikelihood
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


class PlainModel(NamedTuple):
    """The demonstration's noise level is the prior's median, if it has a prior."""

    demonstration: Demonstration
    prior: Distribution

    @classmethod
    def of(cls, demonstration: Demonstration, assumed: Assumptions) -> "PlainModel":
        """With the priors read and checked."""
        prior, unknown = priors.prior_of(demonstration, assumed), dict(demonstration.unknown)
        learner = demonstration.learner
        is_scaleless = learner.in_phases and not (
            demonstration.oracle or learner.fixing_scale(demonstration)
        )
        if is_scaleless and isinstance(prior, UnknownScale):
            prior, unknown["noise_sd"] = shell_of(prior.gaussian), NOISE_PRIOR
        elif assumed.noise_prior is not None:
            unknown["noise_sd"] = priors.noise_prior(assumed.noise_prior)
        model = cls(replace(demonstration, unknown=unknown), prior)
        if (noise_prior := model.stated_priors().get("noise_sd")) is None:
            return model
        levels = priors.sample_prior(noise_prior, np.random.default_rng(0), priors.PRIOR_DRAWS)
        return cls(replace(model.demonstration, noise_sd=float(np.median(levels))), prior)

    def stated_priors(self) -> dict[str, Distribution]:
        """Give the NumPyro distribution of θ, and of each unknown setting that has one."""
        declared, unknown = settings_of(self.demonstration.learner), self.demonstration.unknown
        return {"theta": self.prior} | {
            key: priors.setting_prior(key, spec, declared[key])
            for key, spec in unknown.items()
            if not isinstance(spec, ScorePrior)
        }

    def run(self, walled: bool = False) -> None:
        """Run the NumPyro model. If `walled`, walls keep θ within its prior's support."""
        named = self.stated_priors() | ({"theta": _Untransformed(self.prior)} if walled else {})
        sites = {key: numpyro.sample(key, prior) for key, prior in named.items()}
        observe(LOG, self.demonstration, **sites)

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

    def likelihood(self, effort: Effort) -> Likelihood:
        """Give the plan's first. Raises `Mismatch` if no θ could have made the log."""
        return first_likelihood(self.demonstration, self.near(), effort)[1]

    def near(self) -> Gaussian:
        """Say roughly where the prior and the oracle have θ."""
        demonstration, near = self.demonstration, priors.gaussian_summary(self.prior)
        if demonstration.oracle is not None:
            best = demonstration.arms.vectors[demonstration.oracle.best_arm]
            near = _on_plane(near, best, demonstration.oracle.best_mean)
            bounds = self.bounds()
            soft = np.zeros(len(bounds.offsets), dtype=bool)
            near = near.given(as_observations(bounds, near, _inside(bounds, near), soft))
        return near

    def pose(
        self,
        likelihood: WalledLikelihood,
        chains: int,
        rng: np.random.Generator,
        dispersion: float = OVERDISPERSION,
    ) -> Problem:
        """A position holds θ, the unconstrained noise level if it has a prior, and the hidden values."""
        if isinstance(self.prior, Shell):
            likelihood = replace(
                likelihood, approximation=self.prior.narrowing(likelihood.approximation)
            )
        d, bounds, (mean, factor) = (
            self.demonstration.arms.d,
            self.bounds(),
            likelihood.approximation,
        )
        shifts = dispersion * rng.normal(size=(chains, factor.shape[1]))
        starts = np.array([likelihood.start(shift) for shift in shifts])
        shapes: dict[str, tuple[int, ...]] = {"theta": (d,)}
        named = self.stated_priors()
        for key in reversed(list(named)[1:]):
            level = float(biject_to(named[key].support).inv(self.demonstration.value_of(key)))
            mean = np.insert(mean, d, level)
            factor = block_diag(factor, NOISE_SPREAD)[[*range(d), -1, *range(d, len(factor))]]
            starts = np.insert(
                starts, d, rng.normal(level, dispersion * NOISE_SPREAD, chains), axis=1
            )
        shapes |= dict.fromkeys(list(named)[1:], ())
        model = partial(self.run, walled=True)
        target = make_target(model, shapes, {LOG: likelihood}, tuple(named.items()))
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
            # With no scale, the noise level is in no unit, and often bounded from above alone.
            nuisance=() if likelihood.has_scale else ("noise_sd",),
        )

    def posterior(
        self, likelihood: WalledLikelihood, budget: Budget, rng: np.random.Generator
    ) -> Estimate:
        """Exact for this likelihood, if it has no rivals."""
        if not likelihood.rivals:
            return self._in_one_mode(likelihood, budget, rng)
        found = self._in_one_mode(replace(likelihood, failure=""), budget, rng)
        if found.status != "ok":
            return found
        rivals = [self._in_one_mode(x, budget.for_share(p), rng) for p, x in likelihood.rivals]
        if failed := [each for each in rivals if each.status != "ok"]:
            return failed[0]
        chances = [chance for chance, _ in likelihood.rivals]
        return estimates.mixed([found, *rivals], np.array([1 - sum(chances), *chances]), rng)

    def _in_one_mode(
        self, likelihood: WalledLikelihood, budget: Budget, rng: np.random.Generator
    ) -> Estimate:
        problem = self.pose(likelihood, budget.chains, rng)
        draws, diagnostics = Chains(problem, rng).sample(*budget.lengths(likelihood.may_not_mix))
        if not np.isfinite(draws["statistics"]["lp"]).all():
            return Estimate(None).unconverged(
                "a chain found no state that the log and the prior's support both allow"
            )
        named = self.stated_priors()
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
        warnings = estimates.conflict_with(self.prior, draws["log_priors"]["theta"], prior["theta"])
        if _chance(problem, draws) < estimates.UNLIKELY_LEVEL:
            warnings += (estimates.UNLIKELY,)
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
    if not model.demonstration.unknown.keys() <= {*likelihood.free}:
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
