"""A chooser of whom no rule of learning is assumed, as in PsyTrack (Roy et al. 2021)."""

from dataclasses import dataclass
from typing import ClassVar

from irlbench.core import Demonstration
from irlbench.core.settings import Value
from irlbench.learners.parts.memory import NoRule
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import Maximiser


@dataclass(frozen=True, kw_only=True)
class RandomWalk(Maximiser):
    """It picks by a softmax of weights that `drift`. θ is the last of them, and only a direction."""

    name: ClassVar[str] = "random_walk"

    drift: Value = 1.0
    temperature: Value = 0.1

    def make_memory(self) -> NoRule:
        return NoRule(None)

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, temperature=self.temperature)

    def open_settings(self) -> list[str]:
        return ["temperature", "drift"]

    def lacks_rounds(self, demonstration: Demonstration) -> bool:
        """It learnt from none, so lost rounds only give its weights more time to drift."""
        return False

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        return []

    def length_needs(self, demonstration: Demonstration) -> str:
        return "the weights of a random walk have no unit"
