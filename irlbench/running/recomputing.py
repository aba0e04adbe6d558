"""Replace stored rows. The new ones are made in a store of their own, and swapped in only when whole."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from irlbench.core import InputError
from irlbench.core.streams import fingerprint
from irlbench.core.version import VERSION
from irlbench.running.jobs import Choice, identity
from irlbench.running.manifest import Plan, Replaced, entered, protect
from irlbench.running.tasks import Task, missing_tasks
from irlbench.store.folder import Store

NO_ROW = {"row": {"status": "failed", "detail": "it has no result"}}
WORTH = {"ok": 2, "failed": 0}


def recompute(store: Store, plan: Plan, perform: Callable[[Sequence[Task]], None]) -> str | None:
    """Compute every stored trial of what the plan recomputes. Say why, if the old rows had to stay."""
    store.refuse_foreign_files(plan.data_files())
    with store.locked():
        manifest, replaced = entered(store, plan)
    if not replaced:
        return None
    name = fingerprint([VERSION, manifest["cells"]])
    staging = store.beside(name[:12])
    protect(store, plan)
    with store.as_private():
        staging.write_manifest(manifest)
    perform([task for each in replaced for task in _tasks(store, staging, plan, each)])
    with store.locked(), store.as_private():
        if staging.log_path.exists():
            store.log(staging.log_path.read_text(encoding="utf-8"))
        lost = [loss for each in replaced for loss in _losses(store, staging, each)]
        if not lost:
            manifest, _ = entered(store, plan)
            for each in replaced:
                for label in each.labels:
                    store.discard(each.old_cell, label)
            store.write_manifest(manifest)
            store.adopt(staging)
    shutil.rmtree(staging.folder)
    if lost:
        return (
            f"{len(lost)} of the new rows are worse than the stored ones, which were all kept. "
            f"{lost[0]}; "
            f"any tracebacks are in {store.log_path}. To see the new rows, choose another folder"
        )
    return None


def _tasks(store: Store, staging: Store, plan: Plan, replaced: Replaced) -> Iterator[Task]:
    jobs = [job for job in plan.jobs if identity(job.cell) == replaced.new_cell]
    named = {identity(choice): choice for job in jobs for choice in job.estimators}
    wanted = set(replaced.labels)
    kept = store.kept_trials(replaced.old_cell)
    own = []
    for key, entry in staging.manifest()["cells"][replaced.new_cell]["estimators"].items():
        if entry["label"] in wanted:
            choice = named.get(key) or _stored_choice(entry)
            keep = max(kept, jobs[0].keep)
            own.append(replace(jobs[0], estimators=(choice,), trials=entry["trials"], keep=keep))
    for task in missing_tasks(staging, own):
        if methods := {label: x for label, x in task.methods.items() if label in wanted}:
            yield replace(task, methods=methods)


def _stored_choice(entry: dict[str, Any]) -> Choice:
    choice = Choice.from_flat("estimator", entry["settings"])
    if files := choice.code_files():
        raise InputError(
            f"the folder has rows of {choice.name} that recompute would lose. "
            f"Name {', '.join(files.values())} in this command too, so "
            "that they are computed again"
        )
    return choice


def _losses(store: Store, staging: Store, replaced: Replaced) -> Iterator[str]:
    """The new rows that are missing or failed, or that are not `ok` where the stored one is."""
    trials = store.manifest()["cells"][replaced.old_cell]["trials"]
    for label in replaced.labels:
        for trial in range(trials):
            old = (store.read_record(replaced.old_cell, trial, label) or NO_ROW)["row"]
            new = (staging.read_record(replaced.new_cell, trial, label) or NO_ROW)["row"]
            if WORTH.get(new["status"], 1) < WORTH.get(old["status"], 1):
                yield f"Trial {trial} of {label} is {new['status']}: {new['detail']}"
