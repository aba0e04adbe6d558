"""Small linear algebra on arrays whose last axis holds the lanes, which the processor takes abreast."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

LANES = 16


def inner(u: jax.Array, v: jax.Array) -> jax.Array:
    """u · v."""
    return (u * v).sum(axis=0)


def outer(u: jax.Array, v: jax.Array) -> jax.Array:
    """u vᵀ."""
    return u[:, None] * v[None]


def apply(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """A matrix times a vector."""
    return (matrix * vector[None]).sum(axis=1)


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """A matrix times a matrix."""
    return (left[:, :, None] * right[None]).sum(axis=1)


def transposed(matrix: jax.Array) -> jax.Array:
    """In each lane."""
    return matrix.swapaxes(0, 1)


def sandwich(bread: jax.Array, symmetric: jax.Array) -> jax.Array:
    """B S Bᵀ."""
    return product(bread, transposed(product(bread, symmetric)))


def identity(size: int) -> jax.Array:
    """The same in all lanes."""
    return jnp.eye(size)[..., None]


def by_lane(function: Callable[[jax.Array], jax.Array], matrix: jax.Array) -> jax.Array:
    """A function of a stack of matrices, such as `jnp.linalg.inv`, on the lanes."""
    return jnp.moveaxis(function(jnp.moveaxis(matrix, -1, 0)), 0, -1)


def root(covariance: jax.Array) -> jax.Array:
    """A square root, even of a singular matrix."""
    floor = 1e-12 * jnp.diagonal(covariance).T + 1e-200
    return by_lane(jnp.linalg.cholesky, covariance + identity(len(covariance)) * floor)


def widened(step: Callable[[Any], Any], state: Any) -> Any:
    """The state, with as many lanes in each array as the steps will give it."""
    for _ in range(3):
        shapes = jax.eval_shape(step, state)
        state = jax.tree.map(lambda x, wide: jnp.broadcast_to(x, wide.shape), state, shapes)
    return state


def each_lane(function: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
    """A function of single values, on the lanes. What is the same in all is computed once."""
    axes = jax.tree.map(lambda x: -1 if x.shape[-1] > 1 else None, arguments)
    arguments = jax.tree.map(lambda x: x if x.shape[-1] > 1 else x[..., 0], arguments)
    if not jax.tree.leaves(axes):
        return function(*arguments)[..., None]
    return jax.vmap(function, axes, -1)(*arguments)
