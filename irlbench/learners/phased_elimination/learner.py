"""Phased elimination as a whole: its rule, its play, and how its log is read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from irlbench.core import Arms, Demonstration, PhaseLog, Play, StepLog
from irlbench.core.arrays import Floats
from irlbench.learners.phased_elimination import schedule
from irlbench.learners.phased_elimination.play import play_phases
from irlbench.learners.phased_elimination.rule import MAX_PHASES, EliminationRule


@dataclass(frozen=True)
class PhasedElimination(EliminationRule):
    """Runs for `phases` phases or, if a `horizon` is given, for that many rounds instead."""

    name: ClassVar[str] = "phased_elimination"
    inferred: ClassVar[tuple[str, ...]] = ("iota", "delta")
    # A run costs the same however many rounds it has.
    most_simulated_rounds: ClassVar[float] = np.inf

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        return play_phases(self, vectors, vectors @ theta, noise_sd, rng)

    def lasting_as(self, log: PhaseLog) -> Self:
        if log.cut_short or log.phases > MAX_PHASES:
            return replace(self, horizon=log.rounds)
        return replace(self, phases=log.phases, horizon=None)

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        return ["the threshold 2ε of phased elimination"]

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
