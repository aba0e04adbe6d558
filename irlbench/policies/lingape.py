"""LinGapE (Xu, Honda and Sugiyama): pull what best tells the leader from its challenger."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from irlbench.core import Arms
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_choice, check_integer
from irlbench.policies.shares import MAX_ARMS, pair_weights
from irlbench.policies.stepwise import (
    Board,
    Decision,
    Geometry,
    RidgeLearner,
    check_accuracy,
    first_best,
    squared_norms,
    times,
)


@dataclass(frozen=True)
class LinGapE(RidgeLearner):
    """Stops once no arm can plausibly beat the leader by more than `epsilon`."""

    name: ClassVar[str] = "lingape"
    identifies: ClassVar[bool] = True
    shows_pairs: ClassVar[bool] = True

    horizon: int = 100_000_000
    epsilon: float = 0.05
    rule: str = "greedy"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_accuracy(self.epsilon)
        check_choice("demonstrator.rule", self.rule, ["greedy", "ratio"])

    def check_arms(self, arms: Arms) -> None:
        super().check_arms(arms)
        if self.rule == "ratio":
            check_integer("n_arms under demonstrator.rule=ratio", len(arms), 2, MAX_ARMS)

    def board(self, vectors: Floats, noise_sd: float) -> Board:
        return Board(
            vectors, float(noise_sd), pair_weights(vectors) if self.rule == "ratio" else None
        )

    def widths(self, board: Board, geometry: Geometry, leader: Any) -> Any:
        """β(leader, j) for every arm j."""
        norms = squared_norms(board.vectors - board.vectors[leader], geometry.inverse)
        return self.radius(board, geometry, len(board.vectors) ** 2) * jnp.sqrt(norms)

    def pull(self, board: Board, geometry: Geometry, leader: Any, challenger: Any) -> Any:
        if self.rule == "ratio":
            weights = board.table[leader, challenger]
            return first_best(weights / jnp.maximum(geometry.counts, 1), floor=0.0)
        # The fall in ‖x_leader − x_challenger‖² that each pull would bring.
        vectors = board.vectors
        direction = times(geometry.inverse, vectors[leader] - vectors[challenger])
        falls = times(vectors, direction) ** 2 / (1 + squared_norms(vectors, geometry.inverse))
        return first_best(falls, floor=0.0)

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        scores = times(board.vectors, point)
        leader = first_best(scores)
        bounds = scores - scores[leader] + self.widths(board, geometry, leader)
        bounds = jnp.where(jnp.arange(len(scores)) == leader, -jnp.inf, bounds)
        challenger = first_best(bounds)
        arm = self.pull(board, geometry, leader, challenger)
        return Decision(arm, leader, challenger, bounds.max() <= self.epsilon)

    def complexity(self, vectors: Floats, means: Floats) -> float:
        """H, to which the stopping time is proportional. NaN if there are too many arms."""
        if len(vectors) > MAX_ARMS:
            return np.nan
        gaps = means.max() - means
        gaps[means.argmax()] = np.partition(gaps, 1)[1]
        scale = np.maximum(self.epsilon, (self.epsilon + np.maximum.outer(gaps, gaps)) / 3)
        weights = pair_weights(vectors)
        # A share times ‖w‖₁² is |w| times ‖w‖₁.
        needs = weights * weights.sum(axis=2, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(needs > 0, needs / scale[:, :, None] ** 2, 0.0)
        return float(terms.max(axis=(0, 1)).sum())
