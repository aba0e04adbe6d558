"""LinUCB: pull the arm with the highest upper confidence bound."""

from dataclasses import dataclass
from typing import Any, ClassVar

from irlbench.policies.stepwise import (
    Board,
    Decision,
    Geometry,
    RidgeLearner,
    first_best,
    times,
)


@dataclass(frozen=True)
class LinUCB(RidgeLearner):
    name: ClassVar[str] = "linucb"

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        arm = first_best(times(board.vectors, point) + self.bonuses(board, geometry))
        return Decision(arm, arm)
