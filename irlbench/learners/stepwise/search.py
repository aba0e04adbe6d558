"""Learners that search for the best arm, and stop when they can name it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from irlbench.core import Arms, Play, StepLog
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_integer
from irlbench.core.settings import setting
from irlbench.learners.simulated import REWARDS
from irlbench.learners.stepwise.base import StepLearner

# A replay of a learner that stops by itself is cut at this multiple of the log's length.
REPLAY_LENGTH = 3


@dataclass(frozen=True)
class Search(StepLearner):
    """With a chance of at least 1 − `delta`, the arm that it names is within `epsilon` of the best."""

    unhashed: ClassVar[Mapping[str, object]] = {"rewards": "gaussian"}

    horizon: int = 100_000_000
    delta: float = 0.05
    epsilon: float = setting(
        "It stops when it has an arm within this of the best.",
        0.05,
        end=0.0,
        prior="LogNormal(-2.5, 1.5)",
        typical=0.08,
        scales=True,
    )
    rewards: str = field(default="gaussian", kw_only=True, metadata={"setting": REWARDS})

    def check_arms(self, arms: Arms) -> None:
        check_integer(f"n_arms of {self.name}", len(arms), 2)

    def lasting_as(self, log: StepLog) -> Self:
        longest = log.rounds if log.cut_short else min(self.horizon, REPLAY_LENGTH * log.rounds)
        return self.with_values({"_last_round": max(longest, log.rounds)})

    def as_recorded(
        self, log: StepLog, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, StepLog, dict[str, float]]:
        return self, replace(log, cut_short=bool(marked) or log.rounds == self.horizon), {}

    def outcome(self, arms: Arms, means: Floats, play: Play) -> dict[str, object]:
        assert play.recommended is not None
        return {
            "hit_horizon": play.log.cut_short,
            "recommended": arms.ids[play.recommended],
            "epsilon_good": bool(means.max() - means[play.recommended] <= self.epsilon),
        }
