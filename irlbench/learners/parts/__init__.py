"""The parts of a learner that maximises its reward. Each declares its own settings.

Their methods describe one round in JAX, and serve the simulator and the likelihoods alike.
"""

from typing import NamedTuple

from irlbench.core.settings import declarations
from irlbench.learners.parts.bonuses import ConfidenceBonus, Radius
from irlbench.learners.parts.features import Features
from irlbench.learners.parts.memory import AdaptiveSteps, Memory, Ridge
from irlbench.learners.parts.perturbations import GaussianDraw
from irlbench.learners.parts.policy import Policy
from irlbench.learners.parts.reward import Reward
from irlbench.learners.parts.schedule import Schedule

SETTINGS = declarations(
    Features, Schedule, Ridge, AdaptiveSteps, Policy, ConfidenceBonus, GaussianDraw, Radius, Reward
)


class Parts(NamedTuple):
    """The parts that compiled code runs."""

    memory: Memory
    policy: Policy
    reward: Reward

    @property
    def confines_estimate(self) -> bool:
        """Whether each choice puts hard walls around a ridge estimate of Gaussian rewards."""
        memory, policy, reward = self
        return (
            isinstance(memory, Ridge)
            and memory.discount is None
            and policy.temperature is None
            and not policy.explore
            and reward.rewards == "gaussian"
            and not (reward.baseline or reward.drift)
        )
