"""Expectation propagation's likelihood in the place of the filter, which chains could not afford."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Gaussian, Likelihood
from irlbench.core.arrays import Array
from irlbench.core.caveats import Caveat
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LogDraws
from irlbench.core.likelihood import Settings
from irlbench.inference.integration import Hint, Integration
from irlbench.inference.local import LocalLikelihood
from irlbench.inference.outline import Log
from irlbench.inference.priors import PRIOR_DRAWS, summarise
from irlbench.inference.setting_priors import ScorePrior
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.chain.propagation import Propagation
from irlbench.samplers.importance import Weighted

DRAWS_CHECKED = 128
# The share of the draws that would still be effective under the filter itself.
LEAST_SHARE = 0.5
POOR = Caveat(
    "poor_surrogate",
    "the Gaussian that stands in for the log's likelihood fits it poorly; "
    "with exact_rounds above the logs' total length, the filter itself is used, slowly",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Surrogate(Likelihood):
    """It holds near the posterior under the prior that `local` was fitted with."""

    original: ChainLikelihood
    local: LocalLikelihood

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        return jnp.atleast_1d(self.local.log_likelihood(theta, settings))

    def pointwise(self) -> Likelihood:
        return self.original

    def is_poor(self, log: LogDraws) -> bool:
        """Whether the filter would weigh the posterior's draws very unevenly."""
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in log.posterior.items()}
        rows = np.linspace(0, len(flat["theta"]) - 1, DRAWS_CHECKED).astype(int)
        settings = {name: x[rows] for name, x in flat.items()}
        theta = settings.pop("theta")
        gaps = self.original.terms(theta, settings).sum(axis=1) - self.terms(theta, settings)[:, 0]
        return Weighted(theta, gaps).effective < LEAST_SHARE * len(rows)


def surrogate(
    log: Log, likelihood: ChainLikelihood, near: Gaussian, rng: np.random.Generator
) -> Surrogate:
    """Fit it with θ's prior taken to be `near`."""
    declared = settings_of(log.observation.demonstration.learner)
    unknown = {
        key: ScorePrior.like(log.prior[key], declared[key].low, declared[key].high)
        for key in log.observation.sampled
    }
    local = Integration(Propagation(likelihood.source), near, unknown).run(Hint())
    return Surrogate(
        original=replace(likelihood, at=local.at),
        local=local,
        approximation=summarise(local.sample(PRIOR_DRAWS, rng)[0]),
        free=likelihood.free,
        detail=f"{likelihood.detail}, as a Gaussian likelihood",
        approximate=True,
        warnings=likelihood.warnings,
        failure=local.failure,
    )
