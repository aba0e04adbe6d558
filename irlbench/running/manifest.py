"""Enter jobs in a store's `run.json`, unless they contradict the results that it holds."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from irlbench.core import InputError
from irlbench.core.version import VERSION
from irlbench.running.jobs import OPTIONAL_KEYS, Cell, Choice, Data, Job, Simulation, identity
from irlbench.running.readings import read_differently, reading_entry
from irlbench.store.folder import FORMAT, YARDSTICKS, Store, settings_of, varying_keys
from irlbench.store.guards import masked, shut_out

PACKAGES = ("jax", "numpyro", "arviz", "numpy", "scipy", "hydra-core")
Entry = Mapping[str, Any]
# It marks the cell of a recorded log whose rows infer what was not stated, the prior's scale too.
INFERS = "infers_unstated"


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

    def data_files(self) -> set[Path]:
        """The files whose content its jobs copy."""
        return {path for job in self.jobs for path in job.cell.data_files()}


class Replaced(NamedTuple):
    """Stored rows that make way. If `is_whole`, the demonstrations themselves are made again."""

    old_cell: str
    new_cell: str
    labels: list[str]
    is_whole: bool


def register(store: Store, plan: Plan) -> None:
    """Raises `InputError`, and changes nothing, on a contradiction. It replaces no stored row."""
    store.refuse_foreign_files(plan.data_files())
    with store.locked():
        manifest, _ = entered(store, replace(plan, recompute=frozenset()))
        with masked(protect(store, plan)), store.as_private():
            store.claim([])
            store.write_manifest(manifest)


def protect(store: Store, plan: Plan) -> int:
    """Make the stored files no more readable than the plan's inputs, and give the umask for that."""
    mask = shut_out(plan.data_files(), store.folder)
    store.restrict(mask)
    return mask


def entered(store: Store, plan: Plan) -> tuple[dict[str, Any], list[Replaced]]:
    """Give the manifest with the plan's jobs in it, and the rows that `recompute` would replace."""
    manifest = store.manifest() if store.exists() else _empty(plan)
    for name, asked in (("is_sweep", plan.is_sweep), ("experiment", plan.experiment)):
        if manifest[name] != asked:
            raise _refusal(store, f"{name} was {manifest[name]}, and is now {asked}")
    swept = manifest["swept"] = list(dict.fromkeys([*manifest["swept"], *plan.swept]))
    cells, replaced = manifest["cells"], dict[str, Replaced]()
    # Some settings follow from swept ones, and whether a log is repaired follows the estimator.
    telling = [*swept, *varying_keys([job.cell.flat() for job in plan.jobs]), "data.repair"]
    telling += varying_keys([cell["settings"] for cell in cells.values()])
    # Two configs may set one estimator differently, and two plug-ins may have one name.
    studied = [{"settings": job.estimators[0].flat()} for job in plan.jobs]
    for entries in (studied, *(cell["estimators"].values() for cell in cells.values())):
        for name in {entry["settings"]["estimator"] for entry in entries}:
            own = [settings_of(x) for x in entries if x["settings"]["estimator"] == name]
            telling += [key for key in varying_keys(own) if not key.startswith("estimator.")]
    for job in plan.jobs:
        _make_way(cells, job, plan, telling, replaced)
    if any(job.cell.is_recorded for job in plan.jobs):
        _refuse_assumed_defaults(store, cells)
    for job in plan.jobs:
        key = identity(job.cell)
        is_renewed = any(each.new_cell == key and each.is_whole for each in replaced.values())
        cell = _enter(store, cells, job.cell, telling, lambda key, _: store.holds_results(key))
        if isinstance(job.cell.source, Data):
            if not is_renewed and (change := read_differently(store, job, cell)):
                raise _refusal(store, change, job.cell.demonstrator.name)
            cell["reading"] = reading_entry(job)
        if job.cell.is_recorded:
            cell[INFERS] = True
        _enter_job(store, cell, job, telling)
    command = {"arguments": list(plan.arguments), "versions": _versions()}
    if command not in manifest["commands"]:
        manifest["commands"].append(command)
    if plan.report:
        manifest["report"] = dict(plan.report)
    return manifest | {"format": FORMAT}, list(replaced.values())


def _refuse_assumed_defaults(store: Store, cells: Mapping[str, Entry]) -> None:
    """Rows that took the defaults for facts never stand beside rows that infer them."""
    for key, cell in cells.items():
        is_recorded = Cell.from_flat(cell["settings"]).is_recorded
        if is_recorded and INFERS not in cell and store.holds_results(key):
            change = "an earlier irlbench assumed what was not stated, and this one infers it"
            raise _refusal(store, change, cell["settings"]["demonstrator"])


def _enter_job(store: Store, cell: dict[str, Any], job: Job, telling: list[str]) -> None:
    cell["trials"] = max(cell.get("trials", 0), job.trials)
    cell["yardsticks"] = list(YARDSTICKS) if isinstance(job.cell.source, Simulation) else []
    cell["parts"] = sorted({*cell.get("parts", []), *filter(None, [job.part])})
    estimators = cell.setdefault("estimators", {})
    for choice in job.estimators:
        has_results = partial(_has_results, store, identity(job.cell))
        entry = _enter(store, estimators, choice, telling, has_results)
        taken = {other.get("label") for other in estimators.values()} | set(YARDSTICKS)
        suffix = f"-{identity(choice)[:6]}" if choice.name in taken else ""
        entry.setdefault("label", choice.name + suffix)
        entry["trials"] = max(entry.get("trials", 0), job.trials)
        entry["studied"] = entry.get("studied", False) or choice is job.estimators[0]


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
    key, entry = identity(item), _entry(item)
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


def _make_way(
    cells: dict[str, Any], job: Job, plan: Plan, telling: list[str], replaced: dict[str, Replaced]
) -> None:
    """Hand the entries of what the job recomputes to their successors, with their labels and trials."""
    key = identity(job.cell)
    for choice in (x for x in job.cell.choices() if x.name in plan.recompute):
        for old in _rivals(cells, job.cell, telling):
            is_new = all(each.new_cell != old for each in replaced.values())
            is_named = cells[old]["settings"].get(choice.kind) == choice.name
            before, after = _rest(cells[old], choice), _rest(_entry(job.cell), choice)
            if INFERS not in cells[old] and job.cell.noise_sd is None:
                before["noise_sd"] = None  # It was stored with the default that stood in for it.
            if is_new and is_named and before == after:
                cell = cells[key] = cells.pop(old) | _entry(job.cell)
                labels = [*cell["yardsticks"], *(x["label"] for x in cell["estimators"].values())]
                replaced[old] = Replaced(old, key, labels, True)
                # A log has as many trials as it now has groups.
                for entry in (
                    (cell, *cell["estimators"].values()) if "data.log" in cell["settings"] else ()
                ):
                    entry["trials"] = job.trials
    estimators = cells.get(key, {}).get("estimators", {})
    for choice in (x for x in job.estimators if x.name in plan.recompute):
        for old in _rivals(estimators, choice, telling):
            entry = estimators[identity(choice)] = estimators.pop(old) | _entry(choice)
            own = next((x for x in replaced.values() if x.new_cell == key), None)
            own = own or replaced.setdefault(key, Replaced(key, key, [], False))
            own.labels.extend({entry["label"]} - set(own.labels))


def _rest(entry: Entry, choice: Choice) -> dict[str, Any]:
    """All that a cell rests on besides this choice. `recompute` lets nothing else change."""
    settings = {**entry["settings"], **entry["inputs"]}
    return {
        key: value
        for key, value in settings.items()
        if not key.startswith(choice.kind) and value != OPTIONAL_KEYS.get(key, ...)
    }


def _entry(item: Cell | Choice) -> dict[str, Any]:
    entry = {"settings": item.flat(), "inputs": item.inputs()}
    return entry | {INFERS: True} if isinstance(item, Cell) and item.is_recorded else entry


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
