"""What tells a store's methods apart, and its cells, in words that a reader can use."""

from collections.abc import Mapping
from typing import Any

from irlbench.store.folder import varying_keys

Manifest = Mapping[str, Any]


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
