"""What one run of a linear-bandit learner gives away about its reward parameter."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from irlbench.core.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from irlbench.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The interface is imported at its first use, so that the command line can answer at once."""
        public = import_module("irlbench.public")
        globals().update(
            {key: getattr(public, key) for key in public.__all__}, __all__=public.__all__
        )
        if name not in globals():
            raise AttributeError(f"module 'irlbench' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})


# In a checkout, `conf` and `baselines` lie beside this package; a wheel has them inside it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))  # noqa: F405
