"""The settings, the schedule and the decision rule of phased elimination."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from irlbench.core import Demonstration, InputError, Unsupported
from irlbench.core.arms import feature_units
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.core.settings import UNKNOWN, setting
from irlbench.learners.elimination.criterion import Criterion
from irlbench.learners.elimination.family import Eliminator
from irlbench.learners.phased_elimination.design import g_optimal_design

PAPER_THRESHOLD = 2.0
MAX_ROUNDS = 2**62


def accuracy(phase: ArrayLike) -> Floats:
    """ε of a phase, or of an array of them. Phases count from 1."""
    return 0.5 ** np.asarray(phase)


@dataclass(frozen=True)
class EliminationRule(Eliminator):
    """Each phase fits its own rewards by least squares, and keeps the arms near the best.

    A variant may change `accuracy`, `budget` or `pulls`. All else follows from those.
    """

    unhashed: ClassVar[Mapping[str, object]] = {**Eliminator.unhashed, "threshold": PAPER_THRESHOLD}

    iota: float = setting("ι: a phase learns each mean to within ιε.", 0.8)
    delta: float = setting("The chance that a bound may fail.", 0.01, high=1.0)
    threshold: float | None = setting(
        "The gap at which an arm falls, in units of ε, or `unknown`.",
        PAPER_THRESHOLD,
        optional=True,
    )

    def __post_init__(self) -> None:
        if self.threshold == UNKNOWN:
            object.__setattr__(self, "threshold", None)
        super().__post_init__()

    def criterion(self, phases: int, n_arms: int) -> Criterion:
        epsilon = self.accuracies(np.arange(1, phases + 1))
        return Criterion(
            "gap", "phase", 0.0, None if self.threshold is None else self.threshold * epsilon
        )

    def played_threshold(self, phase: int, n_arms: int) -> float:
        return (self.threshold or PAPER_THRESHOLD) * self.accuracy(phase)

    def accuracy(self, phase: int) -> float:
        """ε of a phase. Phases count from 1."""
        return float(accuracy(phase))

    def accuracies(self, phases: Ints) -> Floats:
        """`accuracy` for each entry of an array."""
        table = [self.accuracy(phase) for phase in range(1, int(phases.max(initial=0)) + 1)]
        return np.array(table, dtype=float)[phases - 1]

    def budget(self, phase: int, n_arms: int, d: int) -> float:
        """The rounds of a phase, before each arm's share is rounded up."""
        confidence = math.log(n_arms * phase * (phase + 1)) - math.log(self.delta)
        rounds = 2 * d * confidence / self.iota / self.iota / self.accuracy(phase) ** 2
        if rounds > MAX_ROUNDS / 2:
            raise InputError(
                f"phase {phase} would take {rounds:.1e} rounds, too many to count: "
                "lower demonstrator.phases or raise demonstrator.iota"
            )
        return float(rounds)

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        """How often a full phase pulls each arm."""
        design, points = np.zeros(len(vectors)), vectors[active] / feature_units(vectors)
        if active.all():
            design = _design_of_all(points.astype(float).tobytes(), vectors.shape[1])
        else:
            design[active] = g_optimal_design(points)
        return np.ceil(design * self.budget(phase, *vectors.shape)).astype(np.int64)


@lru_cache(maxsize=1)
def _design_of_all(points: bytes, d: int) -> Floats:
    """The dearest design, with which every replay of a log starts."""
    return g_optimal_design(np.frombuffer(points).reshape(-1, d))


def elimination_rule(demonstration: Demonstration) -> EliminationRule:
    """The learner's rule, for a method that rests on the paper's schedule and threshold."""
    learner = demonstration.learner
    if not isinstance(learner, EliminationRule):
        raise Unsupported(f"needs a log of phased elimination, not of {learner.name}")
    return learner
