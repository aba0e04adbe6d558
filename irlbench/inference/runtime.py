"""The settings of JAX that inference relies on."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from threadpoolctl import threadpool_limits


@contextmanager
def computing() -> Iterator[None]:
    """Float64 on one CPU thread: the work is long chains of very small operations.

    Float64 is set here, and stays set, because a setting made at import is lost in workers.
    """
    jax.config.update("jax_enable_x64", True)
    with jax.default_device(jax.devices("cpu")[0]), threadpool_limits(1):
        yield


def draw_key(rng: np.random.Generator) -> jax.Array:
    return jax.numpy.asarray(rng.integers(2**32, size=2, dtype=np.uint32))
