"""A demonstration, beside what only the simulator knows of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from irlbench.core import Demonstration
from irlbench.core.arrays import Floats, Ints
from irlbench.policies.design import RANK_TOLERANCE
from irlbench.simulation.instances import Instance


@dataclass(frozen=True, eq=False)
class Run:
    """`forward` is the learner's own last estimate. `outcome` becomes columns of the results."""

    demonstration: Demonstration
    instance: Instance
    forward: Floats
    reward_totals: Floats
    outcome: Mapping[str, object] = field(default_factory=dict)

    @property
    def pooled(self) -> Floats:
        """Least squares on all the rewards."""
        counts = self.demonstration.log.counts
        return least_squares(self.instance.arms.vectors, counts, self.reward_totals)

    @property
    def regret(self) -> float:
        means = self.instance.means
        return float(self.demonstration.log.counts @ (means.max() - means))


def least_squares(vectors: Floats, counts: Ints, reward_totals: Floats) -> Floats:
    """The fit in the span of the pulled arms."""
    pulled = counts > 0
    root = np.sqrt(counts[pulled])
    design, response = vectors[pulled] * root[:, None], reward_totals[pulled] / root
    return np.asarray(
        np.linalg.lstsq(design, response, rcond=RANK_TOLERANCE / root.max())[0], float
    )
