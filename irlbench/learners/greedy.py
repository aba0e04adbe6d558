"""ε-greedy and softmax (Sutton and Barto 2018): ridge regression, with no bonus for doubt."""

from dataclasses import dataclass
from typing import ClassVar

from irlbench.core.settings import Value
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import FeatureMaximiser


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(FeatureMaximiser):
    """It pulls the offer of the highest estimate, unless it explores."""

    name: ClassVar[str] = "epsilon_greedy"

    explore: Value = 0.1


@dataclass(frozen=True, kw_only=True)
class Softmax(FeatureMaximiser):
    """Each offer's chance is proportional to exp(estimate / `temperature`)."""

    name: ClassVar[str] = "softmax"

    temperature: Value = 0.1

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, temperature=self.temperature)
