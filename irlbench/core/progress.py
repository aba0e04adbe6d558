"""A channel on which a long computation says how far it has come."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def report(message: str) -> None:
    """Tell the listener, if there is one."""
    if (listen := listener.get()) is not None:
        listen(message)
