"""Step-by-step learners as wholes: a rule, with the play, likelihood and check that follow from it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from irlbench.core import (
    Arms,
    Assumptions,
    Demonstration,
    Effort,
    Gaussian,
    Likelihood,
    Mismatch,
    Play,
    StepLog,
)
from irlbench.core.arrays import Floats, Ints
from irlbench.core.checks import check_integer
from irlbench.learners.stepwise.checkpoints import checkpoints
from irlbench.learners.stepwise.play import play_many, play_rounds
from irlbench.learners.stepwise.rule import RidgeRule, StepRule

# A replay of a learner that stops by itself is cut at this multiple of the log's length.
REPLAY_LENGTH = 3
# Checks that look at every round end here.
ROUNDS_CHECKED = 200_000


@dataclass(frozen=True)
class StepLearner(StepRule):
    """A rule that is played in compiled code."""

    most_simulated_rounds: ClassVar[float] = 5e8

    def check_arms(self, arms: Arms) -> None:
        if self.identifies:
            check_integer(f"n_arms of {self.name}", len(arms), 2)

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        return play_rounds(self, self.setup(vectors, noise_sd), vectors @ theta, rng)

    def play_many(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Ints:
        return play_many(self, self.setup(vectors, noise_sd), theta, rng)

    def lasting_as(self, log: StepLog) -> Self:
        stopped = self.identifies and not log.cut_short
        longest = min(self.horizon, REPLAY_LENGTH * log.rounds)
        return self.ending_at(max(longest, log.rounds) if stopped else log.rounds)

    def as_recorded(
        self, log: StepLog, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, StepLog, dict[str, float]]:
        cut_short = self.identifies and (bool(marked) or log.rounds == self.horizon)
        return self, replace(log, cut_short=cut_short), {}


@dataclass(frozen=True)
class RidgeLearner(RidgeRule, StepLearner):
    """Its `walls` give it an exact likelihood on short logs, and one from checkpoints on long ones."""

    # A long log's checkpoints are its first rounds, and not its changes of decision.
    prefers_opening: ClassVar[bool] = False

    def likelihood(
        self, demonstration: Demonstration, prior: Gaussian, effort: Effort
    ) -> Likelihood:
        from irlbench.learners.stepwise.likelihood import step_likelihood

        # A check needs the changes of decision, which reach to the log's end.
        opening = self.prefers_opening and not effort.checking
        points = checkpoints(demonstration, effort.checkpoints, effort.exact_rounds, opening)
        return step_likelihood(points, prior)

    def check(
        self, demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        from irlbench.models.plain_model import needs_more_noise, too_unlikely

        if needs_more_noise(demonstration, assumed, rng):
            rounds = demonstration.log.rounds
            raise Mismatch(
                f"the decisions up to round {rounds} need {too_unlikely(demonstration.noise_sd)}"
            )
        return ()


def search_outcome(arms: Arms, means: Floats, play: Play, epsilon: float) -> dict[str, object]:
    """How a search for the best arm ended."""
    assert play.recommended is not None
    return {
        "hit_horizon": play.log.cut_short,
        "recommended": arms.ids[play.recommended],
        "epsilon_good": bool(means.max() - means[play.recommended] <= epsilon),
    }


def unchecked_rounds(log: StepLog, checked: int) -> tuple[str, ...]:
    """The caveat of a check that ended before the log did."""
    if log.rounds <= checked:
        return ()
    return (f"only the first {checked:,} of {log.rounds:,} pulls were checked against the learner",)
