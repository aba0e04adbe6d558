"""JAX's random keys, and a clock that leaves compilation out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np

from irlbench.core import Estimate
from irlbench.core.computing import computing


def draw_key(rng: np.random.Generator) -> jax.Array:
    return jax.numpy.asarray(rng.integers(2**32, size=2, dtype=np.uint32))


@contextmanager
def compiling_time() -> Iterator[Callable[[], float]]:
    """Yield a function that gives the seconds JAX has spent tracing and compiling in the block."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    def total() -> float:
        seconds, reached = 0.0, 0.0
        for start, end in sorted(spans):  # tracing nests, so spans overlap
            seconds, reached = seconds + max(0.0, end - max(start, reached)), max(reached, end)
        return seconds

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        yield total
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)


def timed(estimate: Callable[[], Estimate]) -> Estimate:
    """Compute an estimate, and note the seconds that it took, compilation apart."""
    with computing(), compiling_time() as compiling:
        started = time.perf_counter()
        result = estimate()
        seconds = time.perf_counter() - started - compiling()
    return replace(result, diagnostics={**result.diagnostics, "sampling_seconds": seconds})
