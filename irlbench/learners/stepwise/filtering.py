"""The chance of each decision given those before it, by assumed density filtering (Minka 2001).

Given θ, the learner's Σ x · reward is a Gaussian random walk. Each wall cuts that Gaussian, which
then gives way to one with the same moments. That is approximate, and too narrow where one wall is met
again and again, as it is by a learner that never perturbs its estimate.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.learners.stepwise.checkpoints import Checkpoints
from irlbench.samplers.propagation import BLUR, truncated
from irlbench.samplers.unions import Unions
from irlbench.samplers.walls import times


class Filter(NamedTuple):
    """For each of C decisions: the Gram matrix of the pulls since the last, and m walls.

    The walls are on Σ x · reward and, beside it, on a standard normal perturbation.
    """

    added: Floats  # (C, d, d)
    normals: Floats  # (C, m, d or 2d)
    offsets: Floats  # (C, m)

    @classmethod
    def of(cls, points: Checkpoints, pieces: Unions) -> "Filter":
        """Of the checkpoints that own one of these pieces."""
        vectors, counts = points.setup.vectors, np.asarray(points.gram.counts)[pieces.owner]
        added = np.einsum(
            "ck,ki,kj->cij", np.diff(counts, axis=0, prepend=0), vectors, vectors, optimize=True
        )
        loadings = [
            points.gram.inverse,
            *([points.perturbations()] if points.learner.perturbs else []),
        ]
        return cls(added, pieces.normals @ np.dstack(loadings)[pieces.owner], pieces.offsets)

    @jax.jit
    def log_chances(self, theta: Array, noise_sd: Scalar) -> jax.Array:
        """Of each decision."""
        d, size = len(theta), self.normals.shape[2]

        def decision(
            memory: tuple[jax.Array, jax.Array], step: Filter
        ) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
            mean = jnp.zeros(size).at[:d].set(memory[0] + times(step.added, theta))
            covariance = jnp.eye(size).at[:d, :d].set(memory[1] + noise_sd**2 * step.added)
            (mean, covariance), chances = jax.lax.scan(_cut, (mean, covariance), step[1:])
            return (mean[:d], covariance[:d, :d]), chances.sum()

        return jax.lax.scan(decision, (jnp.zeros(d), jnp.zeros((d, d))), self)[1]


def _cut(
    gaussian: tuple[jax.Array, jax.Array], wall: tuple[Floats, Floats]
) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
    (mean, covariance), (normal, offset) = gaussian, wall
    response = times(covariance, normal)
    variance = (response * normal).sum()
    live = jnp.isfinite(offset) & (variance > 0)
    spread = jnp.sqrt(jnp.where(live, variance, 1.0) * (1 + BLUR**2))
    depth = ((mean * normal).sum() - jnp.where(live, offset, 0.0)) / spread
    chance, rise, fall = (live * x for x in truncated(depth))
    axis = response / spread
    return (mean + rise * axis, covariance - fall * axis[:, None] * axis), chance
