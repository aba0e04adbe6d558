"""Rules: decisions on fixed arms that follow from a least-squares estimate, written in JAX.

A rule gives both a decision and the walls around all the estimates that lead to it. The simulator
uses the first, and the exact route the second.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.learners.parts.base import TIE_TOLERANCE, Gram, Setup, dot, part, squared_norms
from irlbench.learners.parts.bonuses import Radius
from irlbench.learners.parts.policy import Policy

# The arm and the challenger of the round in which the learner stopped.
STOP = -1


class Decision(NamedTuple):
    """Rows of arms, and whether the learner stops before this pull."""

    arm: jax.Array
    leader: jax.Array
    challenger: jax.Array | int = STOP
    stop: jax.Array | bool = False


@part
class Rule:
    """With no `ridge`, the estimate lies in the span of the pulled arms."""

    # It pulls each arm once, and then runs until it can name the best.
    searches: ClassVar[bool] = False
    # Its decisions have a challenger beside the leader.
    has_pairs: ClassVar[bool] = False

    ridge: "Scalar | None"

    @property
    def perturbs(self) -> bool:
        """Whether it adds noise of its own to its estimate."""
        return False

    def setup(self, vectors: Floats, noise_sd: float) -> Setup:
        """Gather the data of a run on these arms."""
        return Setup(vectors, float(noise_sd))

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        """Decide at `point`: the estimate, plus the perturbation if there is one."""
        raise NotImplementedError

    def perturbation(self, setup: Setup, gram: Gram) -> jax.Array:
        """Give a square root of the covariance of what is added to the estimate."""
        raise NotImplementedError

    def gram(self, vectors: Array, counts: Array) -> Gram:
        """Compute A afresh from the counts."""
        matrix = (vectors.T * counts) @ vectors
        if self.ridge is not None:
            matrix += self.ridge * jnp.eye(vectors.shape[1])
        # With a unit diagonal, no feature's unit costs the others their digits.
        units = jnp.sqrt(jnp.where(jnp.diag(matrix) > 0, jnp.diag(matrix), 1.0))
        values, axes = jnp.linalg.eigh(matrix / units / units[:, None])
        if self.ridge is None:
            values, log_det = values * (values > 1e-14 * values.max()), jnp.zeros(())
        else:
            values = jnp.maximum(values, 1e-16)
            log_det = jnp.log(values * units**2 / self.ridge).sum()
        axes /= units[:, None]
        return Gram((axes * jnp.where(values > 0, 1 / values, 0.0)) @ axes.T, log_det, counts)


@part
class WalledRule(Rule):
    """A rule whose decisions each confine the estimate to a polytope."""

    ridge: Scalar

    def walls(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Give the points that lead to this leader and challenger, as normals · point ≥ offsets."""
        raise NotImplementedError

    def pull(self, setup: Setup, gram: Gram, leader: jax.Array, challenger: jax.Array) -> jax.Array:
        """Give the arm that goes with this leader and challenger."""
        return leader

    def implied_gap(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Give the second arm's gap to the first if it is given up now, and the width behind that."""
        raise NotImplementedError


@part
class HighestScore(WalledRule):
    """A policy with no softmax and no uniform exploration. Without a bonus, `radius` gives its widths."""

    policy: Policy
    radius: Radius
    was_forced: "Array | None" = None

    @property
    def perturbs(self) -> bool:
        return self.policy.perturbation is not None

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        arm = first_best(dot(setup.vectors, point) + self._bonus(setup, gram))
        return Decision(arm, arm)

    def perturbation(self, setup: Setup, gram: Gram) -> jax.Array:
        assert self.policy.perturbation is not None
        setup = setup._replace(was_forced=self.was_forced)
        return self.policy.perturbation.root(setup, gram, jnp.zeros(len(gram.inverse)))

    def walls(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        bonus = self._bonus(setup, gram)
        return jnp.asarray(setup.vectors[pair[0]] - setup.vectors), bonus - bonus[pair[0]]

    def implied_gap(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        widths = self._bonus(setup, gram)
        if self.policy.bonus is None:
            widths = jnp.sqrt(squared_norms(setup.vectors, gram.inverse)) * self.radius(setup, gram)
        return widths[pair[1]] - widths[pair[0]], abs(widths[pair[1]])

    def _bonus(self, setup: Setup, gram: Gram) -> jax.Array:
        bonus = self.policy.bonus
        return jnp.zeros(len(setup.vectors)) if bonus is None else bonus(setup, gram)


def first_best(values: jax.Array, floor: float = 1.0) -> jax.Array:
    """Give the lowest index among the greatest. With a `floor` of 0, the tolerance is relative alone."""
    best = values.max()
    tied = values >= best - TIE_TOLERANCE * jnp.maximum(abs(best), floor)
    return jnp.where(tied, jnp.arange(len(values)), len(values)).min()
