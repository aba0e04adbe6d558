"""What tells a store's methods apart, and its cells, in words that a reader can use."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import PurePath
from typing import Any

from irlbench.store.folder import varying_keys

Manifest = Mapping[str, Any]
VERSION_SUFFIX = "_version"
NO_PATH = re.compile(
    r"\+*(data\.(time_format|columns|features|context|categories|order)|[^=]*prior=)"
)
FOLDERS = re.compile(r"(^(?!.*=)|[=,\[]['\"]?)[^,\[\]]*[/\\]")


def all_entries(manifest: Manifest) -> list[Any]:
    """List each cell and each of its estimators, which all have `settings` and `inputs`."""
    return [x for cell in manifest["cells"].values() for x in (cell, *cell["estimators"].values())]


def with_versions(manifest: Manifest) -> Manifest:
    """Give a setting to each file that has had several contents, so that their rows stay apart."""
    manifest = deepcopy(manifest)
    entries = all_entries(manifest)
    contents: dict[tuple[str, str], set[str]] = {}
    for entry in entries:
        for key, content in entry["inputs"].items():
            contents.setdefault((key, entry["settings"][key]), set()).add(content)
    for entry in entries:
        for key, content in entry["inputs"].items():
            if len(contents[key, entry["settings"][key]]) > 1:
                entry["settings"][key + VERSION_SUFFIX] = content[:6]
    return manifest


def path_shortener(manifest: Manifest) -> Callable[[Any], Any]:
    """Make a function that cuts the run's paths, in text at any depth, to what tells them apart."""
    entries = all_entries(manifest)
    paths = {PurePath(str(x["settings"][key])) for x in entries for key in x["inputs"]}
    # A plug-in's own settings may be paths too.
    values = (x for entry in entries for key, x in entry["settings"].items() if "data." not in key)
    paths |= {PurePath(x) for x in values if isinstance(x, str) and PurePath(x).is_absolute()}
    names = {}
    for path in sorted(paths, key=lambda path: -len(str(path))):
        alike = [other for other in paths - {path} if other.name == path.name]
        counts = range(1, len(path.parts) + 1)
        count = next(n for n in counts if all(x.parts[-n:] != path.parts[-n:] for x in alike))
        names[str(path)] = PurePath(*path.parts[-count:]).as_posix()

    def shorten(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {
                key: _bare(shorten(x)) if key == "arguments" else shorten(x)
                for key, x in value.items()
            }
        if isinstance(value, list):
            return list(map(shorten, value))
        for path, name in names.items() if isinstance(value, str) else ():
            value = value.replace(path, name)
        return value

    return shorten


def without_folders(message: str) -> str:
    """Cut each absolute path in an error's message to its last part."""
    return re.sub(r"""(?<=['"\s])(?:[A-Za-z]:\\|/)[^'"\s]*[/\\]""", "", message)


def _bare(words: list[str]) -> list[str]:
    """A command with only the last part of each path."""
    return [
        word if NO_PATH.match(word) else FOLDERS.sub(r"\1", word.rstrip("/\\")) for word in words
    ]


def method_differences(manifest: Manifest) -> dict[tuple[str, str], dict[str, Any]]:
    """By cell and method: its settings that differ among all the store's uses of that estimator."""
    entries = {
        (key, entry["label"]): entry["settings"]
        for key, cell in manifest["cells"].items()
        for entry in cell["estimators"].values()
    }
    uses: dict[str, list[Mapping[str, Any]]] = {}
    for settings in entries.values():
        uses.setdefault(settings["estimator"], []).append(settings)
    differing = {name: varying_keys(own) for name, own in uses.items()}
    return {
        place: {
            key.removeprefix("estimator").lstrip("._"): settings.get(key)
            for key in differing[settings["estimator"]]
        }
        for place, settings in entries.items()
    }


def method_labels(manifest: Manifest) -> dict[tuple[str, str], str]:
    """By cell and method: its estimator's name, with those settings."""
    names = {
        (key, entry["label"]): entry["settings"]["estimator"]
        for key, cell in manifest["cells"].items()
        for entry in cell["estimators"].values()
    }
    differences = method_differences(manifest)
    return {place: with_settings(name, differences[place]) for place, name in names.items()}


def with_settings(name: str, settings: Mapping[str, Any]) -> str:
    """Such as `bayes draws=500`."""
    return " ".join([name, *(f"{key}={as_written(x)}" for key, x in settings.items())]).strip()


def as_written(value: Any) -> str:
    """A setting's value, as on the command line."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def relabelled(manifest: Manifest) -> Manifest:
    """A copy in which each method goes by its label."""
    labels, cells = method_labels(manifest), {}
    for key, cell in manifest["cells"].items():
        estimators = {
            identity: entry | {"label": labels[key, entry["label"]]}
            for identity, entry in cell["estimators"].items()
        }
        cells[key] = cell | {"estimators": estimators}
    return {**manifest, "cells": cells}


def telling_keys(manifest: Manifest, first: tuple[str, ...] = ()) -> list[str]:
    """Enough keys to tell all cells apart, beyond the `first`. One that follows from others is left out."""
    cells = [cell["settings"] for cell in manifest["cells"].values()]

    def kinds(keys: list[str]) -> int:
        return len({tuple(str(cell.get(key)) for key in keys) for cell in cells})

    keys = list(first)
    every = [key for cell in cells for key in cell]
    for key in dict.fromkeys([*manifest["swept"], *varying_keys(cells), *every]):
        if kinds([*keys, key]) > kinds(keys):
            keys.append(key)
    return keys[len(first) :]
