"""Perturbations: the noise that Thompson sampling adds to its estimate before it chooses."""

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Scalar
from irlbench.core.settings import setting
from irlbench.learners.parts.base import Gram, Setup, dot, part
from irlbench.learners.parts.bonuses import Radius


@part
class Perturbation:
    """Noise whose covariance has the square root `scale` times `shape`, or `shape` with no `scale`."""

    scale: "Scalar | None" = setting(
        "The spread of its draws. `null` is the textbook's radius.",
        prior="LogNormal(-0.5, 1)",
        typical=0.6,
        scales=True,
    )

    def shape(self, setup: Setup, gram: Gram, estimate: jax.Array) -> jax.Array:
        """Give a d × d matrix."""
        raise NotImplementedError

    def root(self, setup: Setup, gram: Gram, estimate: jax.Array) -> jax.Array:
        """Give a square root of the noise's covariance."""
        return self.shape(setup, gram, estimate) * (1.0 if self.scale is None else self.scale)

    def draw(self, setup: Setup, gram: Gram, estimate: jax.Array, key: jax.Array) -> jax.Array:
        """Give the estimate with the noise added."""
        noise = jax.random.normal(key, estimate.shape)
        return estimate + dot(self.root(setup, gram, estimate), noise)


@part
class GaussianDraw(Perturbation):
    """N(0, v² A⁻¹), where v is `scale` or else the `radius` (Agrawal and Goyal 2013).

    With `forced_share_alone`, the shared draw moves only the arms of the forced rounds.
    """

    radius: Radius | None
    shared_draw: bool = setting("One draw moves every arm's θ.", kind=bool)
    forced_share_alone: bool = False

    def shape(self, setup: Setup, gram: Gram, estimate: jax.Array) -> jax.Array:
        root = jnp.linalg.cholesky(gram.inverse)
        if self.shared_draw:
            root = root @ self._sources(setup)
        return root if self.radius is None else root * self.radius(setup, gram)

    def _sources(self, setup: Setup) -> jax.Array:
        """Give a row for each entry of θ, which picks the normal draw that moves it."""
        n_arms, d = setup.vectors.shape
        if d % n_arms:
            raise InputError("demonstrator.shared_draw needs a model for each arm")
        size, shares = d // n_arms, jnp.ones(n_arms, dtype=bool)
        if self.forced_share_alone:
            shares &= False if setup.was_forced is None else setup.was_forced
        source_arm = jnp.where(shares, shares.argmax(), np.arange(n_arms))
        return jnp.eye(d)[jnp.repeat(source_arm, size) * size + np.arange(d) % size]


@part
class BetaDraw(Perturbation):
    """A draw of each plain arm's click rate from its posterior, under a Beta prior of this `weight`.

    Inference takes each Beta for a Gaussian of the same variance.
    """

    weight: Scalar

    def shape(self, setup: Setup, gram: Gram, estimate: jax.Array) -> jax.Array:
        total, clicks = self._pseudo_counts(gram, estimate)
        return jnp.diag(jnp.sqrt(clicks * (total - clicks) / (total + 1)) / total)

    def draw(self, setup: Setup, gram: Gram, estimate: jax.Array, key: jax.Array) -> jax.Array:
        total, clicks = self._pseudo_counts(gram, estimate)
        return jax.random.beta(key, clicks, total - clicks)

    def _pseudo_counts(self, gram: Gram, estimate: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = jnp.asarray(self.weight + gram.counts)
        return total, jnp.clip(estimate * total, self.weight / 2, total - self.weight / 2)
