"""ε-greedy and softmax (Sutton and Barto 2018): ridge regression, with no bonus for doubt."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from irlbench.core.arrays import Scalar
from irlbench.learners.online.learner import OnlineLearner
from irlbench.learners.online.rule import Setting


@dataclass(frozen=True)
class EpsilonGreedy(OnlineLearner):
    """It pulls the offer of the highest estimate, unless it explores."""

    name: ClassVar[str] = "epsilon_greedy"

    _: KW_ONLY
    explore: Setting = 0.1


@dataclass(frozen=True)
class Softmax(OnlineLearner):
    """Each offer's chance is proportional to exp(estimate / `temperature`)."""

    name: ClassVar[str] = "softmax"
    continuous: ClassVar[tuple[str, ...]] = (*OnlineLearner.continuous, "temperature")

    temperature: Setting = 0.1

    @property
    def softness(self) -> Scalar:
        return self.temperature
