"""Where irlbench keeps what it can always compute again."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """Under `IRLBENCH_CACHE`, or the user's cache."""
    if not os.environ.get("IRLBENCH_CACHE"):
        ensure_user_cache()
    return Path(os.environ.get("IRLBENCH_CACHE") or user_cache_path("irlbench")) / name


@cache
def ensure_user_cache() -> None:
    """With a read-only home, a temporary folder stands in. ArviZ cannot be imported without one."""
    try:
        for program in ("irlbench", "arviz"):
            tempfile.TemporaryFile(dir=user_cache_path(program, ensure_exists=True)).close()
    except OSError:
        folder = tempfile.mkdtemp(prefix="irlbench-cache-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["XDG_CACHE_HOME"] = folder
        os.environ.setdefault("MPLCONFIGDIR", folder)
