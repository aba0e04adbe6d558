"""Boltzmann Bayesian IRL: pulls as independent draws from a softmax of the means. Approximate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate
from irlbench.core.checks import check_draws, check_integer
from irlbench.core.settings import setting

NOTE = "approximate: takes the learner for a fixed softmax policy, which it is not"


@dataclass(frozen=True)
class Softmax:
    """θ has the default prior. The rationality has a wide log-normal one."""

    sees: ClassVar[str] = "behaviour"
    handles: ClassVar[tuple[str, ...]] = ("unknowns",)
    assumptions: ClassVar[Assumptions] = Assumptions(ignores_learner=True)

    chains: int = setting("The chains.", 4)
    warmup: int = setting("NUTS's tuning steps.", 300)
    draws: int = setting("Each chain's draws, at least.", 1000)

    def __post_init__(self) -> None:
        check_draws("softmax", self.chains, self.draws)
        check_integer("softmax.warmup", self.warmup, 20, 10**6)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.core.computing import timed
        from irlbench.estimators.boltzmann import sample_boltzmann
        from irlbench.inference.estimates import approximate_estimate
        from irlbench.inference.priors import theta_prior

        def sample() -> Estimate:
            draws = sample_boltzmann(demonstration, self.chains, self.warmup, self.draws, rng)
            spreads = (demonstration.arms.d**-0.5 / demonstration.arms.units).tolist()
            prior = theta_prior(f"Normal(0, {spreads})", demonstration.arms.d)
            return approximate_estimate(draws, prior, rng, NOTE)

        return timed(sample)
