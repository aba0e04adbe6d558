"""Ignore the log. An estimator that does no better has learnt nothing."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate, Posterior


@dataclass(frozen=True)
class Prior:
    """The default prior N(0, I/d). Its mean is zero, so its relative error is 1."""

    sees: ClassVar[str] = "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        d = demonstration.arms.d
        draws = rng.normal(scale=d**-0.5, size=(4, 250, d))
        return Estimate(np.zeros(d), Posterior({"theta": draws}, independent=True))
