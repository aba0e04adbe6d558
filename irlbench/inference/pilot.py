"""Where the chains of a user's model start, and their first metric.

A short run of NUTS explores the model with a Gaussian in the place of each log. It only guides the
exact sampler, and has no part in its target.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import NUTS
from scipy.linalg import block_diag

from irlbench.core import Gaussian, InputError, Likelihood
from irlbench.core.arrays import Array, Floats
from irlbench.core.computing import draw_key
from irlbench.core.gaussian import triangular
from irlbench.inference.observe import Observation
from irlbench.inference.outline import Outline
from irlbench.inference.recentring import find_recentring
from irlbench.inference.target import ModelTarget
from irlbench.likelihoods.hidden import Hidden, WalledLikelihood
from irlbench.samplers.chains import Problem
from irlbench.samplers.course import Confined
from irlbench.samplers.nuts import nuts_chains

WARMUP, DRAWS = 300, 200
# The warm-up is too short to learn a dense mass matrix for more latent entries than this.
MOST_DENSE = 32
MOST_UNKNOWNS = 5000
# A chain is lost if its log density trails the best by this much, and by 2 more for each latent entry.
LOST = 30.0
# A user's model may have funnels, which take longer to tune, and steps of many sizes.
WINDOWS, FINE_SHARE = (50, 100), 0.25


def pose(
    target: ModelTarget,
    outline: Outline,
    likelihoods: Mapping[str, Likelihood],
    chains: int,
    rng: np.random.Generator,
) -> Problem:
    """The problem for the exact sampler."""
    size, columns = target.program.size, target.columns()
    walled = {name: x for name, x in likelihoods.items() if isinstance(x, WalledLikelihood)}
    unknowns = size + sum(len(each.hidden.design) for each in walled.values())
    if unknowns > MOST_UNKNOWNS:
        raise InputError(
            f"the model and its logs have {unknowns} unknowns, and the exact sampler takes at most "
            f"{MOST_UNKNOWNS}; use fewer logs or `checkpoints`, or NumPyro's NUTS or SVI"
        )
    stand_ins = {
        name: _stand_in(outline.logs[name].summary(), x) for name, x in likelihoods.items()
    }
    target, starts = _first_positions(target, outline, stand_ins, rng)
    starts = np.resize(starts, (chains, size))
    draws = _without_lost_chains(
        *jax.device_get(_explore(target, stand_ins, starts, draw_key(rng)))
    )
    thetas, slopes = jax.device_get(_thetas(target, draws))

    sites = _fitted(draws.reshape(-1, size))
    means, rows, own, positions = [sites.mean], [sites.factor], [], [draws[:, -1]]
    for name, likelihood in walled.items():
        mean, factor = likelihood.approximation
        d = thetas[name].shape[2]
        # In a triangular factor, the first d columns follow θ and the rest are the values' own.
        root = triangular(factor.T).T
        follows = root[d:, :d] @ np.linalg.inv(root[:d, :d])
        means.append(mean[d:] + follows @ (thetas[name].mean(axis=(0, 1)) - mean[:d]))
        rows.append(follows @ slopes[name] @ sites.factor)
        own.append(root[d:, d:])
        shifts = np.linalg.lstsq(factor[:d], (thetas[name][:, -1] - mean[:d]).T)[0].T
        positions.append(np.array([likelihood.start(shift)[d:] for shift in shifts]))
    factor = np.hstack([np.vstack(rows), block_diag(np.zeros((size, 0)), *own)])
    return Problem(
        target,
        [Confined(each.enclosure, each.loadings, columns[name]) for name, each in walled.items()],
        Gaussian(np.concatenate(means), factor),
        np.hstack(positions),
        size,
        min((each.trajectories for each in walled.values()), default=2),
        all(each.exact_walls for each in walled.values()),
        WINDOWS,
        FINE_SHARE,
    )


def _stand_in(prior: Gaussian, likelihood: Likelihood) -> Floats:
    """Rows [a, y], each saying that a · θ is y with unit noise. Without an approximation, there are none."""
    if likelihood.approximation is None:
        return np.zeros((0, len(prior.mean) + 1))
    return likelihood.approximation.marginal(slice(len(prior.mean))).observations_from(prior)


def _log_density(
    target: ModelTarget, stand_ins: Mapping[str, Floats], position: jax.Array
) -> jax.Array:
    def gaussian(name: str, observation: Observation) -> jax.Array:
        theta = target.hidden[name].effective(observation.theta, observation.sampled)
        return -((stand_ins[name] @ jnp.append(theta, -1)) ** 2).sum() / 2

    return target.log_density(position, gaussian)


_log_densities = jax.jit(jax.vmap(_log_density, (None, None, 0)))


def _precision(hidden: Hidden | None, stand_in: Floats) -> Floats:
    """Of each entry of θ, given the hidden values. They must follow θ, so it may bend by no more."""
    rows = stand_in[:, :-1] if hidden is None else hidden.design / hidden.spread({})[:, None]
    return np.asarray((rows**2).sum(axis=0))


@jax.jit
def _derivatives(
    target: ModelTarget, latent: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return jax.jacfwd(target.describe, has_aux=True)(latent)


def _first_positions(
    target: ModelTarget, outline: Outline, stand_ins: Mapping[str, Floats], rng: np.random.Generator
) -> tuple[ModelTarget, Floats]:
    """The target in its best coordinates, and draws of the prior at which it has a density."""
    candidates = np.hstack([x.reshape(len(x), -1) for x in outline.unconstrained.values()])
    choices = [(target, candidates)]
    if stand_ins:
        centres = [
            outline.logs[name].summary().given(rows).mean for name, rows in stand_ins.items()
        ]
        precisions = [_precision(target.hidden.get(name), rows) for name, rows in stand_ins.items()]
        recentring = find_recentring(
            partial(_derivatives, target), candidates[0], np.hstack(centres), np.hstack(precisions)
        )
        if recentring is not None:
            recentred = candidates.copy()
            recentred[:, recentring.columns] = rng.normal(
                size=(len(candidates), len(recentring.columns))
            )
            choices.insert(0, (replace(target, recentring=recentring), recentred))
    for choice, positions in choices:
        possible = np.isfinite(_log_densities(choice, stand_ins, positions))
        if possible.any():
            return choice, positions[possible]
    densities = jax.vmap(lambda position: target.trace(position)[0])(candidates)
    failures = {name: np.mean(~np.isfinite(x)) for name, x in densities.items() if x.size}
    culprit = max(failures, key=lambda name: (failures[name], name in target.program.smooth))
    raise InputError(
        f"the site {culprit!r} has no finite density at any of {len(candidates)} draws of the prior, "
        "so the sampler has nowhere to start; state a hard constraint through a prior's support"
    )


@jax.jit
def _explore(
    target: ModelTarget, stand_ins: Mapping[str, Floats], starts: Floats, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Draws of the latent entries by chain, and their log densities."""
    density = partial(_log_density, target, stand_ins)
    dense = starts.shape[1] <= MOST_DENSE
    kernel = NUTS(
        potential_fn=lambda position: -density(position), dense_mass=dense, max_tree_depth=(7, 8)
    )
    draws, _ = nuts_chains(kernel, key, starts, WARMUP, DRAWS)
    return draws, jax.vmap(jax.vmap(density))(draws)


def _without_lost_chains(draws: Floats, densities: Floats) -> Floats:
    """A first wild step can leave a chain deep in a funnel. Earlier draws of the best take its place."""
    levels = np.median(densities, axis=1)
    draws = draws.copy()
    for chain in np.flatnonzero(levels < levels.max() - LOST - 2 * draws.shape[2]):
        draws[chain] = np.roll(
            draws[levels.argmax()], (chain + 1) * DRAWS // (len(draws) + 1), axis=0
        )
    return draws


@jax.jit
def _thetas(target: ModelTarget, draws: Floats) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each log's θ at the draws, and its derivatives at their mean."""

    def thetas(position: Array) -> dict[str, Array]:
        return target.thetas(target.trace(jnp.asarray(position))[1])

    return jax.vmap(jax.vmap(thetas))(draws), jax.jacfwd(thetas)(draws.mean(axis=(0, 1)))


def _fitted(draws: Floats) -> Gaussian:
    """With few draws for the unknowns, the correlations are shrunk."""
    covariance = np.atleast_2d(np.cov(draws.T))
    doubt = min(1.0, (draws.shape[1] / len(draws)) ** 2)
    covariance = (1 - doubt) * covariance + np.diag(doubt * np.diag(covariance) + 1e-20)
    return Gaussian(draws.mean(axis=0), np.linalg.cholesky(covariance))
