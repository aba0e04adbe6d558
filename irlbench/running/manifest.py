"""Enter jobs in a store's `run.json`, unless they contradict the results that it holds."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

from irlbench.core import InputError
from irlbench.core.version import VERSION
from irlbench.running.jobs import Cell, Choice, Job, Simulation, identity
from irlbench.store.folder import FORMAT, YARDSTICKS, Store, settings_of, varying_keys

PACKAGES = ("jax", "numpyro", "arviz", "numpy", "scipy", "hydra-core")
Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    """A command's jobs. In a sweep or an experiment, each cell has a folder of its own.

    The stored rows of the estimators, learners and instances in `recompute` make way for new ones.
    """

    jobs: Sequence[Job]
    swept: Sequence[str] = ()
    is_sweep: bool = False
    experiment: str | None = None
    arguments: Sequence[str] = ()
    recompute: frozenset[str] = frozenset()
    report: Mapping[str, str] = field(default_factory=dict)


def register(store: Store, plan: Plan) -> None:
    """Raises `InputError`, and changes nothing, on a contradiction."""
    with store.locked():
        manifest = store.manifest() if store.exists() else _empty(plan)
        for name, asked in (("is_sweep", plan.is_sweep), ("experiment", plan.experiment)):
            if manifest[name] != asked:
                raise _refusal(store, f"{name} was {manifest[name]}, and is now {asked}")
        swept = manifest["swept"] = list(dict.fromkeys([*manifest["swept"], *plan.swept]))
        # Some settings follow from swept ones, and whether a log is repaired follows the estimator.
        telling = [*swept, *varying_keys([job.cell.flat() for job in plan.jobs]), "data.repair"]
        # Two configs may set one estimator differently.
        studied = [settings_of({"settings": job.estimators[0].flat()}) for job in plan.jobs]
        telling += [key for key in varying_keys(studied) if key.startswith("estimators.")]
        outdated = [
            x for job in plan.jobs for x in _withdraw(manifest["cells"], job, plan, telling)
        ]
        for job in plan.jobs:
            cell = _enter(
                store, manifest["cells"], job.cell, telling, lambda key, _: store.holds_results(key)
            )
            cell["trials"] = max(cell.get("trials", 0), job.trials)
            cell["yardsticks"] = list(YARDSTICKS) if isinstance(job.cell.source, Simulation) else []
            cell["parts"] = sorted({*cell.get("parts", []), *filter(None, [job.part])})
            estimators = cell.setdefault("estimators", {})
            for choice in job.estimators:
                entry = _enter(
                    store,
                    estimators,
                    choice,
                    telling,
                    partial(_has_results, store, identity(job.cell)),
                )
                taken = {other.get("label") for other in estimators.values()} | set(YARDSTICKS)
                suffix = f"-{identity(choice)[:6]}" if choice.name in taken else ""
                entry.setdefault("label", choice.name + suffix)
                entry["trials"] = max(entry.get("trials", 0), job.trials)
                entry["studied"] = entry.get("studied", False) or choice is job.estimators[0]
        command = {"arguments": list(plan.arguments), "versions": _versions()}
        if command not in manifest["commands"]:
            manifest["commands"].append(command)
        if plan.report:
            manifest["report"] = dict(plan.report)
        for cell_key, label in outdated:
            store.discard(cell_key, label)
        store.write_manifest(manifest | {"format": FORMAT})


def _empty(plan: Plan) -> dict[str, Any]:
    kind = {"is_sweep": plan.is_sweep, "experiment": plan.experiment}
    return {"format": FORMAT, **kind, "swept": [], "commands": [], "cells": {}}


def _versions() -> dict[str, str]:
    ours = {"irlbench": VERSION, "python": platform.python_version()}
    return ours | {package: version(package) for package in PACKAGES}


def _has_results(store: Store, cell: str, key: str, entry: Entry) -> bool:
    return store.holds_results(cell, entry["label"])


def _enter(
    store: Store,
    entries: dict[str, Any],
    item: Cell | Choice,
    telling: list[str],
    has_results: Callable[[str, Entry], bool],
) -> Any:
    """Entries may differ only if a key with a column tells their rows apart.

    One that gave nothing but failures makes way, so that a mended plug-in can be run again.
    """
    key, entry = identity(item), {"settings": item.flat(), "inputs": item.inputs()}
    for other in [] if key in entries else _rivals(entries, item, telling):
        if has_results(other, entries[other]):
            edited = _edited(entries[other], entry)
            raise _refusal(store, _changes(entries[other], entry), edited)
        del entries[other]
    return entries.setdefault(key, entry)


def _rivals(entries: Mapping[str, Entry], item: Cell | Choice, telling: list[str]) -> list[str]:
    """The keys of the entries whose rows no column would tell from this item's."""
    new = settings_of({"settings": item.flat()})
    return [
        key
        for key, other in entries.items()
        if all(settings_of(other).get(name) == new.get(name) for name in ("estimator", *telling))
    ]


def _withdraw(
    cells: dict[str, Any], job: Job, plan: Plan, telling: list[str]
) -> list[tuple[str, str | None]]:
    """Take out of the manifest what the job recomputes. Returns each cell, with a label or None for all."""
    withdrawn: list[tuple[str, str | None]] = []
    for choice in job.cell.choices():
        for key in _rivals(cells, job.cell, telling) if choice.name in plan.recompute else []:
            if cells[key]["settings"].get(choice.kind) == choice.name:
                del cells[key]
                withdrawn.append((key, None))
    key = identity(job.cell)
    estimators = cells.get(key, {}).get("estimators", {})
    for choice in job.estimators:
        for other in _rivals(estimators, choice, telling) if choice.name in plan.recompute else []:
            withdrawn.append((key, estimators.pop(other)["label"]))
    return withdrawn


def _edited(old: Entry, new: Entry) -> str | None:
    """The name of the estimator that changed, or of the plug-in that a cell rests on."""
    for kind in ("instance", "demonstrator"):
        was_edited = old["inputs"].get(f"{kind}_file") != new["inputs"].get(f"{kind}_file")
        if was_edited and old["settings"].get(kind) == new["settings"].get(kind):
            return str(new["settings"][kind])
    return new["settings"].get("estimator")


def _changes(old: Entry, new: Entry) -> str:
    before, after = old["settings"], new["settings"]
    changes = [
        f"{key} was {before.get(key)}, and is now {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    changes += [
        f"the content of {key} ({after.get(key)}) has changed"
        for key, content in new["inputs"].items()
        if old["inputs"].get(key, content) != content
    ]
    whose = f"for {after['estimator']}, " if "estimator" in after else ""
    return whose + "; ".join(changes[:4])


def _refusal(store: Store, change: str, edited: str | None = None) -> InputError:
    instead = f", or add recompute={edited} to replace the rows that rest on it" if edited else ""
    return InputError(
        f"{store.folder} holds the results of other settings: {change}. "
        f"They are untouched; choose another folder{instead}"
    )
