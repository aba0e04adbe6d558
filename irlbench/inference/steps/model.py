"""The NumPyro model of a step-by-step log."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from irlbench.core.arrays import Floats
from irlbench.inference.model import require
from irlbench.policies.checkpoints import STOP, Checkpoints, Learner
from irlbench.policies.stepwise import Board, Geometry


class StepEvidence(NamedTuple):
    """The data of the model, for C checkpoints. Those that are not `used` are padding."""

    board: Board
    geometry: Geometry
    loadings: Any  # (C, d, n): the learner's estimates as linear functions of θ and the noise
    arm: Any  # (C,)
    pairs: Any  # (C, 2), or None if they are unseen
    used: Any  # (C,)


def step_model(evidence: StepEvidence, learner: Learner, prior: dist.Distribution) -> None:
    """p(θ, noise | log). The learner's rule is replayed on unseen rewards, and must give the log."""
    _, d, size = evidence.loadings.shape
    theta = numpyro.sample("theta", prior)
    noise = numpyro.sample("noise", dist.Normal().expand([size - d]).to_event(1))
    require("support", prior.support(theta))

    estimates = evidence.loadings @ jnp.append(theta, noise)
    decided = jax.vmap(partial(learner.decide, evidence.board))(evidence.geometry, estimates)
    agrees = jnp.where(decided.stop, STOP, decided.arm) == evidence.arm
    if evidence.pairs is not None:
        pairs = jnp.column_stack([decided.leader, decided.challenger])
        agrees &= (pairs == evidence.pairs).all(axis=1) | decided.stop
    require("decisions", agrees.all(where=evidence.used))


def estimate_loadings(points: Checkpoints) -> Floats:
    """Between two checkpoints the rewards matter through Σ x · reward alone, of rank d at most."""
    vectors, noise_sd = points.board.vectors, points.board.noise_sd
    roots = noise_roots(vectors, np.diff(points.geometry.counts, axis=0, prepend=0))
    owner = np.repeat(np.arange(len(points)), [root.shape[1] for root in roots])
    seen = owner <= np.arange(len(points))[:, None]
    parts = [
        points.shrinkage(),
        noise_sd * points.geometry.inverse @ np.hstack(roots) * seen[:, None],
    ]
    if points.learner.perturbs:
        own = np.eye(len(points))[:, None, :, None] * perturbations(points)[:, :, None, :]
        parts.append(own.reshape(len(points), vectors.shape[1], -1))
    return np.concatenate(parts, axis=2)


def noise_roots(vectors: Floats, pulls: Floats) -> list[Floats]:
    """For each row of pulls, a square root of their Gram matrix with no spare column."""
    values, axes = np.linalg.eigh(
        np.einsum("ck,ki,kj->cij", pulls, vectors, vectors, optimize=True)
    )
    kept = values > 1e-12 * values[:, -1:]
    return [a[:, k] * np.sqrt(v[k]) for v, a, k in zip(values, axes, kept, strict=True)]


def perturbations(points: Checkpoints) -> Floats:
    return points.each(type(points.learner).perturbation)
