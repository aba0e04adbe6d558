"""Run a user's Python file, with its helpers apart from any other file's of the same names."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from irlbench.code_files import code_hash, helper_files, is_users
from irlbench.core import InputError
from irlbench.core.streams import fingerprint
from irlbench.io.files import require_file


@dataclass
class OwnModule:
    """A file's module, its helpers' files, the hash of them all, and the helpers imported so far."""

    path: Path
    module: ModuleType
    helpers: dict[str, Path]
    code: str = ""
    imported: dict[str, ModuleType] = field(default_factory=dict)

    @contextmanager
    def importing(self) -> Iterator[dict[str, Path]]:
        """Within this, its helpers are its own. Yields the user's other modules that get imported."""
        packages = {name.partition(".")[0] for name in self.helpers}
        hidden = {
            x: sys.modules.pop(x) for x in list(sys.modules) if x.partition(".")[0] in packages
        }
        earlier, writes_none, strays = set(sys.modules), sys.dont_write_bytecode, dict[str, Path]()
        sys.modules.update(self.imported)
        sys.path.insert(0, str(self.path.parent))
        # Cached bytecode can miss an edit made within a second.
        sys.dont_write_bytecode = True
        try:
            yield strays
        finally:
            sys.path.remove(str(self.path.parent))
            sys.dont_write_bytecode = writes_none
            for name in set(sys.modules) - earlier:
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
                file = Path(file).resolve() if isinstance(file, str) else None
                if name.partition(".")[0] in packages:
                    self.imported[name] = sys.modules.pop(name)
                if (
                    file
                    and file != self.helpers.get(name)
                    and is_users(file)
                    and not _is_loaded(name)
                ):
                    strays[name] = file
            sys.modules.update(hidden)


_loaded: dict[Path, OwnModule] = {}


def load_module(path: Path) -> OwnModule:
    """Run a file, unless it was run before and nothing in it has changed."""
    path = require_file(path).resolve()
    own = _loaded.get(path)
    if (
        own
        and all(map(Path.is_file, own.helpers.values()))
        and code_hash(path, own.helpers) == own.code
    ):
        return own
    invalidate_caches()
    own = OwnModule(
        path, ModuleType(f"irlbench_plugin_{fingerprint(str(path))[:12]}"), helper_files(path)
    )
    own.module.__file__, sys.modules[own.module.__name__] = str(path), own.module
    try:
        with own.importing() as strays:
            exec(compile(path.read_bytes(), str(path), "exec"), own.module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed to import: {describe(path, error)}") from error
    for name, file in strays.items():
        if file.is_relative_to(path.parent):
            own.helpers[name] = file
            own.imported[name] = own.imported.get(name) or sys.modules.pop(name)
    own.code, _loaded[path] = code_hash(path, own.helpers), own
    return own


@contextmanager
def running(paths: list[Path]) -> Iterator[None]:
    """Let these files' functions import their helpers, and refuse any other module of the user's."""
    modules = list(map(load_module, paths))
    with ExitStack() as stack:
        found = [stack.enter_context(own.importing()) for own in modules]
        yield
    for name, file in (each for strays in found for each in strays.items()):
        if all(file != own.helpers.get(name) for own in modules):
            sys.modules.pop(name, None)
            raise InputError(
                f"{paths[-1]} imports {file} in a way that irlbench cannot follow, so an edit would "
                "go unseen. Put that file beside it, and import it by name"
            )


def _is_loaded(name: str) -> bool:
    return name.startswith("irlbench_plugin_")


def describe(path: Path, error: BaseException) -> str:
    """The error, with the line of this file that it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [x.lineno for x in frames if Path(x.filename) == path.resolve()]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
