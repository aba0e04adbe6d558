"""A posterior for logs that have a few errors, or lack some rounds. Approximate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate
from irlbench.core.checks import MAX_DRAWS, check_between, check_draws, check_integer
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import setting


@dataclass(frozen=True)
class Tolerant:
    """In phases, up to the share `most_suspect` of the arms may have a wrong record."""

    sees: ClassVar[str] = "behaviour"
    handles: ClassVar[tuple[str, ...]] = ("offers", "unknowns")

    chains: int = setting("The chains.", 4)
    draws: int = setting("Each chain's draws, at least.", 250)
    max_draws: int = setting("The length at which a chain gives up.", 8000)
    prior: PriorSpec = setting("θ's prior, such as `Laplace(0, 0.3)`.", None)
    most_suspect: float = setting("The greatest share of the arms that it may set aside.", 0.1)

    def __post_init__(self) -> None:
        check_draws("tolerant", self.chains, self.draws)
        check_integer("tolerant.max_draws", self.max_draws, 10, MAX_DRAWS)
        check_between("tolerant.most_suspect", self.most_suspect, 0, 0.5)

    @property
    def assumptions(self) -> Assumptions:
        """What the model check is to assume too."""
        return Assumptions(self.prior, tolerates_errors=True)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.core.computing import timed
        from irlbench.inference.estimates import Budget
        from irlbench.inference.lost_rounds import lost_rounds_posterior
        from irlbench.inference.trimming import trimmed_posterior

        budget = Budget(self.chains, self.draws, self.max_draws)
        if not demonstration.learner.in_phases:
            return timed(
                lambda: lost_rounds_posterior(demonstration, self.assumptions, budget, rng)
            )
        return timed(
            lambda: trimmed_posterior(
                demonstration, self.assumptions, budget, self.most_suspect, rng
            )
        )
