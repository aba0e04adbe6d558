"""Loops that Numba compiles once, for data of any shape, and keeps on disk."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from irlbench.core.folders import cache_folder

# Sums may be reordered, and infinities still count.
ARITHMETIC = {"reassoc", "contract", "nsz"}
SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def native(function: Callable[..., Any]) -> Any:
    """Compiled at its first call. `py_func` is the function as written."""
    compiled = numba.njit(function, fastmath=ARITHMETIC, error_model="numpy", no_cfunc_wrapper=True)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder("numba"))
    # Where nothing can be written, each process compiles.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    numba.config.CACHE_DIR = usual
    return compiled


class _Cache(FunctionCache):
    """Numba's own overlooks changes to the files of callees, and fails on a damaged entry or a full disk."""

    def _index_key(self, sig: object, codegen: object) -> object:
        return super()._index_key(sig, codegen), hashlib.sha256(SOURCES).hexdigest()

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
