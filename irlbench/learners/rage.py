"""RAGE, of Fiez, Jain, Jamieson and Ratliff (2019), as their public code runs it at unit noise."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, PhaseLog
from irlbench.core.arms import feature_units
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.core.checks import check_integer
from irlbench.core.settings import setting
from irlbench.learners.elimination.criterion import Criterion
from irlbench.learners.elimination.family import MOST_PAIRED_ARMS, Eliminator, union_radius
from irlbench.learners.least_squares import span_basis

FRANK_WOLFE_STEPS = 200
# Eight, and a tenth more for the rounding of the design.
ROUNDS_FACTOR = 8.8
ROUNDS_A_SUPPORTING_ARM = 20


@dataclass(frozen=True)
class Rage(Eliminator):
    """Each phase pulls whatever tells the active arms apart best, and drops arms by the rule `width`."""

    name: ClassVar[str] = "rage"
    pulls_fallen_arms: ClassVar[bool] = True
    stops_at_one_arm: ClassVar[bool] = True

    delta: float = setting("The chance that a bound may fail.", 0.05, high=1.0)

    def criterion(self, phases: int, n_arms: int) -> Criterion:
        radii = [union_radius(phase + 1, n_arms, self.delta) for phase in range(phases)]
        return Criterion("width", "phase", 0.0, np.array(radii))

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        points = vectors / feature_units(vectors)
        design, variance = gap_design(points @ span_basis(points), active)
        confidence = union_radius(phase, len(vectors), self.delta) ** 2 / 2
        rounds = max(
            math.ceil(ROUNDS_FACTOR * 4.0 ** (phase - 1) * variance * confidence),
            ROUNDS_A_SUPPORTING_ARM * int(np.count_nonzero(design)),
        )
        return _apportioned(design, rounds)

    def check_arms(self, arms: Arms) -> None:
        check_integer("n_arms under demonstrator=rage", len(arms), 2, MOST_PAIRED_ARMS)

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        return [f"the thresholds of RAGE at delta={self.delta:g}"]

    def with_schedule(self) -> Learner:
        raise InputError(f"a log of {self.name} needs the columns `phase` and `pulls`")

    def as_recorded(
        self, log: PhaseLog, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, PhaseLog, dict[str, float]]:
        """A last phase that drops no arm may have stopped before its decision."""
        is_silent = log.eliminated is None or not log.eliminated[-1].any()
        return self, replace(log, cut_short=is_silent if marked is None else marked), {}


def gap_design(points: Floats, active: Bools) -> tuple[Floats, float]:
    """Find weights on all the arms that make the greatest variance of an active pair's gap small, and that.

    This is Frank–Wolfe from even weights, with a step that never drops an arm altogether.
    """
    design, rivals = np.full(len(points), 1 / len(points)), points[active]
    for step in range(FRANK_WOLFE_STEPS + 1):
        inverse = np.linalg.inv((points.T * design) @ points)
        products = rivals @ inverse @ rivals.T
        variances = np.diag(products)[:, None] + np.diag(products) - 2 * products
        first, second = np.unravel_index(variances.argmax(), variances.shape)
        if step < FRANK_WOLFE_STEPS:
            gains = (points @ inverse @ (rivals[first] - rivals[second])) ** 2
            design *= 1 - 2 / (step + 3)
            design[gains.argmax()] += 2 / (step + 3)
    return design, float(variances.max())


def _apportioned(design: Floats, rounds: int) -> Ints:
    """Pukelsheim's efficient rounding, which gives just so many rounds and each arm of the design one."""
    counts = np.ceil((rounds - len(design) / 2) * design).astype(np.int64)
    for _ in range(abs(rounds - int(counts.sum()))):
        if counts.sum() < rounds:
            counts[(counts / design).argmin()] += 1
        else:
            counts[((counts - 1) / design).argmax()] -= 1
    return counts
