"""A posterior for phased elimination's logs that have a few errors. Approximate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate
from irlbench.core.checks import MAX_DRAWS, check_between, check_draws, check_integer
from irlbench.estimators.bayes import Bayes


@dataclass(frozen=True)
class Tolerant:
    """Up to the share `most_suspect` of the arms may have a wrong record. The rest is as `bayes`."""

    sees: ClassVar[str] = "behaviour"
    tolerates_errors: ClassVar[bool] = True

    chains: int = 4
    draws: int = 250
    max_draws: int = 8000
    prior: Any = None
    most_suspect: float = 0.1

    def __post_init__(self) -> None:
        check_draws("tolerant", self.chains, self.draws)
        check_integer("tolerant.max_draws", self.max_draws, 10, MAX_DRAWS)
        check_between("tolerant.most_suspect", self.most_suspect, 0, 0.5)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.inference.runtime import timed
        from irlbench.inference.trimming import trimmed_posterior

        sampler = Bayes(self.chains, self.draws, self.max_draws, self.prior)
        return timed(lambda: trimmed_posterior(demonstration, sampler, self.most_suspect, rng))
