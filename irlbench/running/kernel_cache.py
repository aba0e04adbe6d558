"""JAX's folder of compiled kernels."""

import glob
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from irlbench.core.folders import cache_folder

UNREADABLE = r"Error reading persistent compilation cache entry for '([^']+)'"


def keep_kernels() -> None:
    """JAX reads the folder's name when it is imported."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("jax")))
    # Few of ours take the second that JAX asks for by default, but there are many.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    warnings.filterwarnings("always", UNREADABLE)
    if not isinstance(warnings.showwarning, _Mending):
        warnings.showwarning = _Mending(warnings.showwarning)


class _Mending:
    """JAX only warns of a damaged entry, and never replaces one. Once deleted, it is written anew."""

    def __init__(self, show: Any):
        self._show = show

    def __call__(self, message: Warning | str, *place: Any, **options: Any) -> None:
        if (damaged := re.match(UNREADABLE, str(message))) is None:
            self._show(message, *place, **options)
            return
        folder = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
        # The warning names the function, but not which of its shapes.
        for entry in folder.glob(f"{glob.escape(damaged[1])}-*"):
            with suppress(OSError):
                entry.unlink()
