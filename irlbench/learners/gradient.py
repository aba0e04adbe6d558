"""Learners that take one gradient step on each reward: the delta rule, and Vowpal Wabbit's."""

from dataclasses import dataclass
from typing import ClassVar

from irlbench.core import Demonstration
from irlbench.core.settings import UNKNOWN, Value
from irlbench.learners.parts.memory import AdaptiveSteps, DeltaRule
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import RewardLearner

VW_EXPLORE = 0.05


@dataclass(frozen=True, kw_only=True)
class Gradient(RewardLearner):
    """w ← w + `learning_rate` · x (r − x · w), as in Rescorla and Wagner (1972).

    It picks by a softmax, or greedily if `temperature` is None. `discount` decays the weights.
    """

    name: ClassVar[str] = "gradient"

    intercept: bool = False
    discount: Value = 1.0
    rewards: str = "gaussian"
    learning_rate: Value = 0.2
    temperature: Value = 0.1

    def make_memory(self) -> DeltaRule:
        return DeltaRule(self.forgetting(), self.learning_rate)

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, temperature=self.temperature)


@dataclass(frozen=True, kw_only=True)
class VowpalWabbit(RewardLearner):
    """`--cb_explore_adf` with its default update. `--softmax --lambda L` is a `temperature` of 1/L.

    With neither `explore` nor `temperature`, a log's own is inferred, and a simulation takes ε = 0.05.
    With both, `explore` puts a floor under the softmax's chances.
    """

    name: ClassVar[str] = "vw"
    names_intercept: ClassVar[bool] = False

    explore: Value = None
    ties: str = "random"
    intercept: bool = True
    rewards: str = "gaussian"
    learning_rate: Value = 0.5
    temperature: Value = None
    power_t: float = 0.5

    @property
    def unhashed(self) -> dict[str, float]:
        """What stays out of a cell's hash. Stored cells of a softmax that explores had no floor."""
        return {} if self.temperature and self.explore else {"power_t": 0.5}

    def make_memory(self) -> AdaptiveSteps:
        return AdaptiveSteps(None, self.learning_rate, self.power_t)

    def make_policy(self) -> Policy:
        is_greedy = self.temperature is None
        explore = VW_EXPLORE * is_greedy if self.explore is None else self.explore
        return Policy(explore, self.ties, temperature=self.temperature, floors=not is_greedy)

    def variants(self, demonstration: Demonstration) -> list[Demonstration]:
        if self.explore is not None or self.temperature is not None:
            return []
        forms = {"explore": UNKNOWN}, {"explore": 0.0, "temperature": UNKNOWN}
        return [demonstration.with_settings(form) for form in forms]
