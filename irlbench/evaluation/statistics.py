"""Intervals and fitted exponents, by the percentile bootstrap. The same data always give the same ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irlbench.core.arrays import Floats

RESAMPLES = 2000
TAILS = (0.025, 0.975)
# The bootstrap says nothing of value about fewer trials than this.
LEAST_TRIALS = 5


class Interval(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def text(self, spec: str = ".3g") -> str:
        """The value, with the interval in brackets."""
        if np.isnan(self.low):
            return "" if np.isnan(self.value) else format(self.value, spec)
        return f"{self.value:{spec}} ({self.low:{spec}}, {self.high:{spec}})"


def mean_interval(values: ArrayLike) -> Interval:
    """Missing values are left out."""
    present = np.asarray(values, dtype=float)
    present = present[~np.isnan(present)]
    if len(present) < LEAST_TRIALS:
        return Interval(float(present.mean()) if len(present) else np.nan, np.nan, np.nan)
    means = _resampled_means(present)
    return Interval(float(present.mean()), *np.quantile(means, TAILS).tolist())


def exponents(sizes: ArrayLike, errors: Sequence[ArrayLike]) -> list[Interval]:
    """Fit mean error ∝ ∏ size^exponent over cells, with a row of sizes and a list of errors each.

    Cells with as many trials are resampled alike, since they share instances by trial.
    """
    logs = np.log(np.asarray(sizes, dtype=float).reshape(len(errors), -1))
    cells = [np.asarray(each, dtype=float) for each in errors]
    design = np.column_stack([logs, np.ones(len(logs))])
    usable = all(np.nansum(cell) > 0 for cell in cells)
    if not usable or np.linalg.matrix_rank(design) < design.shape[1]:
        return [Interval(np.nan, np.nan, np.nan)] * logs.shape[1]
    solver = np.linalg.pinv(design)[:-1]
    values = solver @ np.log([np.nanmean(cell) for cell in cells])
    if min(np.isfinite(cell).sum() for cell in cells) < LEAST_TRIALS:
        return [Interval(float(value), np.nan, np.nan) for value in values]
    means = [_resampled_means(cell[np.isfinite(cell)]) for cell in cells]
    ends = np.quantile(solver @ np.log(means), TAILS, axis=1)
    return [Interval(*row) for row in np.column_stack([values, ends.T]).tolist()]


def _resampled_means(values: Floats) -> Floats:
    rng, batch = np.random.default_rng(0), max(1, 4_000_000 // len(values))
    sizes = np.diff([*range(0, RESAMPLES, batch), RESAMPLES])
    return np.concatenate([rng.choice(values, (size, len(values))).mean(axis=1) for size in sizes])
