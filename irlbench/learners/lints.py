"""Linear Thompson sampling (Agrawal and Goyal 2013): pull the best arm for a perturbed estimate."""

from dataclasses import dataclass
from typing import ClassVar

from irlbench.core import Demonstration
from irlbench.core.settings import Value
from irlbench.learners.parts.perturbations import GaussianDraw
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import ConfidentMaximiser


@dataclass(frozen=True, kw_only=True)
class LinTS(ConfidentMaximiser):
    """The perturbation is N(0, scale² A⁻¹). `scale` defaults to LinUCB's confidence radius.

    With a model for each arm and `shared_draw`, one standard normal draw perturbs them all.
    """

    name: ClassVar[str] = "lints"

    scale: Value = None
    shared_draw: bool = False

    def make_perturbation(self) -> GaussianDraw:
        """Make the part that perturbs the estimate."""
        radius = self.make_radius() if self.scale is None else None
        return GaussianDraw(self.scale, radius, self.shared_draw)

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, perturbation=self.make_perturbation())

    def with_log_defaults(self, demonstration: Demonstration) -> Demonstration:
        return self.with_radius_default(super().with_log_defaults(demonstration), "scale")
