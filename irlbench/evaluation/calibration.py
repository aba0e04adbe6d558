"""Simulation-based calibration: where the truth falls among a posterior's draws.

If θ is drawn from the prior and the posterior is right, the truth is one more draw, so its rank
is uniform for any function of θ.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

from irlbench.core import Arms, Posterior
from irlbench.core.arrays import Floats, Ints
from irlbench.simulation.run import Run

# The truth's rank among this many draws, thinned far enough to be nearly independent.
RANK_DRAWS = 99
LEVELS = (0.5, 0.9, 0.99)
FAMILY_LEVEL = 0.01
# Fewer trials than this would let a posterior 30% too narrow pass.
LEAST_TRIALS = 100
BISECTIONS = 10


def calibration_record(posterior: Posterior, run: Run) -> dict[str, Any]:
    """The truth's rank for each quantity, and the share of features that each interval covers."""
    draws, truth = posterior.theta, run.instance.theta
    thinned = np.linspace(0, len(draws) - 1, RANK_DRAWS).round().astype(int)
    values = _quantities(np.vstack([truth, draws[thinned]]), run.instance.arms)
    if run.demonstration.offers is not None:
        del values["best arm's gap"]
    for key, true in {"noise_sd": run.demonstration.noise_sd, **run.settings}.items():
        if key in posterior.draws:
            values[key] = np.append(true, posterior.draws[key].ravel()[thinned])
    quantiles = [np.quantile(draws, [(1 - x) / 2, (1 + x) / 2], axis=0) for x in LEVELS]
    return {
        # A quantity that never varies, such as the gap of a single arm, has no rank.
        "ranks": {name: int((x[1:] < x[0]).sum()) for name, x in values.items() if np.ptp(x) > 0},
        "covered": [float(np.mean((low <= truth) & (truth <= high))) for low, high in quantiles],
    }


def _quantities(theta: Floats, arms: Arms) -> dict[str, Floats]:
    values = {f"θ[{name}]": column for name, column in zip(arms.features, theta.T, strict=True)}
    distinct = np.unique(arms.vectors, axis=0)
    top = np.array([np.sort(distinct @ draw)[-2:] for draw in theta])
    return values | {"norm": np.linalg.norm(theta, axis=1), "best arm's gap": np.ptp(top, axis=1)}


@dataclass(frozen=True, eq=False)
class Calibration:
    """`ecdf` counts each quantity's ranks up to 0, 1, …; the band holds for all at once."""

    trials: int
    ecdf: Mapping[str, Ints]
    low: Ints
    high: Ints
    coverage: Floats
    coverage_error: Floats

    @property
    def rejected(self) -> list[str]:
        """The quantities whose ranks leave the band."""
        ecdf = self.ecdf.items()
        return [name for name, counts in ecdf if ((counts < self.low) | (counts > self.high)).any()]

    @property
    def verdict(self) -> str:
        """`calibrated`, `miscalibrated` or `too few trials`."""
        if self.rejected:
            return "miscalibrated"
        return "calibrated" if self.trials >= LEAST_TRIALS else "too few trials"


def assess(records: Sequence[Mapping[str, Any]]) -> Calibration:
    """The rank test at the family-wise level, shared among the quantities by Bonferroni's rule."""
    names = [name for name in records[0]["ranks"] if all(name in r["ranks"] for r in records)]
    ranks = {name: [record["ranks"][name] for record in records] for name in names}
    ecdf = {
        name: np.bincount(values, minlength=RANK_DRAWS + 1).cumsum()[:-1]
        for name, values in ranks.items()
    }
    low, high = simultaneous_band(len(records), FAMILY_LEVEL / max(len(names), 1))
    covered = np.array([record["covered"] for record in records])
    error = covered.std(axis=0) / np.sqrt(max(len(records) - 1, 1))
    return Calibration(len(records), ecdf, low, high, covered.mean(axis=0), error)


@lru_cache(maxsize=16)
def simultaneous_band(trials: int, level: float) -> tuple[Ints, Ints]:
    """The narrowest band of equal pointwise tails that uniform ranks leave with at most `level`."""
    shares = np.arange(1, RANK_DRAWS + 1) / (RANK_DRAWS + 1)

    def band(tail: float) -> tuple[Ints, Ints]:
        low = scipy.stats.binom.ppf(tail, trials, shares).astype(np.int64)
        return low, trials - low[::-1]

    def chance_inside(low: Ints, high: Ints) -> float:
        counts, chances = np.zeros(1, dtype=int), np.ones(1)
        for rank in range(RANK_DRAWS):
            following = np.arange(low[rank], high[rank] + 1)
            share = 1 / (RANK_DRAWS + 1 - rank)
            chances = (
                scipy.stats.binom.pmf(following[:, None] - counts, trials - counts, share) @ chances
            )
            counts = following
        return float(chances.sum())

    safe, unsafe = level / (2 * RANK_DRAWS), level / 2
    for _ in range(BISECTIONS):
        tail = float(np.sqrt(safe * unsafe))
        safe, unsafe = (tail, unsafe) if chance_inside(*band(tail)) >= 1 - level else (safe, tail)
    return band(safe)
