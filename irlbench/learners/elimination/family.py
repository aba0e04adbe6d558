"""What all elimination learners share. Their posterior needs the pulls and the criterion alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from irlbench.core import Demonstration, PhaseLog, Play, Unsupported
from irlbench.core.arrays import Floats
from irlbench.core.logs import MAX_LOGGED_PHASES
from irlbench.core.noise import summed_rewards
from irlbench.core.settings import setting
from irlbench.learners.elimination.criterion import Criterion, survives
from irlbench.learners.simulated import REWARDS, SimulatedLearner

MAX_PHASES = 24
# Every rule but `gap` has a width for each pair of arms.
MOST_PAIRED_ARMS = 500


@dataclass(frozen=True)
class Eliminator(SimulatedLearner):
    """It runs for `phases` phases or, if a `horizon` is given, for that many rounds instead."""

    in_phases: ClassVar[bool] = True
    family: ClassVar[str] = "elimination"
    stops_at_one_arm: ClassVar[bool] = False
    unhashed: ClassVar[Mapping[str, object]] = {"rewards": "gaussian"}
    # A run costs the same however many rounds it has.
    most_simulated_rounds: ClassVar[float] = np.inf

    phases: int = setting("How many it runs.", 6, kind=int, low=1, high=MAX_PHASES)
    horizon: int | None = setting(
        "The most rounds, in the place of `phases`.", None, kind=int, low=1, high=10**15
    )
    rewards: str = field(default="gaussian", kw_only=True, metadata={"setting": REWARDS})

    def criterion(self, phases: int, n_arms: int) -> Criterion:
        """Give what an observer knows of the decisions in so many phases."""
        raise NotImplementedError

    def played_threshold(self, phase: int, n_arms: int) -> float:
        """Give the threshold that a simulation uses, whether the observer knows it or not."""
        thresholds = self.criterion(phase, n_arms).thresholds
        assert thresholds is not None
        return float(thresholds[-1])

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        """Run on counts and summed rewards, never round by round."""
        means, active = vectors @ theta, np.ones(len(vectors), dtype=bool)
        pulls, totals, eliminated = [], [], []
        rounds_left, cut_short = self.horizon, False
        for phase in range(1, 1 + (MAX_LOGGED_PHASES if self.horizon else self.phases)):
            counts = self.pulls(phase, vectors, active)
            if rounds_left is not None:
                cut_short = bool(counts.sum() > rounds_left)
                counts = np.diff(np.minimum(np.cumsum(counts), rounds_left), prepend=0)
                rounds_left -= int(counts.sum())
            pulls.append(counts)
            totals.append(summed_rewards(self.reward_law, counts, means, noise_sd, rng))
            criterion, kept = self.criterion(phase, len(vectors)), active
            seen, rewards = (
                np.sum(x[criterion.remembered(phase)], axis=0) for x in (pulls, totals)
            )
            if not cut_short or phase == 1:
                forward = criterion.fit(vectors, seen, rewards)
            if not cut_short:
                threshold = self.played_threshold(phase, len(vectors))
                widths = criterion.widths(vectors, seen)
                kept = np.asarray(
                    survives(vectors @ forward, active, threshold, widths, criterion.any_rival)
                )
            eliminated.append(active & ~kept)
            active = kept
            if rounds_left == 0 or (self.stops_at_one_arm and active.sum() == 1):
                break
        log = PhaseLog(np.array(pulls), np.array(eliminated), cut_short)
        return Play(log, forward, np.sum(totals, axis=0))

    def length_needs(self, demonstration: Demonstration) -> str:
        return (
            "θ's length needs the thresholds, and not the noise: demonstrator=phased_elimination gives "
            "it if the rule is the paper's, and demonstrator.thresholds under any other"
        )

    def lasting_as(self, log: PhaseLog) -> Self:
        if log.cut_short or log.phases > MAX_PHASES:
            return replace(self, horizon=log.rounds)
        return replace(self, phases=log.phases, horizon=None)


def union_radius(phase: int, n_arms: int, delta: float) -> float:
    """Give the standard errors within which every pair's gap is known in every phase, but for δ."""
    return math.sqrt(2 * math.log(2 * n_arms**2 * phase**2 / delta))


def criterion_of(demonstration: Demonstration) -> Criterion:
    """Give that of the log's finished phases, for a method that reads gaps off eliminations."""
    learner, n_arms = demonstration.learner, len(demonstration.arms)
    if not isinstance(learner, Eliminator):
        raise Unsupported(f"needs a log of an elimination learner, not of {learner.name}")
    criterion = learner.criterion(max(demonstration.phase_log.finished_phases, 1), n_arms)
    if criterion.rule != "gap" and n_arms > MOST_PAIRED_ARMS:
        raise Unsupported(
            f"the rule `{criterion.rule}` has a width for every pair of arms, so it takes at most "
            f"{MOST_PAIRED_ARMS} arms; got {n_arms}"
        )
    return criterion


def gap_thresholds(demonstration: Demonstration) -> Floats:
    """Give the gap at which an arm falls in each finished phase, for a method that needs them."""
    criterion = criterion_of(demonstration)
    if (
        criterion.rule != "gap"
        or criterion.thresholds is None
        or demonstration.learner.variants(demonstration)
    ):
        raise Unsupported(
            "needs the gaps at which arms fall; state demonstrator=phased_elimination, "
            "if the rule is the paper's"
        )
    return criterion.thresholds
