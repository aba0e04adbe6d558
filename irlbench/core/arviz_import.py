"""ArviZ, which takes seconds to import, and so only where its objects are asked for."""

import warnings
from types import ModuleType

from irlbench.core.folders import ensure_user_cache


def import_arviz() -> ModuleType:
    """Quietly, and also where the user's cache cannot be written."""
    ensure_user_cache()
    with warnings.catch_warnings():
        # Version 0.23 announces 1.0 on every import.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    return arviz
