"""One thread for the linear algebra, which is faster on matrices this small and gives the same bits."""

import sys
from functools import lru_cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    """Give a context in which BLAS and OpenMP start no threads."""
    import_module("scipy.linalg")  # it has a BLAS of its own, which is found only once loaded
    return _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """To look for them takes longer than many an estimate, so it is done again only after an import."""
    return ThreadpoolController()
