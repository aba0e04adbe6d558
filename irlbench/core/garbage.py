"""The garbage collector, in a process that is irlbench's own."""

import gc

# The libraries' imports make a million objects that never die. At the usual threshold, to trace them
# again and again takes a tenth of a short run.
NEW_OBJECTS = 50_000


def collect_seldom() -> None:
    """Wait for many new objects between collections."""
    gc.set_threshold(NEW_OBJECTS)
