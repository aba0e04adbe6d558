"""Loops that Numba compiles once, for data of any shape, and keeps on disk."""

import ctypes
import inspect
import pickle
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.caching import FunctionCache

from irlbench.core.arrays import Floats
from irlbench.core.folders import cache_folder, source_hash
from irlbench.core.streams import fingerprint

# Sums may be reordered, and infinities still count.
ARITHMETIC = {"reassoc", "contract", "nsz"}
# Without the runtime, no array can be made, and none is reference-counted: that halves the time.
OPTIONS = {"fastmath": ARITHMETIC, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def inner(function: Callable[..., Any]) -> Any:
    """For compiled callers alone, which spares compiling a way in from Python."""
    return numba.njit(function, no_cpython_wrapper=True, **OPTIONS)


def native(function: Callable[..., Any]) -> Any:
    """Compiled at its first call from Python, and kept with all that it calls."""
    compiled = numba.njit(function, **OPTIONS)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_own_folder(function))
    # Where nothing can be written, each process compiles.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    numba.config.CACHE_DIR = usual
    return compiled


def _own_folder(function: Callable[..., Any]) -> Path:
    """Numba reuses its files' names for other code and other processors, so each gets a folder."""
    sources = [*Path(__file__).parent.glob("*.py"), Path(inspect.getfile(function))]
    processor = numba.config.CPU_NAME or llvm.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten()
    key = [source_hash(sources), numba.__version__, np.__version__, processor, features]
    return cache_folder("numba") / fingerprint(key)[:16]


@numba.njit(no_cpython_wrapper=True, **OPTIONS | {"_nrt": True})
def multiply(left: Floats, right: Floats, product: Floats) -> None:
    """By BLAS, whose wrapper needs the runtime."""
    np.dot(left, right, product)


@contextmanager
def calling_back(answer: Callable[[int], None]) -> Iterator[Callable[[int], int]]:
    """`answer`, as compiled code can call it. That returns 1 after an error, which is raised here later."""
    errors: list[BaseException] = []

    # A plain function would meet a Ctrl-C before its `try`, and ctypes would swallow that.
    def serve() -> Generator[int, int, None]:
        try:
            while True:
                answer((yield 0))
        except (Exception, KeyboardInterrupt) as error:
            errors.append(error)
            yield 1

    server = serve()
    next(server)
    yield CALLBACK(server.send)
    if errors:
        raise errors[0]


class _Cache(FunctionCache):
    """Numba's own fails on a damaged entry or a full disk."""

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
