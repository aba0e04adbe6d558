"""Lower bounds on the error of any estimator, even one that sees the rewards."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from irlbench.core.arrays import Floats
from irlbench.evaluation.statistics import LEAST_TRIALS

# A bound is called broken when chance would fall so far short of it less often than this.
LEVEL = 0.001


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
        """Of any test between the two."""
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


def error_verdict(errors: ArrayLike, bound: float) -> str:
    """A one-sided t test of the mean error."""
    return _verdict(
        errors,
        lambda x: scipy.stats.t.cdf(
            (x.mean() - bound) * np.sqrt(len(x)) / (x.std(ddof=1) + 1e-12 * bound + 1e-300),
            len(x) - 1,
        ),
    )


def accuracy_verdict(accuracies: ArrayLike, limit: float) -> str:
    """A binomial test, which is cautious when a trial scores a half."""
    return _verdict(
        accuracies, lambda x: scipy.stats.binom.sf(np.floor(x.sum()) - 1, len(x), limit)
    )


def floor_verdict(ratios: ArrayLike) -> str:
    """Squared errors over their runs' floors. At worst, each is χ² with one degree of freedom."""
    return _verdict(ratios, lambda x: scipy.stats.chi2.cdf(x.sum(), len(x)))


def _verdict(values: ArrayLike, chance: Callable[[Floats], float]) -> str:
    trials = np.asarray(values, dtype=float)
    if np.isnan(trials).any():
        return "incomplete"
    if len(trials) < LEAST_TRIALS:
        return "too few trials"
    return "breaks the bound" if chance(trials) < LEVEL else "holds"
