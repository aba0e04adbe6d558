"""A channel on which a long computation says how far it has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

SECONDS_BETWEEN_LINES = 30.0
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def report(message: str) -> None:
    """Tell the listener, if there is one."""
    if (listen := listener.get()) is not None:
        listen(message)


@contextmanager
def shown_if_slow() -> Iterator[None]:
    """Unless there is a listener, print a report now and then to the standard error."""
    last = time.monotonic()

    def show(message: str) -> None:
        nonlocal last
        if time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"irlbench: {message}", file=sys.stderr, flush=True)

    token = listener.set(listener.get() or show)
    try:
        yield
    finally:
        listener.reset(token)
