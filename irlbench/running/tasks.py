"""The unit of work: one trial's demonstration, and the estimates that it still lacks."""

import time
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from irlbench.core import Estimate, InputError
from irlbench.core.estimate import apply_estimator
from irlbench.core.streams import stream
from irlbench.io.demonstrations import write_files
from irlbench.io.files import written_atomically
from irlbench.io.store import YARDSTICKS, Store
from irlbench.running.jobs import Cell, Choice, Job, Simulation, identity
from irlbench.running.records import make_record
from irlbench.running.trials import Trial, make_trial


@dataclass(frozen=True)
class Task:
    """`methods` maps the label of each missing record to its estimator, or None for a yardstick."""

    store: Store
    cell: Cell
    key: str
    trial: int
    methods: Mapping[str, Choice | None]
    keep: bool
    replays: int


def missing_tasks(store: Store, jobs: Iterable[Job]) -> list[list[Task]]:
    """Each job's share of what the store lacks. What two jobs ask for goes to the first."""
    manifest, claimed, shares = store.manifest(), set[tuple[str, int, str]](), []
    for job in jobs:
        key, share = identity(job.cell), []
        stored = manifest["cells"][key]["estimators"]
        methods: dict[str, Choice | None] = {
            stored[identity(choice)]["label"]: choice for choice in job.estimators
        }
        if isinstance(job.cell.source, Simulation):
            methods = dict.fromkeys(YARDSTICKS) | methods
        for trial in range(job.trials):
            keep = trial < job.keep
            missing = {
                label: choice
                for label, choice in methods.items()
                if (key, trial, label) not in claimed and not store.has(key, trial, label, keep)
            }
            claimed.update((key, trial, label) for label in missing)
            if missing:
                share.append(Task(store, job.cell, key, trial, missing, keep, job.replays))
        shares.append(share)
    return shares


def perform(task: Task) -> None:
    """Store a record for every method, whatever goes wrong with one of them."""
    try:
        trial = make_trial(task.cell, task.trial)
    except (InputError, OSError):
        raise
    except (Exception, SystemExit) as error:
        record_failure(task, error)
        return
    if task.keep:
        write_files(task.store.trial_folder(task.key, task.trial), trial.demonstration)
    for label, choice in task.methods.items():
        started, sees = time.perf_counter(), _sees(choice)
        try:
            estimate = estimate_trial(task.cell, task.trial, trial, choice or label)
            seconds = time.perf_counter() - started
            record = make_record(task.cell, trial, sees, estimate)
            groups = _groups(task, trial, estimate)
        except (Exception, SystemExit) as error:
            seconds, groups = time.perf_counter() - started, None
            record = make_record(task.cell, trial, sees, _failure(task, label, error))
        record["row"]["seconds"] = seconds
        if groups is not None:
            record["row"]["posterior"] = _write_posterior(task, label, groups)
        task.store.write_record(task.key, task.trial, label, record | {"kept": task.keep})


def estimate_trial(cell: Cell, number: int, trial: Trial, method: Choice | str) -> Estimate:
    """`method` is an estimator, or the name of a yardstick."""
    if isinstance(method, str):
        return Estimate(getattr(trial.run, method))
    rng = stream(cell.seed, "estimator", method.name, number)
    with threadpool_limits(1):
        return apply_estimator(method.build(), trial.demonstration, trial.oracle, rng)


def record_failure(task: Task, error: BaseException) -> None:
    """Give a `failed` row to each method of the task that has none."""
    estimate = _failure(task, "the trial", error)
    for label, choice in task.methods.items():
        if not task.store.has(task.key, task.trial, label, kept=False):
            record = make_record(task.cell, None, _sees(choice), estimate)
            task.store.write_record(task.key, task.trial, label, record | {"kept": False})


def merge(tasks: Iterable[Task]) -> list[Task]:
    """One task for each demonstration, so that it is made once."""
    merged: dict[tuple[str, int, bool, int], Task] = {}
    for task in tasks:
        place = task.key, task.trial, task.keep, task.replays
        earlier = merged.get(place, task)
        merged[place] = replace(task, methods={**earlier.methods, **task.methods})
    return list(merged.values())


def _sees(choice: Choice | None) -> str:
    return "rewards" if choice is None else str(choice.build().sees)


def _failure(task: Task, subject: str, error: BaseException) -> Estimate:
    trace = "".join(traceback.format_exception(error))
    task.store.log(f"{subject} failed in cell {task.key}, trial {task.trial}\n{trace}")
    return Estimate(None, status="failed", detail=f"{type(error).__name__}: {error}"[:500])


def _groups(task: Task, trial: Trial, estimate: Estimate) -> Mapping[str, Any] | None:
    if not task.keep or estimate.posterior is None:
        return None
    from irlbench.evaluation.groups import posterior_groups

    rng = stream(task.cell.seed, "replays", task.trial)
    return posterior_groups(trial.demonstration, estimate, task.replays, rng)


def _write_posterior(task: Task, label: str, groups: Mapping[str, Any]) -> str:
    from irlbench.inference.arviz_data import netcdf_bytes

    path = task.store.trial_folder(task.key, task.trial) / f"{label}.nc"
    with written_atomically(path) as temporary:
        temporary.write_bytes(netcdf_bytes(groups))
    return path.relative_to(task.store.folder).as_posix()
