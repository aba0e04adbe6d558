"""The settings of JAX that every compiled computation relies on."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
from threadpoolctl import threadpool_limits


@contextmanager
def computing() -> Iterator[None]:
    """Float64 on one CPU thread: the work is long chains of very small operations.

    Float64 is set here, and stays set, because a setting made at import is lost in workers.
    """
    jax.config.update("jax_enable_x64", True)
    with jax.default_device(jax.devices("cpu")[0]), threadpool_limits(1):
        yield
