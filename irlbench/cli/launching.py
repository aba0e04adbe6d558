"""Hand tasks to one of Hydra's launchers: joblib, submitit or Ray."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from loky import cpu_count
from omegaconf import DictConfig, open_dict

from irlbench.cli.hydra_internals import error_of, failed_job, launcher_context
from irlbench.cli.planning import Command
from irlbench.running.pool import Remainder, despite_deaths
from irlbench.running.shares import perform_share, write_share
from irlbench.running.tasks import Task, record_failure

# A launcher's job takes at least this many trials, and there are never more jobs than a usual
# Slurm array holds.
TRIALS_A_JOB, MOST_JOBS = 5, 500
KINDS = ("basic", "joblib", "submitit", "ray")


def uses_launcher(command: Command) -> bool:
    """Whether the command names a launcher other than Hydra's basic one."""
    return _kind(command) != "basic"


def _kind(command: Command) -> str:
    """By the launcher's class, since a config of one's own may have any name."""
    target = str(command.config.hydra.launcher._target_)
    return next((kind for kind in KINDS if f"{kind}_launcher." in target), "other")


def launch(command: Command, tasks: Sequence[Task]) -> None:
    """It waits for every job. The tasks of one that died end with `failed` rows, and no others do."""
    size = max(TRIALS_A_JOB, -(-len(tasks) // MOST_JOBS))
    shares = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    (command.folder / "jobs").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="shares-", dir=command.folder / "jobs"))
    for number, share in enumerate(shares):
        write_share(folder / f"{number}.pickle", share)
    config, numbers = _launcher_config(command), list(range(len(shares)))
    errors: dict[int, BaseException] = {}

    def attempt(numbers: list[int]) -> Remainder[int]:
        errors.update(_launched(command, config, folder, numbers))
        left = [number for number in numbers if (folder / f"{number}.pickle").exists()]
        return left, errors[left[0]] if left else None

    if _kind(command) == "joblib":
        n_jobs = config.hydra.launcher.n_jobs
        failures = despite_deaths(attempt, numbers, n_jobs if n_jobs > 0 else cpu_count())
    else:
        failures = [(number, errors[number]) for number in attempt(numbers)[0]]
    for number, error in failures:
        for task in shares[number]:
            record_failure(task, error)
    shutil.rmtree(folder, ignore_errors=True)


def _launcher_config(command: Command) -> DictConfig:
    own = [word for word in command.overrides[0] if word.lstrip("+~").startswith("hydra")]
    config = command.composer.compose(own, multirun=True)
    with open_dict(config):
        config.hydra.sweep.dir = str(command.folder)
        if _kind(command) == "ray":
            # Hydra would put in a size, which Ray refuses when it joins a running cluster.
            config.hydra.launcher.ray.init.setdefault("object_store_memory", None)
    return config


def _launched(
    command: Command, config: DictConfig, folder: Path, numbers: list[int]
) -> dict[int, BaseException]:
    """For each of these shares, what is to blame if it was not finished."""
    context = launcher_context(command.composer.loader, config)
    overrides = [[f"+share={x}", f"hydra.sweep.dir={command.quoted_folder}"] for x in numbers]
    try:
        launcher = Plugins.instance().instantiate_launcher(context, partial(_job, folder), config)
        with _waiting_for_all(_kind(command)):
            returns = launcher.launch(overrides, initial_job_idx=numbers[0])
    except Exception as error:
        return dict.fromkeys(numbers, error)
    unknown = RuntimeError("the launcher's job ended without a result")
    return {number: error_of(job) or unknown for number, job in zip(numbers, returns, strict=True)}


def _job(folder: Path, config: DictConfig) -> None:
    perform_share(folder / f"{config.share}.pickle")


def _waiting_for_all(kind: str) -> AbstractContextManager[object]:
    """Hydra collects the jobs in turn, and would give up on all of them at the first that died."""
    if kind == "submitit":
        from submitit import Job

        return patch.object(Job, "results", _surviving(Job.results, lambda death: [death]))
    if kind == "ray":
        import ray

        return patch.object(ray, "get", _surviving(ray.get, lambda death: death))
    return nullcontext()


def _surviving(collect: Callable[..., Any], wrap: Callable[[JobReturn], Any]) -> Callable[..., Any]:
    def collected(*arguments: Any, **options: Any) -> Any:
        try:
            return collect(*arguments, **options)
        except Exception as error:
            return wrap(failed_job(error))

    return collected
