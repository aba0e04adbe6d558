"""LinGapE's rule: its leader and challenger, its pull, its stop, and the walls around each."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Floats, Scalar
from irlbench.learners.lingape.shares import pair_weights
from irlbench.learners.parts.base import Gram, Setup, dot, part, squared_norms
from irlbench.learners.parts.bonuses import Radius
from irlbench.learners.stepwise.rule import STOP, Decision, WalledRule, first_best


@part
class GapRule(WalledRule):
    """The challenger j has the highest estimated lead over the leader i, plus the width β(i, j).

    The `greedy` rule pulls what most narrows that width, and the `ratio` rule tracks fixed shares.
    """

    searches: ClassVar[bool] = True
    has_pairs: ClassVar[bool] = True

    radius: Radius
    epsilon: Scalar
    rule: str

    def setup(self, vectors: Floats, noise_sd: float) -> Setup:
        table = pair_weights(vectors) if self.rule == "ratio" else None
        return Setup(vectors, float(noise_sd), table=table)

    def widths(self, setup: Setup, gram: Gram, leader: jax.Array) -> jax.Array:
        """Give β(leader, j) for every arm j."""
        norms = squared_norms(setup.vectors - setup.vectors[leader], gram.inverse)
        return jnp.sqrt(norms) * self.radius(setup, gram, len(setup.vectors) ** 2)

    def pull(self, setup: Setup, gram: Gram, leader: jax.Array, challenger: jax.Array) -> jax.Array:
        if self.rule == "ratio":
            weights = jnp.asarray(setup.table)[leader, challenger]
            return first_best(weights / jnp.maximum(gram.counts, 1), floor=0.0)
        # The fall in ‖x_leader − x_challenger‖² that each pull would bring.
        vectors = setup.vectors
        direction = dot(gram.inverse, vectors[leader] - vectors[challenger])
        falls = dot(vectors, direction) ** 2 / (1 + squared_norms(vectors, gram.inverse))
        return first_best(falls, floor=0.0)

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        scores = dot(setup.vectors, point)
        leader = first_best(scores)
        bounds = scores - scores[leader] + self.widths(setup, gram, leader)
        bounds = jnp.where(jnp.arange(len(scores)) == leader, -jnp.inf, bounds)
        challenger = first_best(bounds)
        arm = self.pull(setup, gram, leader, challenger)
        return Decision(arm, leader, challenger, bounds.max() <= self.epsilon)

    def walls(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        vectors, (leader, challenger) = setup.vectors, pair
        # The bound that is highest is the challenger's or, at the stop, ε in the leader's place.
        bounds = self.widths(setup, gram, leader).at[leader].set(self.epsilon)
        highest = jnp.where(challenger == STOP, leader, challenger)
        normals = jnp.vstack([vectors[leader] - vectors, vectors[highest] - vectors])
        return normals, jnp.append(jnp.zeros(len(vectors)), bounds - bounds[highest])

    def implied_gap(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        """In its last round as challenger, an arm's gap is about its width less ε."""
        width = self.widths(setup, gram, pair[0])[pair[1]]
        return jnp.maximum(width - self.epsilon, 0), width
