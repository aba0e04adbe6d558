"""Equally weighted draws from weighted points."""

import numpy as np
from scipy.special import softmax

from irlbench.core.arrays import Floats


def resample(
    points: Floats, log_weights: Floats, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[Floats, float]:
    """The draws, and Kish's effective number of the points. It is 0 if none has any weight."""
    weights = softmax(np.maximum(log_weights, -1e300))
    effective = float(1 / (weights @ weights)) if np.isfinite(log_weights).any() else 0.0
    return points[rng.choice(len(points), shape, p=weights)], effective
