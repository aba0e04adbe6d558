"""XY-static (Soare, Lazaric and Munos 2014): pulls that no reward can change."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Arms, Assumptions, Demonstration, Mismatch, Play, StepLog
from irlbench.core.arrays import Floats, Scalar
from irlbench.core.checks import check_integer
from irlbench.learners.stepwise.learner import (
    ROUNDS_CHECKED,
    StepLearner,
    search_outcome,
    unchecked_rounds,
)
from irlbench.learners.stepwise.rule import (
    Decision,
    Gram,
    Setup,
    check_accuracy,
    dot,
    first_best,
    squared_norms,
)

# A round looks at every pair of arms.
MAX_ARMS = 200
# A high power stands in for the maximum over pairs. Greedy steps on the maximum itself stall
# where no one pull narrows all the widest pairs, and can waste a quarter of the pulls.
SHARPNESS = 128


def static_radius(noise_sd: Scalar, rounds: Scalar, events: int, delta: float) -> jax.Array:
    """Holds at all times for that many directions, if the pulls are fixed in advance."""
    return 2 * noise_sd * jnp.sqrt(2 * jnp.log(6 * rounds**2 * events / (delta * np.pi**2)))


@dataclass(frozen=True)
class XYStatic(StepLearner):
    """Each pull most lowers the widest difference between two arms. Only its stop reveals θ."""

    name: ClassVar[str] = "xy_static"
    keeps_to_setup: ClassVar[bool] = True
    identifies: ClassVar[bool] = True

    horizon: int = 100_000_000
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        check_accuracy(self.epsilon)

    def check_arms(self, arms: Arms) -> None:
        check_integer("n_arms of xy_static", len(arms), 2, MAX_ARMS)

    def setup(self, vectors: Floats, noise_sd: float) -> Setup:
        differences = (vectors[:, None] - vectors).reshape(-1, vectors.shape[1])
        return Setup(vectors, float(noise_sd), table=differences)

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        vectors, differences, inverse = setup.vectors, jnp.asarray(setup.table), gram.inverse
        variances = squared_norms(differences, inverse)
        weights = (variances / jnp.maximum(variances.max(), 1e-300)) ** SHARPNESS
        falls = squared_norms(
            vectors, inverse @ ((differences.T * weights) @ differences) @ inverse
        )
        arm = first_best(falls / (1 + squared_norms(vectors, inverse)), floor=0.0)

        scores = dot(vectors, point)
        leader = first_best(scores)
        radius = static_radius(setup.noise_sd, gram.counts.sum(), len(vectors) ** 2, self.delta)
        widths = radius * jnp.sqrt(variances).reshape(len(vectors), -1)[leader]
        return Decision(arm, leader, stop=(scores - scores[leader] + widths).max() <= self.epsilon)

    def outcome(self, arms: Arms, means: Floats, play: Play) -> dict[str, object]:
        return search_outcome(arms, means, play, self.epsilon)

    def check(
        self, demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        log, vectors = demonstration.step_log, demonstration.arms.vectors
        # With ε = 0 and equal arms it would all but never stop, and its pulls depend on neither.
        endless = replace(self, epsilon=0, horizon=min(log.rounds, ROUNDS_CHECKED))
        expected = endless.play(vectors, np.zeros(vectors.shape[1]), 1.0, rng).log
        assert isinstance(expected, StepLog)
        wrong = np.flatnonzero(expected.pulled != log.pulled[: expected.rounds])
        if len(wrong):
            raise Mismatch(f"{self.name} would not make the pull of round {wrong[0] + 1}")
        return unchecked_rounds(log, ROUNDS_CHECKED)
