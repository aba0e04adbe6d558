"""LinUCB: pull the arm with the highest upper confidence bound."""

from dataclasses import dataclass
from typing import Any, ClassVar

from irlbench.core.checks import check_between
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
    """With `alpha`, that constant takes the place of the confidence radius."""

    name: ClassVar[str] = "linucb"

    alpha: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            check_between("demonstrator.alpha", self.alpha, 0)

    def radius(self, board: Board, geometry: Geometry, events: int = 1) -> Any:
        return super().radius(board, geometry, events) if self.alpha is None else self.alpha

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        arm = first_best(times(board.vectors, point) + self.bonuses(board, geometry))
        return Decision(arm, arm)
