"""Where irlbench keeps what it can always compute again."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """Give a folder that only its owner can open, under `IRLBENCH_CACHE` or the user's cache."""
    if not os.environ.get("IRLBENCH_CACHE"):
        ensure_user_cache()
    folder = Path(os.environ.get("IRLBENCH_CACHE") or user_cache_path("irlbench")) / name
    # Kernels and factors may hold a user's data. Where nothing can be written, nothing is kept.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder


def source_hash(files: Iterable[Path]) -> str:
    """Hash the code that a cached result rests on."""
    return hashlib.sha256(b"".join(sorted(path.read_bytes() for path in files))).hexdigest()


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
