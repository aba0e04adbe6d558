"""The chance of each decision given those before it, by assumed density filtering (Minka 2001).

Given θ, the learner's Σ x · reward is a Gaussian random walk. Each wall cuts that Gaussian, which
then gives way to one with the same moments. That is approximate, and too narrow where one wall is met
again and again, as it is by a learner that never perturbs its estimate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Likelihood
from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.core.compiling import times
from irlbench.core.likelihood import Settings
from irlbench.learners.stepwise.checkpoints import Checkpoints
from irlbench.samplers.propagation import BLUR, truncated
from irlbench.samplers.unions import Unions

Moments = tuple[jax.Array, jax.Array]


class Steps(NamedTuple):
    """For each of C decisions: the Gram matrix of the pulls since the last, and m walls.

    The walls are on Σ x · reward and, beside it, on a standard normal perturbation.
    """

    added: Floats  # (C, d, d)
    normals: Floats  # (C, m, d or 2d)
    offsets: Floats  # (C, m)


@dataclass(frozen=True, eq=False, kw_only=True)
class FilteredLikelihood(Likelihood):
    """Of the checkpoints that own one of the `pieces`."""

    points: Checkpoints
    pieces: Unions
    unit: str = "decision"

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        setup, unit = self.points.setup, self.points.learner.unit(self.points.setup, settings)
        return _log_chances(
            self._steps, theta * unit, settings.get("noise_sd", setup.noise_sd) * unit
        )

    @cached_property
    def _steps(self) -> Steps:
        points, owner = self.points, self.pieces.owner
        pulls = np.diff(np.asarray(points.gram.counts)[owner], axis=0, prepend=0)
        added = np.einsum(
            "ck,ki,kj->cij", pulls, points.setup.vectors, points.setup.vectors, optimize=True
        )
        loadings = [points.gram.inverse]
        if points.learner.perturbs:
            with jax.core.eval_context():
                loadings.append(points.perturbations())
        return Steps(added, self.pieces.normals @ np.dstack(loadings)[owner], self.pieces.offsets)


@jax.jit
def _log_chances(steps: Steps, theta: Array, noise_sd: Scalar) -> jax.Array:
    d, size = len(theta), steps.normals.shape[2]

    def decision(memory: Moments, step: Steps) -> tuple[Moments, jax.Array]:
        mean = jnp.zeros(size).at[:d].set(memory[0] + times(step.added, theta))
        covariance = jnp.eye(size).at[:d, :d].set(memory[1] + noise_sd**2 * step.added)
        (mean, covariance), chances = jax.lax.scan(_cut, (mean, covariance), step[1:])
        return (mean[:d], covariance[:d, :d]), chances.sum()

    return jax.lax.scan(decision, (jnp.zeros(d), jnp.zeros((d, d))), steps)[1]


def _cut(gaussian: Moments, wall: tuple[Floats, Floats]) -> tuple[Moments, jax.Array]:
    (mean, covariance), (normal, offset) = gaussian, wall
    response = times(covariance, normal)
    variance = (response * normal).sum()
    live = jnp.isfinite(offset) & (variance > 0)
    spread = jnp.sqrt(jnp.where(live, variance, 1.0) * (1 + BLUR**2))
    depth = ((mean * normal).sum() - jnp.where(live, offset, 0.0)) / spread
    chance, rise, fall = (live * x for x in truncated(depth))
    axis = response / spread
    return (mean + rise * axis, covariance - fall * axis[:, None] * axis), chance
