"""After Guo et al.: an arm's gap follows from the confidence widths when it was last pulled."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate, PhaseLog
from irlbench.core.arrays import Floats, Ints
from irlbench.policies.phased_elimination import accuracy


@dataclass(frozen=True)
class LastPull:
    """The arm played most at the end stands in for the best. Gaps are fitted by least squares."""

    sees: ClassVar[str] = "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        vectors = demonstration.arms.vectors
        in_phases = isinstance(demonstration.log, PhaseLog)
        best, arms, gaps, errors = (_at_elimination if in_phases else _at_last_pull)(demonstration)
        ahead = (vectors[best] - vectors[arms]) / errors[:, None]
        return Estimate(np.linalg.lstsq(ahead, gaps / errors, rcond=1e-9)[0])


def _at_elimination(demonstration: Demonstration) -> tuple[int, Ints, Floats, Floats]:
    """Twice the width of the phase that dropped the arm."""
    eliminated, vectors = demonstration.phase_log.require_eliminations(), demonstration.arms.vectors
    phases, arms = np.nonzero(eliminated)
    survivors = np.flatnonzero(~eliminated.any(axis=0))
    central = np.linalg.norm(vectors[survivors] - vectors[survivors].mean(axis=0), axis=1).argmin()
    return int(survivors[central]), arms, 2 * accuracy(phases + 1), accuracy(phases + 1)


def _at_last_pull(demonstration: Demonstration) -> tuple[int, Ints, Floats, Floats]:
    """The difference of the two widths, or for LinGapE the width of the difference."""
    from irlbench.policies.checkpoints import checkpoints_at
    from irlbench.policies.lingape import LinGapE
    from irlbench.policies.stepwise import RidgeLearner

    log = demonstration.step_log
    best, rounds = int(log.final_counts.argmax()), np.sort(log.last_rounds(log.pulled))
    points = checkpoints_at(demonstration, rounds[rounds >= 0])
    own = np.arange(len(points)), points.arm
    if isinstance(points.learner, LinGapE):
        widths = points.each(LinGapE.widths, np.full(len(points), best))[own]
        return best, points.arm, np.maximum(widths - points.learner.epsilon, 0), widths + 1e-12
    widths = points.each(RidgeLearner.bonuses)
    return best, points.arm, widths[own] - widths[:, best], widths[own] + 1e-12
