"""A rough search over all θ, to guess LinGapE's unseen leaders and challengers."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from irlbench.core.arrays import Floats
from irlbench.inference.priors import sample_prior
from irlbench.inference.steps.cells import Cells
from irlbench.policies.checkpoints import STOP, Checkpoints
from irlbench.policies.lingape import LinGapE
from irlbench.policies.stepwise import Board, Geometry, squared_norms

ROUNDS_USED = 64
PARTICLES = 512
STAGES = 14
# Checkpoints share their noise, so the misfits together count as about this many.
INDEPENDENT = 12


def search(points: Checkpoints, cells: Cells, prior: Any, rng: np.random.Generator) -> Floats:
    """Values of θ whose mean estimates lie near an allowed cell at most checkpoints, by annealing."""
    n_arms = len(points.board.vectors)
    allowed = np.zeros((len(points), n_arms, n_arms), dtype=bool)
    leaders, challengers = cells.pairs.T
    allowed[cells.owner, leaders, np.where(challengers == STOP, leaders, challengers)] = True
    rows = np.linspace(0, len(points) - 1, ROUNDS_USED).round().astype(int)
    tables = [x[rows] for x in (points.shrinkage(), allowed, *points.each(_pair_tables))]
    tables = jax.device_put([points.board.vectors, *tables])

    def misfit(theta: Floats) -> Floats:
        return min(INDEPENDENT, len(points)) * np.asarray(_misfit(tables, theta))

    theta = sample_prior(prior, rng, PARTICLES)
    cost, earlier = misfit(theta), 0.0
    for heat in np.geomspace(0.03, 1, STAGES):
        picks = rng.choice(PARTICLES, PARTICLES, p=softmax((earlier - heat) * cost))
        theta, cost, earlier = theta[picks], cost[picks], heat
        for size in (0.6, 0.15):
            # Differences between particles have the scale and the shape of what is left.
            jumps = (
                rng.permutation(theta)
                - rng.permutation(theta)
                + 0.02 * heat**-0.5 * theta.std() * rng.normal(size=theta.shape)
            )
            moved = theta + size * jumps
            new_cost = misfit(moved)
            gain = np.asarray(_log_prior(prior, moved) - _log_prior(prior, theta)) + heat * (
                cost - new_cost
            )
            taken = np.log(rng.random(PARTICLES)) < gain
            theta, cost = np.where(taken[:, None], moved, theta), np.where(taken, new_cost, cost)
    return theta


@partial(jax.jit, static_argnums=0)
def _log_prior(prior: Any, theta: Any) -> Any:
    return jnp.where(prior.support(theta), prior.log_prob(theta), -jnp.inf)


def _pair_tables(learner: LinGapE, board: Board, geometry: Geometry) -> tuple[Any, Any]:
    """For each two arms: the width, with ε on the diagonal, and the noise in their gap."""
    arms, vectors = jnp.arange(len(board.vectors)), board.vectors
    widths = jax.vmap(partial(learner.widths, board, geometry))(arms)
    noise = jax.vmap(lambda arm: squared_norms(vectors - vectors[arm], geometry.inverse))(arms)
    return widths + learner.epsilon * jnp.eye(len(arms)), board.noise_sd**2 * noise + 1e-30


@jax.jit
def _misfit(tables: Any, theta: Any) -> Any:
    vectors, *by_round = tables

    def at_round(row: Any) -> Any:
        shrinkage, allowed, widths, variances = row
        scores = theta @ shrinkage @ vectors.T
        best = scores.argmax(axis=1)
        behind = scores.max(axis=1, keepdims=True) - scores
        second = jnp.where(jnp.arange(len(vectors)) == best[:, None], jnp.inf, behind).argmin(
            axis=1
        )
        costs = []
        for leader in (best, second):
            bounds = scores + widths[leader]
            short = (bounds.max(axis=1, keepdims=True) - bounds) ** 2 / variances[
                bounds.argmax(axis=1)
            ]
            lag = (
                jnp.take_along_axis(behind, leader[:, None], axis=1)[:, 0] ** 2
                / variances[best, leader]
            )
            costs.append(lag + jnp.where(allowed[leader], short, 1e6).min(axis=1))
        # A heavy tail keeps the misfit informative far from the answer, and forgives a few rounds.
        return 2 * jnp.log1p(jnp.minimum(*costs) / 4)

    return jax.lax.map(at_round, by_round).mean(axis=0)
