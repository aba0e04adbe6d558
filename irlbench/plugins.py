"""Estimators, learners, instances and models from a user's own Python file."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from irlbench.core import InputError, Learner
from irlbench.core.checks import check_choice
from irlbench.own_modules import describe, load_module

ENTRY_POINTS = {"estimator": "estimate", "demonstrator": "run", "instance": "draw"}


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
    own = load_module(path)
    module, code = own.module, own.code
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
    found = getattr(load_module(Path(model).expanduser()).module, "model", None)
    if not callable(found):
        raise InputError(f"{model} must define a function `model(demonstration)`")
    return found


def kind_of(path: Path) -> str:
    """Whether the file holds an estimator, a demonstrator or an instance."""
    module = load_module(path).module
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
