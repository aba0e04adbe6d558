"""XY-static (Soare, Lazaric and Munos 2014): pulls that no reward can change."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Arms, Demonstration
from irlbench.core.arrays import Floats, Scalar
from irlbench.core.checks import check_integer
from irlbench.learners.parts.base import Gram, Setup, dot, part, squared_norms
from irlbench.learners.stepwise.rule import Decision, Rule, first_best
from irlbench.learners.stepwise.search import Search

# A round looks at every pair of arms.
MAX_ARMS = 200
# A high power stands in for the maximum over pairs. Greedy steps on the maximum itself stall
# where no one pull narrows all the widest pairs, and can waste a quarter of the pulls.
SHARPNESS = 128


def static_radius(noise_sd: Scalar, rounds: Scalar, events: int, delta: Scalar) -> jax.Array:
    """Give a radius that holds at all times for that many directions, if the pulls are fixed."""
    return 2 * noise_sd * jnp.sqrt(2 * jnp.log(6 * rounds**2 * events / (delta * np.pi**2)))


@part
class StaticDesign(Rule):
    """Each pull most lowers the widest difference between two arms. Only its stop reveals θ."""

    searches: ClassVar[bool] = True

    delta: Scalar
    epsilon: Scalar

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
        widths = self.widths(setup, gram)[leader]
        return Decision(arm, leader, stop=(scores - scores[leader] + widths).max() <= self.epsilon)

    def widths(self, setup: Setup, gram: Gram) -> jax.Array:
        """Give the confidence width of each pair's difference."""
        count, variances = len(setup.vectors), squared_norms(jnp.asarray(setup.table), gram.inverse)
        radius = static_radius(setup.noise_sd, gram.counts.sum(), count**2, self.delta)
        return radius * jnp.sqrt(variances).reshape(count, count)


@dataclass(frozen=True)
class XYStatic(Search):
    """It stops by a bound that needs its pulls to be fixed in advance."""

    name: ClassVar[str] = "xy_static"

    def check_arms(self, arms: Arms) -> None:
        check_integer("n_arms of xy_static", len(arms), 2, MAX_ARMS)

    def make_rule(self, demonstration: Demonstration | None = None) -> StaticDesign:
        return StaticDesign(None, float(self.delta), float(self.epsilon))
