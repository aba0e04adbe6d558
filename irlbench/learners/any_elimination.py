"""`elimination`: a learner of which only the phases' pulls and the way in which arms fall are known."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, Self

import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, PhaseLog, Play
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.core.checks import check_integer
from irlbench.core.noise import summed_rewards
from irlbench.core.settings import setting
from irlbench.learners.elimination.criterion import MEMORIES, RULES, Criterion, least_thresholds
from irlbench.learners.elimination.family import MOST_PAIRED_ARMS, Eliminator, union_radius
from irlbench.learners.phased_elimination import PhasedElimination

# A last phase is finished if it has this share of the rounds that the growth before it foretells.
WHOLE = 0.97


@dataclass(frozen=True)
class Elimination(Eliminator):
    """The log decides a rule or a memory that is None. With no thresholds, θ's length is unknown.

    It is simulated on phased elimination's schedule, by default with that learner's rule and memory.
    """

    name: ClassVar[str] = "elimination"
    pulls_fallen_arms: ClassVar[bool] = True

    rule: str | None = setting("When an arm falls.", None, choices=RULES)
    memory: str | None = setting("Whose rewards a phase fits.", None, choices=MEMORIES)
    regularization: float = setting("The ridge of its fit.", 0.0, end=0.0)
    thresholds: Sequence[float] | None = setting("A number for each phase.", None, kind=list)

    def __post_init__(self) -> None:
        if isinstance(self.thresholds, Sequence | np.ndarray) and np.ndim(self.thresholds) == 1:
            object.__setattr__(self, "thresholds", tuple(self.thresholds))
        super().__post_init__()

    def criterion(self, phases: int, n_arms: int) -> Criterion:
        if self.thresholds is not None and len(self.thresholds) < phases:
            raise InputError(
                f"demonstrator.thresholds has {len(self.thresholds)} numbers, and phase "
                f"{phases} needs one too"
            )
        thresholds = None if self.thresholds is None else np.array(self.thresholds[:phases], float)
        return Criterion(
            self.rule or "gap", self.memory or "phase", self.regularization, thresholds
        )

    def played_threshold(self, phase: int, n_arms: int) -> float:
        if self.thresholds is not None:
            return super().played_threshold(phase, n_arms)
        paper = PhasedElimination()
        if self.rule in (None, "gap"):
            return paper.played_threshold(phase, n_arms)
        return union_radius(phase, n_arms, paper.delta)

    def check_arms(self, arms: Arms) -> None:
        if self.rule not in (None, "gap"):
            check_integer(
                f"n_arms under demonstrator.rule={self.rule}", len(arms), 1, MOST_PAIRED_ARMS
            )

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        return PhasedElimination().pulls(phase, vectors, active)

    def replay(self, demonstration: Demonstration, theta: Floats, rng: np.random.Generator) -> Play:
        """Decide anew on the log's own pulls. An unknown threshold drops as many arms as the log did."""
        log, vectors = demonstration.phase_log, demonstration.arms.vectors
        criterion = self.criterion(log.finished_phases, len(vectors))
        means, noise_sd = vectors @ theta, demonstration.noise_sd
        totals = np.array([summed_rewards("gaussian", x, means, noise_sd, rng) for x in log.pulls])
        active, eliminated = (
            np.ones(len(vectors), dtype=bool),
            np.zeros(log.pulls.shape, dtype=bool),
        )
        forward = None
        for phase in range(log.finished_phases):
            seen, rewards = (
                x[criterion.remembered(phase + 1)].sum(axis=0) for x in (log.pulls, totals)
            )
            forward = criterion.fit(vectors, seen, rewards)
            widths = criterion.widths(vectors, seen)
            needs = least_thresholds(vectors @ forward, active, widths, criterion.any_rival)
            if criterion.thresholds is not None:
                threshold = criterion.thresholds[phase]
            else:
                count = log.survived[phase].sum() if log.has_decisions else len(needs)
                threshold = np.sort(needs)[min(count, len(needs)) - 1]
            eliminated[phase, active] = needs > threshold
            active &= ~eliminated[phase]
        return Play(PhaseLog(log.pulls, eliminated, log.cut_short), forward, totals.sum(axis=0))

    def variants(self, demonstration: Demonstration) -> list[Demonstration]:
        """List each rule with each memory, as far as they are not stated."""
        if self.rule and self.memory:
            return []
        forms = product(
            [self.rule] if self.rule else RULES, [self.memory] if self.memory else MEMORIES
        )
        return [replace(demonstration, learner=replace(self, rule=x, memory=y)) for x, y in forms]

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        return [] if self.thresholds is None else ["demonstrator.thresholds"]

    def with_schedule(self) -> Learner:
        """Only the paper's schedule can supply what the file lacks. Its threshold stays unknown."""
        if replace(self, rewards="gaussian") != Elimination():
            raise InputError(f"a log of {self.name} needs the columns `phase` and `pulls`")
        return PhasedElimination(threshold=None, rewards=self.rewards)

    def as_recorded(
        self, log: PhaseLog, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, PhaseLog, dict[str, float]]:
        log = replace(log, cut_short=_may_be_cut_short(log) if marked is None else marked)
        self.criterion(log.finished_phases, len(arms))
        return self, log, {}


def _may_be_cut_short(log: PhaseLog) -> bool:
    """With no schedule to go by, a last phase must show that it was finished."""
    if log.eliminated is not None:
        return not log.eliminated[-1].any()
    rounds = log.pulls.sum(axis=1).astype(float)
    return len(rounds) < 3 or bool(rounds[-1] < WHOLE * rounds[-2] ** 2 / rounds[-3])
