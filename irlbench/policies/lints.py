"""Linear Thompson sampling: pull the best arm for a perturbed estimate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp

from irlbench.core.checks import check_between
from irlbench.policies.stepwise import Board, Decision, Geometry, RidgeLearner, first_best, times


@dataclass(frozen=True)
class LinTS(RidgeLearner):
    """The perturbation is N(0, scale² A⁻¹). `scale` defaults to LinUCB's confidence radius."""

    name: ClassVar[str] = "lints"
    perturbs: ClassVar[bool] = True

    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale is not None:
            check_between("demonstrator.scale", self.scale, 0)

    def perturbation(self, board: Board, geometry: Geometry) -> Any:
        scale = self.radius(board, geometry) if self.scale is None else self.scale
        return scale * jnp.linalg.cholesky(geometry.inverse)

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        arm = first_best(times(board.vectors, point))
        return Decision(arm, arm)
