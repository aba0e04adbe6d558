"""Where irlbench keeps what it can always compute again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """Under `IRLBENCH_CACHE`, or the user's cache."""
    return Path(os.environ.get("IRLBENCH_CACHE") or user_cache_path("irlbench")) / name
