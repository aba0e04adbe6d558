"""Point at the arm that was played most at the end."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate


@dataclass(frozen=True)
class BestArm:
    """An arm gives a direction alone, so the estimate has the default prior's typical norm, 1."""

    sees: ClassVar[str] = "behaviour"
    handles: ClassVar[tuple[str, ...]] = ("unknowns",)
    assumptions: ClassVar[Assumptions] = Assumptions(ignores_learner=True)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        favourite = demonstration.arms.ordinary[demonstration.log.final_counts.argmax()]
        return Estimate(favourite / (np.linalg.norm(favourite) or 1.0) / demonstration.arms.units)
