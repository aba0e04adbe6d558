"""After Guo et al. (AISTATS 2022): an arm's gap follows from the widths when it was last pulled."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate, Unsupported
from irlbench.core.arrays import Floats
from irlbench.learners.elimination.family import gap_thresholds

# The widths are cautious: a gap's error is about this share of one.
ERROR_SHARE = 1 / 16


@dataclass(frozen=True)
class LastPull:
    """The arm played most at the end stands in for the best. Gaps are fitted by least squares."""

    sees: ClassVar[str] = "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        in_phases = demonstration.learner.in_phases
        ahead, gaps, errors = (_at_elimination if in_phases else _at_last_pull)(demonstration)
        units, d = demonstration.arms.units, demonstration.arms.d
        rows = ahead / units / errors[:, None]
        # The default prior holds the directions that no sure gap reaches.
        theta = np.linalg.solve(rows.T @ rows + d * np.eye(d), rows.T @ (gaps / errors))
        return Estimate(theta / units)


def _at_elimination(demonstration: Demonstration) -> tuple[Floats, Floats, Floats]:
    """Twice the width of the phase that dropped the arm."""
    eliminated, vectors = demonstration.phase_log.require_eliminations(), demonstration.arms.vectors
    phases, arms = np.nonzero(eliminated)
    survivors = np.flatnonzero(~eliminated.any(axis=0))
    left = demonstration.arms.ordinary[survivors]
    central = np.linalg.norm(left - left.mean(axis=0), axis=1).argmin()
    epsilon = gap_thresholds(demonstration)[phases] / 2
    return vectors[survivors[central]] - vectors[arms], 2 * epsilon, epsilon


def _at_last_pull(demonstration: Demonstration) -> tuple[Floats, Floats, Floats]:
    """Each arm's gap when it was last pulled or, where the log shows that, last challenged."""
    from irlbench.likelihoods.checkpoints.selection import checkpoints_at

    log, vectors = demonstration.step_log, demonstration.arms.vectors
    if demonstration.learner.shows_pairs and log.pairs is None:
        raise Unsupported("needs the challengers, since the pulls are not the arms in doubt")
    rounds = np.sort(log.last_rounds(log.pulled if log.pairs is None else log.pairs[:, 1]))
    points = checkpoints_at(demonstration, rounds[rounds >= 0])
    pairs = points.pairs
    if pairs is None:
        pairs = np.column_stack([np.full(len(points), log.final_counts.argmax()), points.arm])
    gaps, widths = points.implied_gaps(pairs)
    if points.pairs is not None:
        # Only in the closing rounds is the challenger's bound near ε, so early ones count for less.
        widths = widths * np.sqrt(log.rounds / (points.rounds + 1))
    ahead = np.einsum("ci,cij->cj", vectors[pairs[:, 0]] - vectors[pairs[:, 1]], points.shrinkage())
    return ahead, gaps, widths * ERROR_SHARE + 1e-6
