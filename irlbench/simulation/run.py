"""A demonstration, beside what only the simulator knows of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from irlbench.core import Demonstration
from irlbench.core.arrays import Floats
from irlbench.learners.least_squares import least_squares
from irlbench.simulation.instances import Instance


@dataclass(frozen=True, eq=False)
class Run:
    """`forward` is the learner's own last estimate. `outcome` becomes columns of the results."""

    demonstration: Demonstration
    instance: Instance
    forward: Floats | None
    reward_totals: Floats
    outcome: Mapping[str, object] = field(default_factory=dict)

    @property
    def pooled(self) -> Floats:
        """Least squares on all the rewards."""
        counts = self.demonstration.log.counts
        return least_squares(self.instance.arms.vectors, counts, self.reward_totals)

    @property
    def regret(self) -> float:
        """The expected reward lost, beside always pulling the best arm."""
        means = self.instance.means
        return float(self.demonstration.log.counts @ (means.max() - means))
