"""Estimators and learners from a user's own Python file."""

import dataclasses
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from irlbench.core import InputError
from irlbench.core.checks import check_choice
from irlbench.core.streams import fingerprint
from irlbench.io.files import file_hash

ENTRY_POINTS = {"estimator": "estimate", "demonstrator": "run"}


class Plugin(NamedTuple):
    """`make` takes the settings. `code` hashes the file, and the files beside it that it imports."""

    make: Callable[..., Any]
    defaults: dict[str, Any]
    code: str


def is_plugin(name: object) -> bool:
    return str(name).lower().endswith(".py")


def load_plugin(kind: str, path: Path) -> Plugin:
    """The file's one class with the entry point as a method, or else its function of that name."""
    check_choice("kind of plug-in", kind, ENTRY_POINTS)
    module, code = load_module(path)
    entry = ENTRY_POINTS[kind]
    classes = _classes(module, entry)
    if len(classes) == 1:
        return Plugin(classes[0], _defaults(classes[0]), code)
    if classes or not inspect.isfunction(getattr(module, entry, None)):
        names = ", ".join(cls.__name__ for cls in classes) or "none"
        raise InputError(f"{path} must define one class or function with `{entry}`; it has {names}")
    members = {
        entry: staticmethod(getattr(module, entry)),
        "sees": getattr(module, "sees", "behaviour"),
    }
    return Plugin(type(path.stem, (), members), {}, code)


def kind_of(path: Path) -> str:
    module, _ = load_module(path)
    return (
        "estimator"
        if _classes(module, "estimate") or hasattr(module, "estimate")
        else "demonstrator"
    )


def make_plugin(kind: str, path: Path, settings: Mapping[str, Any]) -> Any:
    try:
        made = load_plugin(kind, path).make(**settings)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} could not be set up: {_describe(path, error)}") from error
    if kind == "estimator":
        check_choice(
            f"`sees` in {path},", getattr(made, "sees", "behaviour"), ["behaviour", "oracle"]
        )
    return made


def load_module(path: Path) -> tuple[ModuleType, str]:
    module, helpers = _execute(path.resolve(), file_hash(path))
    return module, fingerprint([file_hash(file) for file in (path, *helpers)])


@lru_cache(maxsize=32)
def _execute(path: Path, content: str) -> tuple[ModuleType, list[Path]]:
    """From the source, since cached bytecode can miss an edit made within a second."""
    module = ModuleType(f"irlbench_plugin_{content[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    sys.path.append(str(path.parent))
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed to import: {_describe(path, error)}") from error
    finally:
        sys.path.remove(str(path.parent))
    return module, sorted(_helpers(module, path.parent, set()) - {path})


def _helpers(module: ModuleType, folder: Path, seen: set[Path]) -> set[Path]:
    """The files in the plug-in's folder that its names come from, and theirs in turn."""
    for value in list(vars(module).values()):
        source = inspect.getmodule(value)
        file = Path(getattr(source, "__file__", None) or "")
        if source is not None and file.parent == folder and file not in seen:
            seen.add(file)
            _helpers(source, folder, seen)
    return seen


def _classes(module: ModuleType, entry: str) -> list[type]:
    own = [
        x for x in vars(module).values() if inspect.isclass(x) and x.__module__ == module.__name__
    ]
    found = [cls for cls in own if callable(getattr(cls, entry, None))]
    return [cls for cls in found if not any(cls in other.__mro__[1:] for other in found)]


def _defaults(cls: type) -> dict[str, Any]:
    """Settings that are not plain values stay as the class has them."""
    if dataclasses.is_dataclass(cls):
        defaults = {field.name: field.default for field in dataclasses.fields(cls) if field.init}
    else:
        defaults = {name: x.default for name, x in inspect.signature(cls).parameters.items()}
    return {
        k: v for k, v in defaults.items() if v is None or isinstance(v, bool | int | float | str)
    }


def _describe(path: Path, error: BaseException) -> str:
    lines = [
        x.lineno
        for x in traceback.extract_tb(error.__traceback__)
        if Path(x.filename) == path.resolve()
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
