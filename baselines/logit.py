"""A conditional logit, as an analyst would fit one: the learner as a fixed softmax policy."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate
from irlbench.core.checks import check_between
from irlbench.core.settings import setting

NOTE = "gives θ's direction alone, and takes the learner for a policy that never changes"


@dataclass(frozen=True)
class Logit:
    """On the whole log. It learns no scale, so its estimate has the norm 1."""

    sees: ClassVar[str] = "behaviour"
    handles: ClassVar[tuple[str, ...]] = ("offers", "unknowns")
    assumptions: ClassVar[Assumptions] = Assumptions(ignores_learner=True)

    def first_round(self, rounds: int) -> int:
        """Where the part of the log that it uses starts."""
        return 0

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.inference.logit import fit_logit

        weights = fit_logit(demonstration, self.first_round(demonstration.log.rounds)).weights
        return Estimate(weights / (np.linalg.norm(weights) or 1.0), detail=NOTE)


@dataclass(frozen=True)
class LateLogit(Logit):
    """On the log's last `share`, where the learner has changed least."""

    share: float = setting("The last part of the log that it uses.", 0.5)

    def __post_init__(self) -> None:
        check_between("late_logit.share", self.share, 0, 1)

    def first_round(self, rounds: int) -> int:
        return min(int(rounds * (1 - self.share)), rounds - 1)
