"""The elimination model with sigmoids for its hard constraints, which gradient methods need."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro.distributions import biject_to

from irlbench.core.arrays import Floats
from irlbench.inference.evidence import Evidence
from irlbench.inference.model import learner_fits
from irlbench.inference.problem import Problem
from irlbench.inference.walls import nearest_walls, usual_width


class SoftPhase(NamedTuple):
    """A phase's active arms, along its axes."""

    rows: Any
    contender: Any
    side: Any  # +1 if the gap is over 2ε, −1 if it is under, 0 if unseen
    threshold: Any
    width: Any


def soft_model(evidence: Evidence, phases: Sequence[SoftPhase], prior: Any, noise_sd: Any) -> None:
    _, z = learner_fits(evidence, prior, noise_sd)
    for number, (phase, fit) in enumerate(zip(phases, z, strict=True), 1):
        scores = fit @ phase.rows
        gaps = scores.max(where=phase.contender, initial=-jnp.inf) - scores
        room = phase.side * (gaps - phase.threshold) / phase.width
        numpyro.factor(f"phase_{number}", jax.nn.log_sigmoid(room).sum())


def soft_phases(problem: Problem, width: float, prune: bool) -> list[SoftPhase]:
    """`width` is a share of each phase's ε. Pruning keeps the arms near the posterior alone."""
    regions: Any = [region._replace(rows=region.rows.T.copy()) for region in problem.regions]
    if prune:
        count = 2 * usual_width(len(problem.evidence.arms))
        regions = list(
            zip(*nearest_walls(problem.regions, problem.guide, problem.starts, count), strict=True)
        )
    return [
        SoftPhase(
            rows, contender, (low > 0) - 1.0 * np.isfinite(high), 2 * epsilon, width * epsilon
        )
        for (rows, low, high, contender), epsilon in zip(
            regions[1:], problem.evidence.epsilon, strict=True
        )
    ]


def unconstrained(prior: Any, position: Any) -> dict[str, Any]:
    """A position of the exact sampler as NumPyro's unconstrained sites."""
    d = prior.shape()[0]
    return {"theta": biject_to(prior.support).inv(position[:d]), "z": position[d:].reshape(-1, d)}


def unconstrained_factor(problem: Problem) -> Floats:
    """A square root of the guide's covariance, in those sites laid end to end."""
    inside = problem.starts.mean(axis=0)
    jacobian = jax.jacfwd(lambda at: ravel_pytree(unconstrained(problem.prior, at))[0])(inside)
    return np.asarray(jacobian) @ problem.guide.factor
