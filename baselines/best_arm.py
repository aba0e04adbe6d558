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
        arms = demonstration.arms
        favourite = arms.ordinary[demonstration.log.final_counts.argmax()]
        rescaled = ", ".join(np.array(arms.features)[arms.units != 1])
        detail = f"points at the arm with {rescaled} rescaled to unit size" if rescaled else ""
        return Estimate(favourite / (np.linalg.norm(favourite) or 1.0) / arms.units, detail=detail)
