"""LinUCB: pull the arm with the highest upper confidence bound."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp

from irlbench.policies.stepwise import (
    Board,
    Decision,
    Geometry,
    RidgeLearner,
    first_best,
    squared_norms,
    times,
)


@dataclass(frozen=True)
class LinUCB(RidgeLearner):
    name: ClassVar[str] = "linucb"

    def bonuses(self, board: Board, geometry: Geometry) -> Any:
        norms = squared_norms(board.vectors, geometry.inverse)
        return self.radius(board, geometry) * jnp.sqrt(norms)

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        arm = first_best(times(board.vectors, point) + self.bonuses(board, geometry))
        return Decision(arm, arm)
