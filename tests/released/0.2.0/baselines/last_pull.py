"""After Guo et al.: an arm's gap follows from the confidence widths when it was last pulled."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate, PhaseLog, Unsupported
from irlbench.core.arrays import Floats
from irlbench.policies.phased_elimination import accuracy

# The widths are cautious: a gap's error is about this share of one.
ERROR_SHARE = 1 / 16


@dataclass(frozen=True)
class LastPull:
    """The arm played most at the end stands in for the best. Gaps are fitted by least squares."""

    sees: ClassVar[str] = "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        in_phases = isinstance(demonstration.log, PhaseLog)
        ahead, gaps, errors = (_at_elimination if in_phases else _at_last_pull)(demonstration)
        rows, d = ahead / errors[:, None], demonstration.arms.d
        # The default prior holds the directions that no sure gap reaches.
        return Estimate(np.linalg.solve(rows.T @ rows + d * np.eye(d), rows.T @ (gaps / errors)))


def _at_elimination(demonstration: Demonstration) -> tuple[Floats, Floats, Floats]:
    """Twice the width of the phase that dropped the arm."""
    eliminated, vectors = demonstration.phase_log.require_eliminations(), demonstration.arms.vectors
    phases, arms = np.nonzero(eliminated)
    survivors = np.flatnonzero(~eliminated.any(axis=0))
    central = np.linalg.norm(vectors[survivors] - vectors[survivors].mean(axis=0), axis=1).argmin()
    return (
        vectors[survivors[central]] - vectors[arms],
        2 * accuracy(phases + 1),
        accuracy(phases + 1),
    )


def _at_last_pull(demonstration: Demonstration) -> tuple[Floats, Floats, Floats]:
    """The difference of the two widths. For LinGapE, the width when the arm last challenged."""
    from irlbench.policies.checkpoints import checkpoints_at
    from irlbench.policies.lingape import LinGapE
    from irlbench.policies.stepwise import RidgeLearner

    log = demonstration.step_log
    vectors = demonstration.arms.vectors
    learner = demonstration.learner
    if isinstance(learner, LinGapE) and log.pairs is None:
        raise Unsupported("needs the challengers, since LinGapE's pulls are not the arms in doubt")
    rounds = np.sort(log.last_rounds(log.pulled if log.pairs is None else log.pairs[:, 1]))
    points = checkpoints_at(demonstration, rounds[rounds >= 0])
    rows = np.arange(len(points))
    if isinstance(learner, LinGapE) and points.pairs is not None:
        best, arms = points.pairs.T
        widths = points.each(LinGapE.widths, best)[rows, arms]
        gaps = np.maximum(widths - learner.epsilon, 0)
        # Only in the closing rounds is the challenger's bound near ε, so early ones count for less.
        widths = widths * np.sqrt(log.rounds / (points.rounds + 1))
    else:
        best = log.final_counts.argmax()
        arms = points.arm
        bonuses = points.each(RidgeLearner.bonuses)
        widths = bonuses[rows, arms]
        gaps = widths - bonuses[rows, best]
    ahead = np.einsum("ci,cij->cj", vectors[best] - vectors[arms], points.shrinkage())
    return ahead, gaps, widths * ERROR_SHARE + 1e-6
