"""Thompson sampling on a Bayesian logistic regression (Chapelle and Li 2011)."""

from dataclasses import dataclass
from typing import ClassVar

from irlbench.core.settings import Value
from irlbench.learners.parts.memory import LogisticRidge
from irlbench.learners.parts.perturbations import GaussianDraw
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import RewardLearner


@dataclass(frozen=True, kw_only=True)
class LogisticTS(RewardLearner):
    """`regularization` is its prior's precision. Its draws are `scale` times as wide as its posterior."""

    name: ClassVar[str] = "logistic_ts"

    regularization: Value = 1.0
    intercept: bool = False
    scale: Value = 1.0
    rewards = "logistic"

    @property
    def fits_any_click_rate(self) -> bool:
        return self.intercept

    def make_memory(self) -> LogisticRidge:
        return LogisticRidge(None, self.regularization)

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, perturbation=GaussianDraw(self.scale, None, False))
