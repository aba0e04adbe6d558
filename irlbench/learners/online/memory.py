"""How a learner's estimate w follows a reward r of the features x: w ← kept · w + gain · (r − x · w).

The gain never depends on the rewards, but for the adaptive steps, which use the residual's square.
"""

from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Scalar
from irlbench.learners.online.lanes import apply, by_lane, identity, inner, outer, product


class Pull(NamedTuple):
    """What a memory is told of one round."""

    features: jax.Array
    squared_residual: jax.Array
    # One over the propensity and the number of offers.
    importance: jax.Array


class Step(NamedTuple):
    """`kept` is a matrix, its diagonal, or None if nothing is forgotten.

    `doubt` is the relative variance of each entry of the gain, to an observer.
    """

    gain: jax.Array
    kept: jax.Array | None = None
    doubt: jax.Array | None = None

    def carry(self, features: jax.Array, columns: jax.Array) -> jax.Array:
        """Where the step takes each of these estimates, on a reward of zero."""
        corrected = outer(self.gain, (features[:, None] * columns).sum(axis=0))
        if self.kept is None:
            return columns - corrected
        if self.kept.ndim == 2:
            return self.kept[:, None] * columns - corrected
        return product(self.kept, columns) - corrected


class Memory(Protocol):
    """A named tuple of arrays."""

    def learn(self, pull: Pull) -> tuple[Self, Step]:
        """The memory after this round, and the step that the estimate takes."""


class Ridge(NamedTuple):
    """Least squares with A = λI + Σ x xᵀ, by rank-one updates."""

    inverse: jax.Array
    log_det: jax.Array  # of A / λ

    @classmethod
    def empty(cls, d: int, ridge: Scalar) -> "Ridge":
        return cls(identity(d) / ridge, jnp.zeros(1))

    def learn(self, pull: Pull) -> tuple["Ridge", Step]:
        direction = apply(self.inverse, pull.features)
        leverage = inner(direction, pull.features)
        gain = direction / (1 + leverage)
        inverse = self.inverse - outer(direction, direction) / (1 + leverage)
        return Ridge(inverse, self.log_det + jnp.log1p(leverage)), Step(gain)


class DiscountedRidge(NamedTuple):
    """A = λI + Σ γ^age x xᵀ, with the rewards weighted alike."""

    inverse: jax.Array
    log_det: jax.Array
    gram: jax.Array
    ridge: jax.Array
    discount: jax.Array

    @classmethod
    def empty(cls, d: int, ridge: Scalar, discount: Scalar) -> "DiscountedRidge":
        return cls(*Ridge.empty(d, ridge), 0 * identity(d), jnp.ravel(ridge), jnp.ravel(discount))

    def learn(self, pull: Pull) -> tuple["DiscountedRidge", Step]:
        eye = identity(len(self.gram))
        gram = self.discount * self.gram + outer(pull.features, pull.features)
        relative = eye + gram / self.ridge
        inverse = by_lane(jnp.linalg.inv, relative) / self.ridge
        log_det = by_lane(lambda stack: jnp.linalg.slogdet(stack)[1], relative)
        kept = eye - (1 - self.discount) * self.ridge * inverse
        memory = self._replace(inverse=inverse, log_det=log_det, gram=gram)
        return memory, Step(apply(inverse, pull.features), kept)


class DeltaRule(NamedTuple):
    """A gradient step on the squared error, cut where it would overshoot the reward."""

    rate: jax.Array
    discount: jax.Array | None

    def learn(self, pull: Pull) -> tuple["DeltaRule", Step]:
        rate = self.rate / jnp.maximum(self.rate * inner(pull.features, pull.features), 1.0)
        kept = None if self.discount is None else self.discount * jnp.ones_like(pull.features)
        return self, Step(rate * pull.features, kept)


class AdaptiveSteps(NamedTuple):
    """Vowpal Wabbit's default: adaptive, normalised, and invariant to the importance weight.

    Each feature has the greatest size seen, and the sum of its squared gradients and of their squares.
    """

    rate: jax.Array
    sizes: jax.Array
    gradients: jax.Array
    squares: jax.Array
    weight: jax.Array
    norms: jax.Array

    @classmethod
    def empty(cls, d: int, rate: Scalar) -> "AdaptiveSteps":
        return cls(jnp.ravel(rate), *jnp.zeros((3, d, 1)), *jnp.zeros((2, 1)))

    def learn(self, pull: Pull) -> tuple["AdaptiveSteps", Step]:
        x, tiny = pull.features, 1e-60
        sizes = jnp.maximum(jnp.maximum(self.sizes, abs(x)), tiny)
        added = 4 * pull.importance * pull.squared_residual * x**2
        gradients, squares = self.gradients + added, self.squares + added**2
        weight = self.weight + pull.importance
        norms = self.norms + pull.importance * inner(x / sizes, x / sizes) + tiny
        direction = x / sizes / jnp.sqrt(gradients + tiny) * jnp.sqrt(weight / norms)
        reach = inner(direction, x) + tiny
        gain = direction * -jnp.expm1(-2 * self.rate * pull.importance * reach) / reach
        # A weight shrinks when its feature turns out larger than it has been.
        shrink = self.sizes / sizes
        doubt = squares / (gradients + tiny) ** 2 / 2
        memory = AdaptiveSteps(self.rate, sizes, gradients, squares, weight, norms)
        return memory, Step(gain, shrink, doubt)
