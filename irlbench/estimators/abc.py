"""A posterior from simulation alone, for any learner. Approximate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate
from irlbench.core.checks import check_draws, check_integer


@dataclass(frozen=True)
class Abc:
    """The draws are resampled from the twentieth of the `simulations` that came nearest."""

    sees: ClassVar[str] = "behaviour"

    chains: int = 4
    draws: int = 250
    simulations: int = 4000
    prior: Any = None

    def __post_init__(self) -> None:
        check_draws("abc", self.chains, self.draws, least_chains=1)
        check_integer("abc.simulations", self.simulations, 400, 10**6)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.inference.priors import theta_prior
        from irlbench.inference.runtime import timed
        from irlbench.inference.simulation_based import abc_posterior

        prior, shape = theta_prior(self.prior, demonstration.arms.d), (self.chains, self.draws)
        return timed(lambda: abc_posterior(demonstration, prior, self.simulations, shape, rng))
