"""Importance weights: their effective number, their mean, and resampling by them."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from irlbench.core.arrays import Floats


class Weighted(NamedTuple):
    """Points, one a row, with their log weights."""

    points: Floats
    log_weights: Floats

    @property
    def effective(self) -> float:
        """Kish's effective number of the points. It is 0 if none has any weight."""
        weights = softmax(np.maximum(self.log_weights, -1e300))
        return float(1 / (weights @ weights)) if np.isfinite(self.log_weights).any() else 0.0

    @property
    def log_evidence(self) -> float:
        """The log of the density's integral."""
        return float(logsumexp(self.log_weights) - np.log(len(self.points)))


def resample(
    points: Floats, log_weights: Floats, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[Floats, float]:
    """Equally weighted draws, and the effective number of the points."""
    chosen = rng.choice(len(points), shape, p=softmax(np.maximum(log_weights, -1e300)))
    return points[chosen], Weighted(points, log_weights).effective
