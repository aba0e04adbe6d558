"""Moments of a standard Gaussian within a cone, by Gibbs sampling of many cones at once.

For T cones of K walls, `walls` has the shape (d, K, T), `means` (d, T), and the `state` of their two
chains (2, d, T).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax, random
from jax.scipy.special import ndtr, ndtri

from irlbench.core.arrays import Array


@jax.jit
def carried(walls: Array, state: Array, shift: Array) -> Array:
    """Each chain moves with its estimate, unless that would take it out of its cone."""
    inside = (jnp.einsum("dkt,cdt->ckt", walls, state + shift) >= 0).all(axis=1, keepdims=True)
    return state + inside * shift


@partial(jax.jit, static_argnames="sweeps")
def cone_moments(
    key: jax.Array, walls: Array, means: Array, state: Array, sweeps: int
) -> tuple[Array, tuple[jax.Array, jax.Array]]:
    """Two chains a round, whose independent means give an unbiased covariance.

    The same draws without the cone are subtracted, so a round that says nothing adds no noise.
    """
    d = len(means)

    def sweep(point: jax.Array, key: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        uniforms = random.uniform(key, means.shape, minval=1e-12)
        room = sum(walls[axis] * point[axis] for axis in range(d))
        for axis in range(d):
            reach = -jnp.maximum(room, 0) / jnp.where(walls[axis] == 0, 1, walls[axis])
            low = jnp.where(walls[axis] > 0, reach, -jnp.inf).max(axis=0)
            high = jnp.where(walls[axis] < 0, reach, jnp.inf).min(axis=0)
            now = point[axis] - means[axis]
            move = _truncated_normal(uniforms[axis], now + low, now + high) - now
            point, room = point.at[axis].add(move), room + walls[axis] * move
        return point, (point - means, ndtri(uniforms))

    def chain(arguments: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        point, both = lax.scan(sweep, arguments[0], random.split(arguments[1], sweeps))
        shakes, free = (draws[sweeps // 6 :] for draws in both)
        second = [jnp.einsum("sit,sjt->tij", draws, draws) / len(draws) for draws in (free, shakes)]
        return point, (shakes - free).mean(axis=0).T, second[0] - second[1]

    state, first, lost = lax.map(chain, (state, random.split(key)))
    product = first[0][:, :, None] * first[1][:, None, :]
    return state, (
        first.mean(axis=0),
        lost.mean(axis=0) + (product + product.transpose(0, 2, 1)) / 2,
    )


def _truncated_normal(uniform: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """By inversion in the left tail, where the distribution function keeps its digits."""
    sign = jnp.where(low > -high, -1.0, 1.0)
    left, right = jnp.minimum(sign * low, sign * high), jnp.maximum(sign * low, sign * high)
    value = ndtri(
        ndtr(left) + jnp.where(sign > 0, uniform, 1 - uniform) * (ndtr(right) - ndtr(left))
    )
    return sign * jnp.clip(jnp.where(jnp.isfinite(value), value, right), left, right)
