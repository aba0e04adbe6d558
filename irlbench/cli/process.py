"""The command as a process: its console, its Ctrl-C and its exit."""

import gc
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from types import FrameType
from typing import NoReturn

from irlbench.cli.main import INTERRUPTED, main
from irlbench.core.garbage import collect_seldom


def run_process() -> NoReturn:
    """A first Ctrl-C ends the run in order, and a second ends it at once."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # a console may have no θ
            stream.reconfigure(errors="replace")
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt)
    collect_seldom()
    try:
        status = main()
    finally:
        # An import that is interrupted may raise something else in its place.
        if signal.signal(signal.SIGINT, signal.SIG_IGN) is _leave:
            _leave()
    gc.freeze()  # or the exit would first trace every library's objects
    sys.exit(status)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    signal.signal(signal.SIGINT, _leave)
    raise KeyboardInterrupt


def _leave(*_: object) -> NoReturn:
    """Without Python's own shutdown, which crashes while XLA is still compiling."""
    for worker in multiprocessing.active_children():
        worker.terminate()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, RuntimeError):
            stream.flush()
    os._exit(INTERRUPTED)
