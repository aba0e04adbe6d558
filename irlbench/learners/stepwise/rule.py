"""Decision rules on a least-squares estimate, written in JAX for K arms of d features."""

from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Learner, StepLog
from irlbench.core.arrays import Array, Floats, Ints, Scalar
from irlbench.core.checks import check_between, check_integer
from irlbench.core.likelihood import Settings

MAX_HORIZON = 500_000_000
# Values tie if they differ by less than this share of the greatest, or of 1 if that is more.
TIE_TOLERANCE = 1e-10
# Beyond this many entries, a library's matrix product is the faster.
FUSED_SIZE = 128
# The arm and the challenger of the round in which the learner stopped.
STOP = -1


class Setup(NamedTuple):
    """What stays fixed during a run, and is no part of the compiled rule."""

    vectors: Array  # (K, d)
    noise_sd: Scalar
    # The value of the rule's `constant`.
    radius: Scalar = 1.0
    # Anything that a learner works out beforehand.
    table: "Array | None" = None


class Gram(NamedTuple):
    """A = λI + Σ x xᵀ. The pulls so far determine it, so an observer knows it too."""

    inverse: Array  # (d, d)
    log_det: Array  # of A / λ
    counts: Array  # (K,)


class Decision(NamedTuple):
    """Rows of arms, and whether the learner stops before this pull."""

    arm: jax.Array
    leader: jax.Array
    challenger: jax.Array | int = STOP
    stop: jax.Array | bool = False


@dataclass(frozen=True)
class StepRule(Learner):
    """It needs `decide` alone."""

    # It pulls each arm once, and then runs until it can name the best.
    identifies: ClassVar[bool] = False
    # It adds noise of its own to its estimate.
    perturbs: ClassVar[bool] = False
    # The setting that, unless it is None, takes the place of the confidence radius.
    constant: ClassVar[str] = ""
    # A promise that the rule ignores `horizon`, and reads `constant` only as `setup.radius`, to which its
    # bonus or perturbation is proportional. No subclass inherits it.
    keeps_to_setup: ClassVar[bool] = False

    delta: float = 0.05
    horizon: int = 1000

    def __post_init__(self) -> None:
        check_between("demonstrator.delta", self.delta, 0, 1)
        check_integer("demonstrator.horizon", self.horizon, 1, MAX_HORIZON)
        if self.constant_radius is not None:
            check_between(f"demonstrator.{self.constant}", self.constant_radius, 0)

    @property
    def ridge(self) -> float:
        """λ."""
        return 0.0

    @property
    def constant_radius(self) -> float | None:
        """The value of the setting that `constant` names."""
        return getattr(self, self.constant) if self.constant else None

    @property
    def free_settings(self) -> tuple[str, ...]:
        """Those that only rescale what the learner saw, so that they may be sampled."""
        rescales = vars(type(self)).get("keeps_to_setup") and bool(self.constant_radius)
        return ("noise_sd", self.constant) if rescales else ()

    @property
    def last_round(self) -> int:
        """The horizon, unless this is a replay of a log of another length."""
        return int(vars(self).get("_last_round", self.horizon))

    def ending_at(self, rounds: int) -> Self:
        """It is told the same horizon, which its choices may depend on."""
        replay = copy(self)
        object.__setattr__(replay, "_last_round", rounds)
        return replay

    @property
    def forgives_ties(self) -> bool:
        """Whether a log may give a tie to another arm than `decide` does."""
        return False

    def decisions(self, log: StepLog) -> Ints | None:
        """The rounds in which it decided afresh, or None for all."""
        return None

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        """`point` is the estimate, plus the perturbation if the learner adds one."""
        raise NotImplementedError

    def perturbation(self, setup: Setup, gram: Gram) -> jax.Array:
        """A square root of the covariance of what is added to the estimate."""
        raise NotImplementedError

    def setup(self, vectors: Floats, noise_sd: float) -> Setup:
        """The data of a run on these arms."""
        return Setup(
            vectors,
            float(noise_sd),
            float(1.0 if self.constant_radius is None else self.constant_radius),
        )

    def compiled(self) -> Self:
        """Without the values that reach compiled code as data, which must not cause a compilation."""
        if not vars(type(self)).get("keeps_to_setup"):
            return self
        constant = {} if self.constant_radius is None else {self.constant: 1.0}
        return replace(self, horizon=1, **constant)

    def unit(self, setup: Setup, settings: Settings) -> Scalar:
        """To double a constant radius is to halve θ and the noise: no decision tells the two apart."""
        return setup.radius / settings[self.constant] if self.constant in settings else 1.0

    def opening(self, n_arms: int) -> int:
        """The rounds before the first decision."""
        return min(n_arms, self.last_round) if self.identifies else 0

    def gram(self, vectors: Array, counts: Array) -> Gram:
        """Afresh from the counts. With no ridge, it works in the span of the pulled arms."""
        matrix = (vectors.T * counts) @ vectors + self.ridge * jnp.eye(vectors.shape[1])
        # With a unit diagonal, no feature's unit costs the others their digits.
        units = jnp.sqrt(jnp.where(jnp.diag(matrix) > 0, jnp.diag(matrix), 1.0))
        values, axes = jnp.linalg.eigh(matrix / units / units[:, None])
        values = (
            jnp.maximum(values, 1e-16) if self.ridge else values * (values > 1e-14 * values.max())
        )
        axes /= units[:, None]
        inverse = (axes * jnp.where(values > 0, 1 / values, 0.0)) @ axes.T
        log_det = jnp.log(values * units**2 / self.ridge).sum() if self.ridge else jnp.zeros(())
        return Gram(inverse, log_det, counts)


@dataclass(frozen=True)
class RidgeRule(StepRule):
    """It pulls the arm of highest estimated mean plus `bonus`, unless `decide` and `walls` say otherwise.

    Its confidence radius is the self-normalised one of Abbasi-Yadkori, Pál and Szepesvári (2011).
    """

    # A promise that `walls` hold just the points that `decide` would. No subclass inherits it.
    has_exact_walls: ClassVar[bool] = False

    regularization: float = 1.0
    norm_bound: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("demonstrator.regularization", self.regularization, 0)
        check_between("demonstrator.norm_bound", self.norm_bound, 0)

    @property
    def ridge(self) -> float:
        return float(self.regularization)

    def radius(self, setup: Setup, gram: Gram, events: int = 1) -> Scalar:
        """δ is shared among that many events."""
        spread = jnp.sqrt(gram.log_det + 2 * np.log(events / self.delta))
        return setup.noise_sd * spread + self.ridge**0.5 * self.norm_bound

    def bonuses(self, setup: Setup, gram: Gram) -> jax.Array:
        """The half-width of each arm's confidence interval."""
        return jnp.sqrt(squared_norms(setup.vectors, gram.inverse)) * self.radius(setup, gram)

    def bonus(self, setup: Setup, gram: Gram) -> jax.Array:
        """What is added to each arm's estimated mean."""
        return jnp.zeros(len(setup.vectors))

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        arm = first_best(dot(setup.vectors, point) + self.bonus(setup, gram))
        return Decision(arm, arm)

    def walls(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The points at which `decide` gives this leader and challenger: normals · point ≥ offsets."""
        bonus = self.bonus(setup, gram)
        return jnp.asarray(setup.vectors[pair[0]] - setup.vectors), bonus - bonus[pair[0]]

    def pull(self, setup: Setup, gram: Gram, leader: jax.Array, challenger: jax.Array) -> jax.Array:
        """The arm that goes with this leader and challenger."""
        return leader

    def implied_gap(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The second arm's gap to the first, if it is given up now, and the width that this rests on."""
        bonuses = self.bonuses(setup, gram)
        return bonuses[pair[1]] - bonuses[pair[0]], bonuses[pair[1]]


def check_accuracy(epsilon: float) -> None:
    """A search's ε may be 0."""
    if epsilon != 0 or isinstance(epsilon, bool):
        check_between("demonstrator.epsilon, unless it is 0,", epsilon, 0)


def first_best(values: jax.Array, floor: float = 1.0) -> jax.Array:
    """The lowest index among the greatest. With a `floor` of 0, the tolerance is relative alone."""
    best = values.max()
    tied = values >= best - TIE_TOLERANCE * jnp.maximum(abs(best), floor)
    return jnp.where(tied, jnp.arange(len(values)), len(values)).min()


def dot(matrix: Array, vector: Array) -> jax.Array:
    """A product that XLA fuses with its neighbours, which at this size beats a library call."""
    return jnp.sum(matrix * vector, axis=-1)


def squared_norms(vectors: Array, inverse: Array) -> jax.Array:
    """‖x‖² in the metric `inverse`, for each row."""
    if vectors.size > FUSED_SIZE:
        return jnp.maximum(dot(vectors @ inverse, vectors), 0.0)
    return jnp.maximum((vectors[:, :, None] * inverse * vectors[:, None, :]).sum(axis=(1, 2)), 0.0)
