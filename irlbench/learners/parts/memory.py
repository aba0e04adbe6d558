"""Memories: how a reward r of the features x moves the estimate w.

Each takes a linear step, w ← kept · w + gain · (r − x · w). Neither `kept` nor `gain` depends on the
rewards, except in the adaptive steps, which use the residual's square, and in logistic regression.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Array, Scalar
from irlbench.core.settings import setting
from irlbench.learners.parts.base import Gram, dot, part

TINY = 1e-60


class Pull(NamedTuple):
    """What a memory is told of one round."""

    features: Array
    slot: "Array | int"
    squared_residual: Scalar
    # One over the propensity and the number of offers.
    importance: Scalar
    # The pulls that it stands for, whose mean reward is given. A discount or a plain delta rule ignores it.
    weight: Scalar = 1.0


class Step(NamedTuple):
    """One linear step. `kept` is a matrix, its diagonal, or None if nothing is forgotten.

    `gain_variance` is that of each entry of the gain, to an observer who must guess the residuals.
    """

    gain: jax.Array
    kept: jax.Array | None = None
    gain_variance: jax.Array | None = None

    def apply(self, estimate: jax.Array, residual: Scalar) -> jax.Array:
        """Give the estimate after the step."""
        if self.kept is not None:
            estimate = dot(self.kept, estimate) if self.kept.ndim == 2 else self.kept * estimate
        return estimate + self.gain * residual


def unless_skipped(
    is_learnt: "Array | None", before: Any, after: Any, step: Step
) -> tuple[Any, Step]:
    """Give the memory's state after a round and the step, which do nothing if it was not learnt from."""
    if is_learnt is None:
        return after, step
    idle = jax.tree.map(jnp.zeros_like, step)
    if step.kept is not None:
        idle = idle._replace(kept=jnp.eye(len(step.gain)) if step.kept.ndim == 2 else idle.kept + 1)
    return jax.tree.map(lambda x, y: jnp.where(is_learnt, x, y), (after, step), (before, idle))


@part
class Memory:
    """A way to learn. Its state is a tree of arrays, which holds all that it knows but the estimate."""

    # Its steps depend on the residuals and the propensities.
    adapts: ClassVar[bool] = False
    # Its steps do not depend on the rewards at all.
    is_linear: ClassVar[bool] = True

    discount: "Scalar | None" = setting(
        "Each round shrinks the weight of the older ones by this factor.",
        high=1.0,
        end=1.0,
        prior="Beta(30, 1)",
        typical=0.98,
        keeps_default=True,
    )

    def start(self, slots: int, d: int) -> tuple[Any, jax.Array]:
        """Give the state and the estimate before any round."""
        return None, jnp.zeros(d)

    def predict(self, linear: Array) -> tuple[Array, Scalar]:
        """Give the reward that it expects at this x · w, and the derivative of that.

        The residual is divided by the derivative, and the pull is weighed by it.
        """
        return linear, 1.0

    def learn(self, state: Any, pull: Pull) -> tuple[Any, Step]:
        """Give the state after this round, and the step that the estimate takes."""
        raise NotImplementedError


@part
class Ridge(Memory):
    """Least squares with A = λI + Σ γ^age x xᵀ, for the ridge λ and the discount γ."""

    regularization: Scalar = setting(
        "The ridge λ. For `beta_ts`, the prior's weight.",
        prior="LogNormal(0, 1.5)",
        keeps_default=True,
    )
    first_estimate: Scalar = 0.0

    def start(self, slots: int, d: int) -> tuple[Gram, jax.Array]:
        squares = None if self.discount is None else jnp.zeros((d, d))
        gram = Gram(jnp.eye(d) / self.regularization, jnp.zeros(()), jnp.zeros(slots), squares)
        return gram, jnp.zeros(d) + self.first_estimate

    def learn(self, state: Gram, pull: Pull) -> tuple[Gram, Step]:
        x, pulled = pull.features, jnp.arange(len(state.counts)) == pull.slot
        if self.discount is None:
            direction = dot(state.inverse, x)
            weighted = pull.weight * direction
            leverage, counts = dot(weighted, x), state.counts + pull.weight * pulled
            inverse = state.inverse - weighted[:, None] * direction / (1 + leverage)
            gram = Gram(inverse, state.log_det + jnp.log1p(leverage), counts)
            return gram, Step(weighted / (1 + leverage))
        identity, ridge = jnp.eye(len(x)), self.regularization
        squares = self.discount * jnp.asarray(state.squares) + x[:, None] * x
        root = jnp.linalg.cholesky(identity + squares / ridge)
        inverse = jax.scipy.linalg.cho_solve((root, True), identity) / ridge
        log_det, counts = 2 * jnp.log(jnp.diag(root)).sum(), self.discount * state.counts + pulled
        kept = identity - (1 - self.discount) * ridge * inverse
        return Gram(inverse, log_det, counts, squares), Step(dot(inverse, x), kept)


@part
class LogisticRidge(Ridge):
    """Laplace's approximation to a Bayesian logistic regression, with one Newton step for each click."""

    is_linear: ClassVar[bool] = False

    def predict(self, linear: Array) -> tuple[Array, Scalar]:
        chance = jax.nn.sigmoid(linear)
        return chance, jnp.maximum(chance * (1 - chance), 1e-6)


@part
class NoRule(Memory):
    """It learns nothing from a reward: its estimate is simply θ, as that drifts."""

    def learn(self, state: None, pull: Pull) -> tuple[None, Step]:
        return None, Step(jnp.zeros_like(pull.features))


@part
class DeltaRule(Memory):
    """A gradient step on the squared error, cut where it would overshoot the reward."""

    learning_rate: Scalar = setting(
        "The size of its steps.", prior="LogNormal(-1.5, 1)", typical=0.2
    )

    def learn(self, state: None, pull: Pull) -> tuple[None, Step]:
        x = jnp.asarray(pull.features)
        rate = self.learning_rate / jnp.maximum(self.learning_rate * dot(x, x), 1.0)
        return None, Step(
            x * rate, None if self.discount is None else jnp.full(len(x), self.discount)
        )


class Sums(NamedTuple):
    """Each feature's greatest size, squared gradients and their squares; and two totals over rounds."""

    sizes: jax.Array
    gradients: jax.Array
    squares: jax.Array
    importance: jax.Array
    norms: jax.Array


@part
class AdaptiveSteps(DeltaRule):
    """Vowpal Wabbit's default steps: adaptive, normalised, and invariant to the importance weight.

    With p for `power_t`, feature i moves along xᵢ Gᵢ^−p (sᵢ² n)^(p − 1), where Gᵢ sums its squared
    gradients, sᵢ is its greatest size, and n is the mean of ‖x / s‖².
    """

    adapts: ClassVar[bool] = True
    is_linear: ClassVar[bool] = False

    power_t: Scalar = setting(
        "How fast its steps shrink, as its flag of that name.", high=1.0, end=0.0
    )

    def start(self, slots: int, d: int) -> tuple[Sums, jax.Array]:
        return Sums(*jnp.zeros((3, d)), *jnp.zeros(2)), jnp.zeros(d)

    def learn(self, state: Sums, pull: Pull) -> tuple[Sums, Step]:  # type: ignore[override]
        x, power, weight = jnp.asarray(pull.features), self.power_t, pull.importance * pull.weight
        sizes = jnp.maximum(jnp.maximum(state.sizes, abs(x)), TINY)
        added = 4 * weight * pull.squared_residual * x**2
        gradients, squares = state.gradients + added, state.squares + added**2
        importance = state.importance + weight
        norms = state.norms + weight * dot(x / sizes, x / sizes) + TINY
        direction = (
            x * (gradients + TINY) ** -power * (sizes**2 * norms / importance) ** (power - 1)
        )
        reach = dot(direction, x) + TINY
        gain = direction * -jnp.expm1(-2 * self.learning_rate * weight * reach) / reach
        # A weight shrinks when its feature turns out larger than it has been.
        kept = (state.sizes / sizes) ** (2 - 2 * power)
        # The square of a Gaussian residual has twice its squared mean as its variance.
        gain_variance = 2 * (power * gain) ** 2 * squares / (gradients + TINY) ** 2
        return Sums(sizes, gradients, squares, importance, norms), Step(gain, kept, gain_variance)
