"""Hand tasks to one of Hydra's launchers: joblib, submitit or Ray."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from irlbench.cli.planning import Command
from irlbench.running.pool import prepare_process
from irlbench.running.tasks import Task, perform, record_failure

# A launcher's job takes at least this many trials, and there are never more jobs than a usual
# Slurm array holds.
TRIALS_A_JOB, MOST_JOBS = 5, 500


def uses_launcher(command: Command) -> bool:
    """Whether the command names a launcher other than Hydra's basic one."""
    return bool(command.config.hydra.runtime.choices["hydra/launcher"] != "basic")


def launch(command: Command, tasks: Sequence[Task]) -> None:
    """Whatever becomes of a job, each of its tasks ends with its rows."""
    from hydra._internal.callbacks import Callbacks

    size = max(TRIALS_A_JOB, -(-len(tasks) // MOST_JOBS))
    shares = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    own = [word for word in command.overrides[0] if word.lstrip("+~").startswith("hydra")]
    config = command.composer.compose(own, multirun=True)
    with open_dict(config):
        config.hydra.sweep.dir = str(command.folder)
    context = HydraContext(config_loader=command.composer.loader, callbacks=Callbacks(config))
    failure: BaseException = RuntimeError("the launcher's job ended without a result")
    try:
        launcher = Plugins.instance().instantiate_launcher(
            context, partial(_perform_share, shares), config
        )
        folder = f"hydra.sweep.dir={command.quoted_folder}"
        returns = launcher.launch(
            [[f"+share={number}", folder] for number in range(len(shares))], initial_job_idx=0
        )
        failure = next((_error(x) for x in returns if x.status == JobStatus.FAILED), failure)
    except Exception as error:
        failure = error
    for task in tasks:
        record_failure(task, failure)


def _error(job: Any) -> BaseException:
    return (
        job._return_value
        if isinstance(job._return_value, BaseException)
        else RuntimeError("a job failed")
    )


def _perform_share(shares: Sequence[Sequence[Task]], config: DictConfig) -> None:
    prepare_process()
    logger = logging.getLogger("irlbench")
    for task in shares[config.share]:
        try:
            perform(task)
        except Exception as error:
            logger.exception("trial %d of cell %s failed", task.trial, task.key)
            record_failure(task, error)
