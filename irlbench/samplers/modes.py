"""The mode of a density whose likelihood is a sum of many terms, and which is cheap at many points at once.

The outer products of the terms' gradients stand in for the curvature (Berndt, Hall, Hall and
Hausman 1974). Gradients are forward differences.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats

MAX_STEPS = 60
# In posterior standard deviations.
DIFFERENCE = 1e-4
# A step is tried at each of these lengths, with and without a part of the last two steps.
LENGTHS = np.array([0.02, 0.1, 0.3, 0.6, 1.0, 1.6, 3.0, 8.0])
LEAST_GAIN = 0.1
# A search gives up when this many steps like its last two would not make it worth while.
PATIENCE = 15


class Parts(NamedTuple):
    """At each of n points: the log likelihood's terms, the log prior, and the prior's standard scores."""

    terms: Floats
    log_prior: Floats
    scores: Floats

    @property
    def total(self) -> Floats:
        """The log density, which is −∞ wherever it cannot be computed."""
        return np.nan_to_num(self.terms.sum(axis=1) + self.log_prior, nan=-np.inf, neginf=-np.inf)


class Mode(NamedTuple):
    """`gaussian` is Laplace's approximation."""

    gaussian: Gaussian
    log_density: float
    settled: bool

    @property
    def log_evidence(self) -> float:
        """By Laplace's method."""
        size, volume = len(self.gaussian.mean), np.linalg.slogdet(self.gaussian.factor)[1]
        return float(self.log_density + volume + size / 2 * np.log(2 * np.pi))


def find_mode(parts: Callable[[Floats], Parts], starts: Floats, worth: float = -np.inf) -> Mode:
    """From the best of the `starts`. It may end unsettled if its log evidence stays far below `worth`."""
    point = starts[parts(starts).total.argmax()]
    factor, earlier, gains = np.eye(len(point)) / 10, point, [np.inf]
    for _ in range(MAX_STEPS):
        value, slope, curvature = _derivatives(parts, point, factor)
        if not (np.isfinite(curvature).all() and np.isfinite(slope).all() and curvature.any()):
            return Mode(Gaussian(point, factor), value, False)
        values, axes = np.linalg.eigh(curvature)
        root = axes / np.sqrt(np.maximum(values, 1e-12 * values[-1]))
        factor, slope = factor @ root, slope @ root
        if slope @ slope / 2 < LEAST_GAIN:
            return Mode(Gaussian(point, factor), value, True)
        step = factor @ slope
        tried = point + np.vstack(
            [np.outer(LENGTHS, x) for x in (step, step + (point - earlier) / 2)]
        )
        totals = parts(tried).total
        if not totals.max() > value:
            return Mode(Gaussian(point, factor), value, True)
        earlier, point = point, tried[totals.argmax()]
        gains.append(totals.max() - value)
        found = Mode(Gaussian(point, factor), float(totals.max()), gains[-1] < LEAST_GAIN)
        if found.settled or found.log_evidence + PATIENCE * max(*gains[-2:], 1) < worth:
            return found
    return Mode(Gaussian(point, factor), value, False)


def _derivatives(
    parts: Callable[[Floats], Parts], point: Floats, factor: Floats
) -> tuple[float, Floats, Floats]:
    """The log density, and its slope and curvature along the factor's columns."""
    found = parts(np.vstack([point, point + DIFFERENCE * factor.T]))
    terms, log_prior, scores = ((x[1:] - x[0]) / DIFFERENCE for x in found)
    return float(found.total[0]), terms.sum(axis=1) + log_prior, terms @ terms.T + scores @ scores.T
