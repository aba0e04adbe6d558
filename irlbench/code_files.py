"""The files that a user's Python file rests on, found without running it."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from irlbench.core.streams import fingerprint
from irlbench.io.files import file_hash

MOST_HELPERS = 1000
OURS = ("irlbench", "baselines")


def helper_files(path: Path) -> dict[str, Path]:
    """Find the user's own modules that this file imports, at any depth and in any function."""
    installed = [Path(sysconfig.get_path(x)).resolve() for x in ("stdlib", "purelib", "platlib")]
    places = [
        str(place)
        for place in (path.parent, *(Path(entry).resolve() for entry in sys.path))
        if place == path.parent
        or not (any(map(place.is_relative_to, installed)) or place.name.endswith("-packages"))
    ]
    found, pending = dict[str, Path](), [("", path)]
    for _ in range(MOST_HELPERS):
        if not pending:
            break
        for name in _imports(*pending.pop()):
            for module, file in _located(name, places):
                if module not in found and file != path:
                    found[module] = file
                    pending.append((module, file))
    return found


def code_hash(path: Path, helpers: dict[str, Path]) -> str:
    """Hash a file together with its helpers."""
    return fingerprint([file_hash(x) for x in (path, *(helpers[name] for name in sorted(helpers)))])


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
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(
            ("import_module", "__import__")
        ):
            yield from (str(x.value) for x in node.args[:1] if isinstance(x, ast.Constant))


def _located(name: str, places: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """The module, and each package above it."""
    parts = name.split(".")
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, places) if part and parts[0] not in OURS else None
        if spec is None:
            return
        if spec.origin:
            yield ".".join(parts[:depth]), Path(spec.origin)
        places = list(spec.submodule_search_locations or ())
