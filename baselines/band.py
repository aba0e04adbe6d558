"""Least squares on every eliminated arm, with the oracle."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate
from irlbench.learners.elimination.family import gap_thresholds


@dataclass(frozen=True)
class Band:
    """An arm dropped in a phase has a gap of about 2ε to 4ε: fit 3ε, with an error of order ε."""

    sees: ClassVar[str] = "oracle"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        oracle = demonstration.require_oracle()
        eliminated = demonstration.phase_log.require_eliminations()
        phases, arms = np.nonzero(eliminated)
        halves = gap_thresholds(demonstration) / 2
        epsilon = halves[phases]
        # The best arm's mean is exact, so it weighs more than any band.
        errors = np.append(epsilon, halves[-1] / 2 ** (1 + demonstration.log.cut_short))
        means = oracle.best_mean - np.append(3 * epsilon, 0)
        vectors = demonstration.arms.ordinary[np.append(arms, oracle.best_arm)]
        theta = np.linalg.lstsq(vectors / errors[:, None], means / errors)[0]
        return Estimate(theta / demonstration.arms.units)
