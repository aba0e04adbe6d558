"""Estimators, learners, instances and models from a user's own Python file."""

import dataclasses
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from importlib import invalidate_caches
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from irlbench.code_files import code_hash, helper_files
from irlbench.core import InputError, Learner
from irlbench.core.checks import check_choice
from irlbench.core.streams import fingerprint
from irlbench.io.files import require_file

ENTRY_POINTS = {"estimator": "estimate", "demonstrator": "run", "instance": "draw"}
# Each file's module, its helpers, and the hash of them all when it was run.
_loaded: dict[Path, tuple[ModuleType, dict[str, Path], str]] = {}


class Plugin(NamedTuple):
    """`make` takes the settings. `code` hashes the file, and the user's own modules that it imports.

    A learner that `is_loop` has `run`, and is no `Learner` itself.
    """

    make: Callable[..., Any]
    defaults: dict[str, Any]
    code: str
    is_loop: bool


def is_plugin(name: object) -> bool:
    """Whether a choice's name is the path of a Python file."""
    return str(name).lower().endswith(".py")


def load_plugin(kind: str, path: Path) -> Plugin:
    """The file's one class with the entry point as a method, or else its function of that name.

    A subclass of `Learner` serves as a demonstrator too.
    """
    check_choice("kind of plug-in", kind, ENTRY_POINTS)
    module, code = load_module(path)
    entry = ENTRY_POINTS[kind]
    classes = _classes(module, entry)
    if len(classes) == 1:
        cls, whole = classes[0], issubclass(classes[0], Learner)
        if hasattr(module, "sees") and not hasattr(cls, "sees"):
            cls.sees = module.sees
        if hasattr(module, "log_likelihood") and not hasattr(cls, "log_likelihood"):
            cls.log_likelihood = staticmethod(module.log_likelihood)
        if whole and "name" not in vars(cls):
            cls.name = path.stem
        return Plugin(cls, _defaults(cls), code, kind == "demonstrator" and not whole)
    if classes or not inspect.isfunction(getattr(module, entry, None)):
        names = ", ".join(cls.__name__ for cls in classes) or "none"
        raise InputError(f"{path} must define one class or function with `{entry}`; it has {names}")
    functions = {
        name: staticmethod(vars(module)[name])
        for name in (entry, "log_likelihood")
        if name in vars(module)
    }
    members = {**functions, "sees": getattr(module, "sees", "behaviour")}
    return Plugin(type(path.stem, (), members), {}, code, kind == "demonstrator")


def load_model(model: Callable[..., object] | str | PathLike[str]) -> Callable[..., object]:
    """The function itself, or the one called `model` in this file."""
    if callable(model):
        return model
    if not is_plugin(model):
        raise InputError(f"a model must be a function, or the path of a Python file; got {model!r}")
    found = getattr(load_module(Path(model).expanduser())[0], "model", None)
    if not callable(found):
        raise InputError(f"{model} must define a function `model(demonstration)`")
    return found


def kind_of(path: Path) -> str:
    """Whether the file holds an estimator, a demonstrator or an instance."""
    module, _ = load_module(path)
    for kind, entry in ENTRY_POINTS.items():
        if _classes(module, entry) or hasattr(module, entry):
            return kind
    entries = " or ".join(f"`{entry}`" for entry in ENTRY_POINTS.values())
    raise InputError(f"{path} must define one class or function with {entries}; it has none")


def make_plugin(kind: str, path: Path, settings: Mapping[str, Any]) -> Any:
    """The plug-in's object, with these settings."""
    try:
        made = load_plugin(kind, path).make(**settings)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} could not be set up: {describe(path, error)}") from error
    if kind == "estimator":
        check_choice(
            f"`sees` in {path},", getattr(made, "sees", "behaviour"), ["behaviour", "oracle"]
        )
    return made


def load_module(path: Path) -> tuple[ModuleType, str]:
    """The file's module, run again only if it has changed, and the hash of its code."""
    path = require_file(path).resolve()
    if path in _loaded:
        module, helpers, code = _loaded[path]
        if all(map(Path.is_file, helpers.values())) and code_hash(path, helpers) == code:
            return module, code
        # A helper that a function imported would otherwise stay as it was.
        packages = {name.partition(".")[0] for name in helpers}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
    invalidate_caches()
    module, imported = _execute(path)
    helpers = helper_files(path) | imported
    _loaded[path] = module, helpers, code_hash(path, helpers)
    return module, _loaded[path][2]


def _execute(path: Path) -> tuple[ModuleType, dict[str, Path]]:
    """The module, and the files beside it that it imported."""
    module = ModuleType(f"irlbench_plugin_{fingerprint(str(path))[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    earlier, writes_none = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    # Cached bytecode can miss an edit made within a second.
    sys.dont_write_bytecode = True
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed to import: {describe(path, error)}") from error
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = writes_none
        # Another plug-in may have helpers of the same names.
        beside = [name for name in set(sys.modules) - earlier if _is_beside(name, path)]
        files = {name: sys.modules.pop(name).__file__ for name in beside}
    return module, {name: Path(file) for name, file in files.items() if file}


def _is_beside(name: str, path: Path) -> bool:
    module, top = sys.modules[name], name.partition(".")[0]
    place = Path(
        getattr(module, "__file__", None) or next(iter(vars(module).get("__path__", [])), "")
    )
    return top != "irlbench" and (
        place.is_relative_to(path.parent / top) or place == path.parent / f"{top}.py"
    )


def _classes(module: ModuleType, entry: str) -> list[Any]:
    own = [
        x for x in vars(module).values() if inspect.isclass(x) and x.__module__ == module.__name__
    ]
    found = [
        cls
        for cls in own
        if callable(getattr(cls, entry, None)) or (entry == "run" and issubclass(cls, Learner))
    ]
    return [cls for cls in found if not any(cls in other.__mro__[1:] for other in found)]


def _defaults(cls: type) -> dict[str, Any]:
    """Settings that are not plain values stay as the class has them."""
    if dataclasses.is_dataclass(cls):
        defaults = {field.name: field.default for field in dataclasses.fields(cls) if field.init}
    else:
        defaults = {name: x.default for name, x in inspect.signature(cls).parameters.items()}
    return {key: value for key, value in defaults.items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def describe(path: Path, error: BaseException) -> str:
    """The error, with the line of this file that it came from."""
    lines = [
        x.lineno
        for x in traceback.extract_tb(error.__traceback__)
        if Path(x.filename) == path.resolve()
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
