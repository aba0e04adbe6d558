"""The unit of work: one trial's demonstration, and the estimates that it still lacks."""

import logging
import time
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irlbench.core import Assumptions, Estimate, InputError, Mismatch, Unsupported, progress
from irlbench.core.estimate import apply_estimator
from irlbench.core.streams import stream
from irlbench.core.threads import one_thread
from irlbench.evaluation.held_out import held_out_scores
from irlbench.evaluation.learners import learner_table
from irlbench.evaluation.posterior_summary import growth, summarise_posterior
from irlbench.evaluation.run_summary import summarise_run
from irlbench.io.demonstrations import write_files
from irlbench.io.files import file_hash, written_atomically
from irlbench.own_modules import running
from irlbench.running.jobs import Cell, Choice, Job, Simulation, identity
from irlbench.running.readings import changed_files
from irlbench.running.records import make_record
from irlbench.running.trials import Trial, make_trial
from irlbench.store.folder import YARDSTICKS, Store
from irlbench.store.guards import foreign_file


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
    studied: frozenset[str]


def missing_tasks(store: Store, jobs: Iterable[Job]) -> list[Task]:
    """What the store lacks, with one task for each demonstration however many jobs ask for it."""
    manifest, tasks = store.manifest(), dict[tuple[str, int], Task]()
    for job in jobs:
        key = identity(job.cell)
        stored = manifest["cells"][key]["estimators"]
        methods: dict[str, Choice | None] = {
            stored[identity(choice)]["label"]: choice for choice in job.estimators
        }
        studied = frozenset(entry["label"] for entry in stored.values() if entry["studied"])
        if isinstance(job.cell.source, Simulation):
            methods = dict.fromkeys(YARDSTICKS) | methods
        for trial in range(job.trials):
            keep = trial < job.keep
            missing = {
                label: x for label, x in methods.items() if not store.has(key, trial, label, keep)
            }
            if missing:
                task = tasks.get(
                    (key, trial), Task(store, job.cell, key, trial, {}, keep, job.replays, studied)
                )
                tasks[key, trial] = replace(
                    task, methods={**task.methods, **missing}, keep=keep or task.keep
                )
    return list(tasks.values())


def perform(task: Task) -> None:
    """Store a record for every method, whatever goes wrong with one of them."""
    with (
        task.store.as_private(),
        progress.shown_if_slow(),
        running([x for own in task.cell.choices() for x in own.hashed_code()]),
    ):
        _perform(task)


def _perform(task: Task) -> None:
    try:
        trial = make_trial(task.cell, task.trial)
    except (InputError, OSError):
        raise
    except (Exception, SystemExit) as error:
        record_failure(task, error)
        return
    for own in task.cell.choices():
        own.require_unchanged()
    if task.keep:
        _keep_files(task, trial)
    for label, choice in task.methods.items():
        # A task may come again after its worker died, or its job was requeued.
        if task.store.has(task.key, task.trial, label, task.keep):
            continue
        started, sees = time.perf_counter(), _sees(choice)
        try:
            with running(choice.hashed_code() if choice else []):
                estimate = estimate_trial(task.cell, task.trial, trial, choice or label)
            seconds = time.perf_counter() - started
            record = make_record(task.cell, trial, sees, estimate)
            record["row"] |= _held_out(task, trial, choice, estimate)
            record |= _extras(task, trial, label, estimate)
            record |= _beliefs(task, trial, label, estimate)
            groups = _groups(task, trial, estimate)
        except (Exception, SystemExit) as error:
            seconds, groups = time.perf_counter() - started, None
            record = make_record(task.cell, trial, sees, _failure(task, label, error))
        record["row"]["seconds"] = seconds
        if choice is not None:
            choice.require_unchanged()
        # A good row that only lacks its files is worth more than a failure.
        if record["row"]["status"] == "failed" and task.store.has(
            task.key, task.trial, label, False
        ):
            continue
        if groups is not None:
            record["row"]["posterior"] = _write_posterior(task, label, groups)
            record["posterior_hash"] = file_hash(task.store.folder / record["row"]["posterior"])
        task.store.write_record(task.key, task.trial, label, record | {"kept": task.keep})


def _keep_files(task: Task, trial: Trial) -> None:
    """A trial with no record yet has no files of ours, unless it was stopped after writing these."""
    folder = task.store.trial_folder(task.key, task.trial)
    is_unclaimed = any(folder.glob("*.csv*")) and not task.store.has_trial(task.trial)
    if is_unclaimed and (others := changed_files(folder, trial.demonstration)):
        raise foreign_file(others[0])
    write_files(folder, trial.demonstration)


def estimate_trial(cell: Cell, number: int, trial: Trial, method: Choice | str) -> Estimate:
    """`method` is an estimator, or the name of a yardstick."""
    if isinstance(method, str):
        theta = getattr(trial.run, method)
        if theta is None:
            return Estimate(None, status="unsupported", detail="the learner returned no estimate")
        return Estimate(np.asarray(theta, dtype=np.float64), rests_on="the rewards")
    with one_thread():
        return trial.checked.estimate(
            method.build(), stream(cell.seed, "estimator", method.name, number)
        )


def record_failure(task: Task, error: BaseException) -> None:
    """Give a `failed` row to each method of the task that has no row."""
    lacking = [x for x in task.methods if task.store.read_record(task.key, task.trial, x) is None]
    estimate = _failure(task, "the trial", error) if lacking else Estimate(None)
    for label in lacking:
        record = make_record(task.cell, None, _sees(task.methods[label]), estimate)
        task.store.write_record(task.key, task.trial, label, record | {"kept": False})


def _held_out(task: Task, trial: Trial, choice: Choice | None, whole: Estimate) -> dict[str, float]:
    """It costs another fit, so only the kept trials of a user's log have it."""
    if choice is None or trial.run is not None or not task.keep or whole.status != "ok":
        return {}
    estimator, rng = choice.build(), stream(task.cell.seed, "held out", task.trial)
    with one_thread():
        return held_out_scores(
            trial.demonstration, lambda start: apply_estimator(estimator, start, trial.oracle, rng)
        )


def _extras(task: Task, trial: Trial, label: str, estimate: Estimate) -> dict[str, Any]:
    """A simulated run's summary goes with `pooled`. A user's log gets what its posterior tells."""
    choice = task.methods[label]
    if trial.run is not None:
        return {"facts": summarise_run(trial.run)} if label == "pooled" else {}
    if choice is None or label not in task.studied:
        return {}
    assumed, extras = Assumptions.of(choice.build()), dict[str, Any]()
    if assumed.ignores_learner or assumed.tolerates_errors:
        extras["unchecked"] = True
    with suppress(Mismatch, Unsupported):
        if not assumed.ignores_learner and (
            lines := learner_table(trial.demonstration, assumed.prior)
        ):
            extras["learners"] = lines
    if estimate.posterior is None:
        return extras
    found = summarise_posterior(trial.demonstration, estimate, assumed)
    if task.keep and estimate.status == "ok":
        estimator, rng = choice.build(), stream(task.cell.seed, "growth", task.trial)
        found["growth"] = growth(
            trial.demonstration,
            estimate,
            lambda part: apply_estimator(estimator, part, trial.oracle, rng),
        )
    return extras | {"insight": found}


def _beliefs(task: Task, trial: Trial, label: str, estimate: Estimate) -> dict[str, Any]:
    is_wanted = task.keep and label in task.studied and trial.demonstration.learner.maximises
    if not (
        is_wanted and estimate.status == "ok" and estimate.posterior and estimate.posterior.logs
    ):
        return {}
    from irlbench.evaluation.beliefs import beliefs

    try:
        return {"beliefs": beliefs(trial.demonstration, estimate).to_dict("list")}
    except (InputError, np.linalg.LinAlgError):
        return {}


def _sees(choice: Choice | None) -> str:
    return "rewards" if choice is None else str(getattr(choice.build(), "sees", "behaviour"))


def _failure(task: Task, subject: str, error: BaseException) -> Estimate:
    trace = "".join(traceback.format_exception(error))
    message = f"{subject} failed in cell {task.key}, trial {task.trial}\n{trace}"
    task.store.log(message)
    logging.getLogger("irlbench").info(message)  # for a launcher's own log of the job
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
