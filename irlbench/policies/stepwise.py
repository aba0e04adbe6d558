"""What the learners that decide round by round have in common."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from irlbench.core import Arms, Play, StepLog
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_between, check_integer

MAX_HORIZON = 500_000_000
# Values tie if they differ by less than this share of the greatest, or of 1 if that is more.
TIE_TOLERANCE = 1e-10
# A replay of a learner that stops by itself is cut at this multiple of the log's length.
REPLAY_LENGTH = 3
# Beyond this many entries, a library's matrix product is the faster.
FUSED_SIZE = 128


class Board(NamedTuple):
    """What stays fixed during a run. `table` is anything that a learner works out beforehand."""

    vectors: Any
    noise_sd: Any
    table: Any = None


class Geometry(NamedTuple):
    """What the pulls so far determine, and so what an observer knows too."""

    inverse: Any  # of A = λI + Σ x xᵀ
    log_det: Any  # of A / λ
    counts: Any


class Decision(NamedTuple):
    arm: Any
    leader: Any
    challenger: Any = -1
    stop: Any = False


@dataclass(frozen=True)
class StepLearner:
    """A decision rule on the least-squares estimate. Rules are written in JAX."""

    name: ClassVar[str]
    # It pulls each arm once, and then runs until it can name the best.
    identifies: ClassVar[bool] = False
    shows_pairs: ClassVar[bool] = False
    perturbs: ClassVar[bool] = False

    delta: float = 0.05
    horizon: int = 1000

    def __post_init__(self) -> None:
        check_between("demonstrator.delta", self.delta, 0, 1)
        check_integer("demonstrator.horizon", self.horizon, 1, MAX_HORIZON)

    @property
    def ridge(self) -> float:
        return 0.0

    def decide(self, board: Board, geometry: Geometry, point: Any) -> Decision:
        """`point` is the estimate, plus the perturbation if the learner adds one."""
        raise NotImplementedError

    def perturbation(self, board: Board, geometry: Geometry) -> Any:
        """A square root of the covariance of what is added to the estimate."""
        raise NotImplementedError

    def board(self, vectors: Floats, noise_sd: float) -> Board:
        return Board(vectors, float(noise_sd))

    def opening(self, n_arms: int) -> int:
        """The rounds before the first decision."""
        return min(n_arms, self.horizon) if self.identifies else 0

    def geometry(self, vectors: Any, counts: Any) -> Geometry:
        """Afresh from the counts. With no ridge, it works in the span of the pulled arms."""
        values, axes = jnp.linalg.eigh((vectors.T * counts) @ vectors)
        values = jnp.where(values > 1e-14 * values.max(), values, 0.0) + self.ridge
        inverse = (axes * jnp.where(values > 0, 1 / values, 0.0)) @ axes.T
        log_det = jnp.log(values / self.ridge).sum() if self.ridge else jnp.zeros(())
        return Geometry(inverse, log_det, counts)

    def check_arms(self, arms: Arms) -> None:
        if self.identifies:
            check_integer(f"n_arms of {self.name}", len(arms), 2)

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        from irlbench.policies.step_play import play_rounds

        return play_rounds(self, self.board(vectors, noise_sd), vectors @ theta, rng)

    def lasting_as(self, log: StepLog) -> Self:
        stopped = self.identifies and not log.cut_short
        longest = min(self.horizon, REPLAY_LENGTH * log.rounds)
        return replace(self, horizon=max(longest, log.rounds) if stopped else log.rounds)


@dataclass(frozen=True)
class RidgeLearner(StepLearner):
    """Its confidence radius is the self-normalised one of Abbasi-Yadkori et al."""

    regularization: float = 1.0
    norm_bound: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("demonstrator.regularization", self.regularization, 0)
        check_between("demonstrator.norm_bound", self.norm_bound, 0)

    @property
    def ridge(self) -> float:
        return float(self.regularization)

    def radius(self, board: Board, geometry: Geometry, events: int = 1) -> Any:
        """δ is shared among that many events."""
        spread = jnp.sqrt(geometry.log_det + 2 * np.log(events / self.delta))
        return board.noise_sd * spread + self.ridge**0.5 * self.norm_bound

    def bonuses(self, board: Board, geometry: Geometry) -> Any:
        """The half-width of each arm's confidence interval."""
        norms = squared_norms(board.vectors, geometry.inverse)
        return self.radius(board, geometry) * jnp.sqrt(norms)


def check_accuracy(epsilon: float) -> None:
    if epsilon != 0 or isinstance(epsilon, bool):
        check_between("demonstrator.epsilon, unless it is 0,", epsilon, 0)


def first_best(values: Any, floor: float = 1.0) -> Any:
    """The lowest index among the greatest. With a `floor` of 0, the tolerance is relative alone."""
    best = values.max()
    tied = values >= best - TIE_TOLERANCE * jnp.maximum(abs(best), floor)
    return jnp.where(tied, jnp.arange(len(values)), len(values)).min()


def times(matrix: Any, vector: Any) -> Any:
    """A product that XLA fuses with its neighbours, which at this size beats a library call."""
    return (matrix * vector).sum(axis=-1)


def squared_norms(vectors: Any, inverse: Any) -> Any:
    """‖x‖² in the metric `inverse`, for each row."""
    if vectors.size > FUSED_SIZE:
        return jnp.maximum(times(vectors @ inverse, vectors), 0.0)
    return jnp.maximum((vectors[:, :, None] * inverse * vectors[:, None, :]).sum(axis=(1, 2)), 0.0)
