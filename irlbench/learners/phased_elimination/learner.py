"""Phased elimination as a whole: its rule, its play, and how its log is read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from irlbench.core import Arms, Demonstration, PhaseLog, StepLog
from irlbench.learners.phased_elimination import schedule
from irlbench.learners.phased_elimination.rule import EliminationRule


@dataclass(frozen=True)
class PhasedElimination(EliminationRule):
    """The learner of Guha et al. Its schedule lets a file leave out the phases or the pulls."""

    name: ClassVar[str] = "phased_elimination"
    inferred: ClassVar[tuple[str, ...]] = ("iota", "delta")

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        if self.threshold is None:
            return []
        return [f"the threshold {self.threshold:g}ε of phased elimination"]

    def check_arms(self, arms: Arms) -> None:
        self.budget(1 if self.horizon else self.phases, len(arms), arms.d)

    def split_into_phases(self, log: StepLog, arms: Arms) -> PhaseLog:
        return PhaseLog(schedule.split_into_phases(log, arms, self))

    def as_recorded(
        self, log: PhaseLog, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, PhaseLog, dict[str, float]]:
        log = replace(log, cut_short=bool(marked))
        settings, ranges = schedule.fit_schedule(log, arms, self, stated)
        learner = replace(self, **settings)
        if marked is None:
            log = replace(log, cut_short=schedule.is_cut_short(log, arms, learner))
        return learner, log, ranges
