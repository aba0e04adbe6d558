"""Lower bounds on the error of any estimator, even one that sees the rewards."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irlbench.core.arrays import Floats
from irlbench.evaluation.statistics import LEAST_TRIALS

# A bound is broken when a mean falls short of it by this many standard errors.
STANDARD_ERRORS = 3.0


class TwoPoints(NamedTuple):
    """Le Cam's limits for telling θ from θ′."""

    distance: float
    divergence: float

    @classmethod
    def between(
        cls, theta: Floats, other: Floats, mean_gram: Floats, noise_sd: float
    ) -> "TwoPoints":
        """`mean_gram` is the expected Gram matrix of the pulls under θ."""
        shift = other - theta
        return cls(
            float(np.linalg.norm(shift)), float(shift @ mean_gram @ shift) / (2 * noise_sd**2)
        )

    @property
    def variation(self) -> float:
        """The lesser of Pinsker's bound on the total variation, and Bretagnolle and Huber's."""
        return float(np.sqrt(min(self.divergence / 2, -np.expm1(-self.divergence))))

    @property
    def least_error(self) -> float:
        """Of the worse of the two expected errors."""
        return self.distance * (1 - self.variation) / 2

    @property
    def best_accuracy(self) -> float:
        return (1 + self.variation) / 2


def gram_bound(gram: Floats, noise_sd: float) -> float:
    """σ/(4√λ), at the distance where the variation is at most a half. Infinite if λ is 0."""
    least = np.linalg.eigvalsh(gram)[0]
    return float(noise_sd / (4 * np.sqrt(least))) if least > 0 else np.inf


def rounds_bound(d: int, rounds: float, arm_norm: float, noise_sd: float) -> float:
    """(σ/4ρ)·√(d/T), which follows from λ ≤ ρ²T/d."""
    return float(noise_sd / (4 * arm_norm) * np.sqrt(d / rounds))


def bayes_floor(gram: Floats, noise_sd: float) -> float:
    """The squared error left under the prior N(0, I/d) when every reward is seen."""
    return float(np.sum(1 / (np.linalg.eigvalsh(gram) / noise_sd**2 + len(gram))))


def rounds_floor(d: int, rounds: float, arm_norm: float, noise_sd: float) -> float:
    """The Bayes floor from the number of rounds alone."""
    return d**2 / (arm_norm**2 * rounds / noise_sd**2 + d**2)


def verdict(margins: ArrayLike) -> str:
    """Each margin is one trial's value less a bound on its expectation."""
    values = np.asarray(margins, dtype=float)
    if np.isnan(values).any():
        return "incomplete"
    if len(values) < LEAST_TRIALS:
        return "too few trials"
    from scipy.stats import norm, t

    reach = (
        t.isf(norm.sf(STANDARD_ERRORS), len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    )
    return "breaks the bound" if values.mean() + reach < 0 else "holds"
