"""LinUCB (Li et al. 2010): pull the arm with the highest upper confidence bound."""

from dataclasses import dataclass
from typing import ClassVar

from irlbench.core import Demonstration
from irlbench.core.settings import Value
from irlbench.learners.parts.bonuses import ConfidenceBonus
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import ConfidentMaximiser


@dataclass(frozen=True, kw_only=True)
class LinUCB(ConfidentMaximiser):
    """The bonus is the confidence radius, or else `alpha`, times √(`width_floor` + x A⁻¹ x)."""

    name: ClassVar[str] = "linucb"

    alpha: Value = None
    width_floor: Value = 0.0

    def make_bonus(self) -> ConfidenceBonus:
        """Make the part that adds the bonus."""
        radius = self.make_radius() if self.alpha is None else None
        return ConfidenceBonus(self.alpha, radius, self.width_floor)

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, self.make_bonus())

    def with_log_defaults(self, demonstration: Demonstration) -> Demonstration:
        return self.with_radius_default(super().with_log_defaults(demonstration), "alpha")
