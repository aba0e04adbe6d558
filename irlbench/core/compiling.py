"""How the long loops are compiled. These options leave the rest of a user's JAX as it is."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Array

# Beyond this many entries, a library's matrix product beats one that XLA fuses with its neighbours.
FUSED_SIZE = 4096
OPTIONS = {
    # XLA would hand small sums to a library, which takes almost twice as long.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # These two halve the time to compile, and the small operations run no slower.
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
}


@cache
def compiled(function: Callable[..., Any], static: int | None = 0) -> Callable[..., Any]:
    """With the argument at `static` held fixed. It cannot be called inside another compilation."""
    return jax.jit(function, static_argnums=static, compiler_options=known_options())


@cache
def known_options() -> dict[str, Any]:
    """Some are experimental, and another version of XLA may not have them."""
    known = {}
    for key, value in OPTIONS.items():
        try:
            jax.jit(lambda x: x, compiler_options={key: value}).lower(1.0).compile()
        except jax.errors.JaxRuntimeError:
            continue
        known[key] = value
    return known


def times(matrix: Array, vector: Array) -> jax.Array:
    """matrix · vector, in the way that is fastest at its size."""
    if matrix.size > FUSED_SIZE:
        return jnp.matmul(matrix.reshape(-1, len(vector)), vector).reshape(matrix.shape[:-1])
    return jnp.sum(matrix * vector, axis=-1)
