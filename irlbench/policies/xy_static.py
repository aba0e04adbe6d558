"""XY-static (Soare, Lazaric and Munos): pulls that no reward can change."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from irlbench.core import Arms
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_integer
from irlbench.policies.stepwise import (
    Board,
    Decision,
    Geometry,
    StepLearner,
    check_accuracy,
    first_best,
    squared_norms,
    times,
)

# A round looks at every pair of arms.
MAX_ARMS = 200
# A high power stands in for the maximum over pairs. Greedy steps on the maximum itself stall
# where no one pull narrows all the widest pairs, and can waste a quarter of the pulls.
SHARPNESS = 128


def static_radius(noise_sd: Any, rounds: Any, events: int, delta: float) -> Any:
    """Holds at all times for that many directions, if the pulls are fixed in advance."""
    return 2 * noise_sd * jnp.sqrt(2 * jnp.log(6 * rounds**2 * events / (delta * np.pi**2)))


@dataclass(frozen=True)
class XYStatic(StepLearner):
    """Each pull most lowers the widest difference between two arms. Only its stop reveals θ."""

    name: ClassVar[str] = "xy_static"
    identifies: ClassVar[bool] = True

    horizon: int = 100_000_000
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        check_accuracy(self.epsilon)

    def check_arms(self, arms: Arms) -> None:
        check_integer("n_arms of xy_static", len(arms), 2, MAX_ARMS)

    def board(self, vectors: Floats, noise_sd: float) -> Board:
        return Board(
            vectors, float(noise_sd), (vectors[:, None] - vectors).reshape(-1, vectors.shape[1])
        )

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        vectors, differences, inverse = board.vectors, board.table, geometry.inverse
        variances = squared_norms(differences, inverse)
        weights = (variances / jnp.maximum(variances.max(), 1e-300)) ** SHARPNESS
        falls = squared_norms(
            vectors, inverse @ ((differences.T * weights) @ differences) @ inverse
        )
        arm = first_best(falls / (1 + squared_norms(vectors, inverse)), floor=0.0)

        scores = times(vectors, point)
        leader = first_best(scores)
        radius = static_radius(board.noise_sd, geometry.counts.sum(), len(vectors) ** 2, self.delta)
        widths = radius * jnp.sqrt(variances).reshape(len(vectors), -1)[leader]
        return Decision(arm, leader, stop=(scores - scores[leader] + widths).max() <= self.epsilon)
