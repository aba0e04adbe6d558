"""The chance that a standard Gaussian lies in a polytope, by expectation propagation.

The method is that of Cunningham, Hennig and Lacoste-Julien (2011), with damped parallel updates.
Each wall is replaced by a Gaussian factor, its site. The result is approximate, and smooth in the
walls. A redundant wall counts twice, so give it facets alone.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import log_ndtr

from irlbench.core.arrays import Array

MAX_SWEEPS = 200
DAMPING = 0.7
# In standard deviations: the change of a mean that ends the sweeps, and the walls' own blur.
TOLERANCE = 1e-2
BLUR = 1e-3
# Past this many standard deviations outside a wall, the chance is extrapolated as a Gaussian tail.
FARTHEST = 8.0


class Sites(NamedTuple):
    """exp(shift · s − precision · s²/2) for each wall, where s is the distance inside it."""

    precision: Array
    shift: Array


def truncated(depth: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For N(depth, 1) cut at zero: the log chance, the mean's rise, and the variance's fall."""
    inside = log_ndtr(depth)
    rise = jnp.exp(-(depth**2) / 2 - inside) / jnp.sqrt(2 * jnp.pi)
    # Far outside, the direct formula loses all its digits.
    far = jnp.minimum(depth, -30.0) ** -2
    return inside, rise, jnp.where(depth < -30, 1 - far + 6 * far**2, rise * (rise + depth))


def log_chance(normals: jax.Array, offsets: jax.Array, sites: Sites) -> tuple[jax.Array, Sites]:
    """log P(normals · u ≥ offsets) for u ~ N(0, I), and the sites that it rests on.

    The sweeps start from `sites`, which may be zeros. A wall whose offset is −∞ is none.
    """
    live = jnp.isfinite(offsets)
    lengths = jnp.sqrt(jnp.where(live, (normals**2).sum(axis=1), 1.0))
    normals = normals * (live / lengths)[:, None]
    depths = jnp.where(live, -jnp.where(live, offsets, 0.0) / lengths, FARTHEST)
    if normals.shape[1] > len(normals):
        normals = jnp.linalg.cholesky(normals @ normals.T + 1e-10 * jnp.eye(len(normals)))
    # A sampler may start thousands of standard deviations away, where the sweeps would not settle.
    shrink = jnp.maximum(-depths.min() / FARTHEST, 1.0)
    depths = depths / shrink
    # The estimate is stationary in the sites, so its gradient needs none of theirs.
    sites = _settled_sites(lax.stop_gradient(normals), lax.stop_gradient(depths), sites)
    return shrink**2 * _estimate(normals, depths, sites), sites


def _marginals(
    normals: jax.Array, depths: jax.Array, sites: Sites
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """Each wall's mean and variance under the sites, the mean of u, and the precision's root."""
    root = jnp.linalg.cholesky(jnp.eye(normals.shape[1]) + (normals.T * sites.precision) @ normals)
    spread = solve_triangular(root, normals.T, lower=True)
    pull = spread @ (sites.shift - sites.precision * depths)
    return depths + pull @ spread, (spread**2).sum(axis=0), pull, root


def _cavities(
    means: jax.Array, variances: jax.Array, sites: Sites
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each wall's mean and variance without its own site, and the share of its variance with it."""
    kept = jnp.maximum(1 - sites.precision * variances, 1e-12)
    return (means - sites.shift * variances) / kept, variances / kept, kept


def _settled_sites(normals: jax.Array, depths: jax.Array, first: Sites) -> Sites:
    def sweep(state: tuple[Sites, jax.Array, int]) -> tuple[Sites, jax.Array, int]:
        sites, _, count = state
        means, variances, _, _ = _marginals(normals, depths, sites)
        mean, variance, _ = _cavities(means, variances, sites)
        spread = jnp.sqrt(variance + BLUR**2)
        _, rise, fall = truncated(mean / spread)
        precision = fall / (spread**2 - fall * variance)
        matched = mean + variance * rise / spread
        new = Sites(precision, precision * matched + rise / spread)
        miss = jnp.max(abs(matched - means) / jnp.sqrt(variances + BLUR**2))
        return (
            Sites(*(x + DAMPING * (y - x) for x, y in zip(sites, new, strict=True))),
            miss,
            count + 1,
        )

    start = first, jnp.asarray(jnp.inf), 0
    return lax.while_loop(
        lambda state: (state[1] > TOLERANCE) & (state[2] < MAX_SWEEPS), sweep, start
    )[0]


def _estimate(normals: jax.Array, depths: jax.Array, sites: Sites) -> jax.Array:
    means, variances, pull, root = _marginals(normals, depths, sites)
    whole = pull @ pull / 2 + (sites.shift - sites.precision * depths / 2) @ depths
    whole -= jnp.log(jnp.diag(root)).sum()
    # Each wall swaps its site for itself. At the fixed point, these terms have no gradient.
    mean, variance, kept = _cavities(*lax.stop_gradient((means, variances)), sites)
    site = (
        kept * (sites.shift * (2 * mean + sites.shift * variance) - sites.precision * mean**2) / 2
    )
    walls = log_ndtr(mean / jnp.sqrt(variance + BLUR**2))
    return whole + (walls - site - jnp.log(kept) / 2).sum()
