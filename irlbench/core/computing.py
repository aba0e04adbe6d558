"""What every compiled computation relies on: JAX's settings, its random keys, and a clock."""

import gc
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
from numba.core.event import install_recorder

from irlbench.core.errors import InputError
from irlbench.core.estimate import Estimate
from irlbench.core.threads import one_thread

MAPPINGS, MOST_MAPPINGS = Path("/proc/self/maps"), 50_000


@contextmanager
def computing() -> Iterator[None]:
    """Float64 on one CPU thread: the work is long chains of very small operations.

    Float64 is set here, and stays set, because a setting made at import is lost in workers.
    """
    if _first_process() != os.getpid():
        raise InputError(
            "this process was forked from one that had already computed, and JAX would hang in it; "
            "start it with multiprocessing.get_context('spawn')"
        )
    jax.config.update("jax_enable_x64", True)
    with jax.default_device(jax.devices("cpu")[0]), one_thread():
        yield


@cache
def _first_process() -> int:
    return os.getpid()


def draw_key(rng: np.random.Generator) -> jax.Array:
    """A JAX key from a NumPy stream."""
    return jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))


def timed(estimate: Callable[[], Estimate]) -> Estimate:
    """Compute an estimate, and note the seconds that it took, compilation apart."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        with computing(), install_recorder("numba:compiler_lock") as native:
            started = time.perf_counter()
            result = estimate()
            seconds = time.perf_counter() - started
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
    if spans:
        make_room_for_kernels()
    moments = [moment for moment, _ in native.buffer]
    depths = np.cumsum([1 if each.is_start else -1 for _, each in native.buffer])
    spans += [span for span, depth in zip(pairwise(moments), depths, strict=False) if depth]
    reached = 0.0
    for start, end in sorted(spans):  # tracing nests, so spans overlap
        seconds -= max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return replace(result, diagnostics={**result.diagnostics, "sampling_seconds": seconds})


def make_room_for_kernels() -> None:
    """Drop the compiled kernels if they near Linux's limit on mappings, at which XLA would crash."""
    if MAPPINGS.exists() and MAPPINGS.read_bytes().count(b"\n") > MOST_MAPPINGS:
        jax.clear_caches()
        gc.collect()
