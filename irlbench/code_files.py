"""The modules of a user's own that a Python file rests on, found without running it."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from irlbench.core.streams import fingerprint
from irlbench.io.files import file_hash

MOST_HELPERS = 1000


def helper_files(path: Path) -> dict[str, Path]:
    """Find the user's own modules that this file imports, at any depth and in any function."""
    folders = [path.parent, *(Path(entry).resolve() for entry in sys.path)]
    if b"sys.path" in path.read_bytes():  # to which it may add a folder nearby
        folders += [*sorted(filter(Path.is_dir, path.parent.iterdir())), path.parent.parent]
    places, found, pending = list(map(str, folders)), dict[str, Path](), [("", path)]
    for _ in range(MOST_HELPERS):
        if not pending:
            break
        for name in _imports(*pending.pop()):
            for module, file in _located(name, places):
                is_own = is_users(file) or (file.is_relative_to(path.parent) and not is_users(path))
                if module not in found and file != path and is_own and not _is_ours(file):
                    found[module] = file
                    pending.append((module, file))
    return found


def code_hash(path: Path, helpers: Mapping[str, Path]) -> str:
    """Hash a file together with its helpers."""
    return fingerprint([file_hash(x) for x in (path, *(helpers[name] for name in sorted(helpers)))])


def is_users(file: Path) -> bool:
    """Tell whether a module is neither Python's, nor installed, nor irlbench's."""
    installed = any(part.endswith("-packages") for part in file.parts)
    return not (installed or file.is_relative_to(_standard_library()) or _is_ours(file))


@cache
def _standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


def _is_ours(file: Path) -> bool:
    package = Path(__file__).resolve().parent
    return any(file.is_relative_to(package.with_name(x)) for x in ("irlbench", "baselines", "conf"))


def _imports(module: str, path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # which running the file will report
        return
    package = module.split(".") if path.stem == "__init__" else module.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else []
            start = ".".join(filter(None, [*above, node.module]))
            yield from (f"{start}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (str(x.value) for x in node.args[:1] if isinstance(x, ast.Constant))


def _located(name: str, places: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """The module, and each package above it."""
    parts = name.split(".")
    for depth, part in enumerate(parts, 1):
        if not part or (spec := PathFinder.find_spec(part, places)) is None:
            return
        if spec.origin:
            yield ".".join(parts[:depth]), Path(spec.origin).resolve()
        places = list(spec.submodule_search_locations or ())
