"""Compose and check every job of a command, before any of them starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig

from irlbench.catalog import EXPERIMENTS, short_name
from irlbench.cli.composing import Composer, flattened, resolved
from irlbench.cli.config import make_job
from irlbench.cli.overrides import expand, parse, quoted
from irlbench.cli.studies import Study, find_study
from irlbench.core import InputError
from irlbench.core.checks import check_choice, check_integer
from irlbench.running.jobs import Job
from irlbench.running.manifest import Plan


@dataclass(frozen=True)
class Command:
    """`config` is that of the first job, and `overrides` has a list for each job."""

    plan: Plan
    folder: Path
    workers: int | None
    composer: Composer
    config: DictConfig
    overrides: list[list[str]]

    @property
    def quoted_folder(self) -> str:
        """The folder, as the value of an override."""
        return quoted(str(self.folder))


def plan_command(words: Sequence[str], multirun: bool, composer: Composer | None = None) -> Command:
    """Raises `InputError` if any of the jobs is wrong."""
    composer = composer or Composer(words)
    study, is_sweep, listed = list_jobs(words, multirun, composer)
    overrides = [job for _, job in listed]
    configs = [composer.compose(job) for job in overrides]
    if study is not None and study.name in EXPERIMENTS and configs[0].data.log is not None:
        raise InputError(f"experiment={study.name} needs the true θ, so it cannot take data.log")
    plugins = {
        short_name(config.estimator_file) for config in configs if "estimator_file" in config
    }
    jobs = [
        replace(make_job(config, composer.given(config, job), plugins), part=part)
        for config, (part, job) in zip(configs, listed, strict=True)
    ]
    plan = Plan(
        jobs,
        _swept(overrides),
        is_sweep,
        None if study is None else study.name,
        [*composer.flags, *(["-m"] if multirun else []), *words],
        _recomputed(configs, jobs),
        {key: x for config in configs for key, x in resolved(config, "report").items() if x},
    )
    _check_axes(plan)
    workers = resolved(configs[0], "workers")
    if workers is not None:
        check_integer("workers", workers, 1, 1024)
    asked_sweep_dir = any(word.lstrip("+").startswith("hydra.sweep.dir=") for word in overrides[0])
    key = "hydra.sweep.dir" if is_sweep or asked_sweep_dir else "hydra.run.dir"
    folder = Path(str(resolved(configs[0], key))).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{key}={folder} is a file, not a folder")
    return Command(plan, folder.absolute(), workers, composer, configs[0], overrides)


def list_jobs(
    words: Sequence[str], multirun: bool, composer: Composer
) -> tuple[Study | None, bool, list[tuple[str | None, list[str]]]]:
    """Give the study, whether it is a sweep, and each job's part and overrides. The user's words win."""
    study, words = find_study(words, composer)
    is_sweep, swept = _sweeper(words, multirun or study is not None, composer)
    own = parse([*swept, *words], is_sweep, composer.loader)
    if study is None:
        return None, is_sweep, [(None, job) for job in expand(own)]
    return (
        study,
        True,
        [
            (name, job)
            for name, part in study.parts.items()
            for job in expand([*parse(part, True, composer.loader), *own])
        ],
    )


def _sweeper(words: Sequence[str], multirun: bool, composer: Composer) -> tuple[bool, list[str]]:
    """Whether the command or `hydra.mode` asks for a sweep, and then `hydra.sweeper.params`."""
    if not (
        composer.has_own_configs or any(re.match(r"\+*hydra.(mode|sweeper)", x) for x in words)
    ):
        return multirun, []
    hydra = composer.compose(expand(parse(words, True, composer.loader))[0]).hydra
    if not multirun and hydra.mode != RunMode.MULTIRUN:
        return False, []
    if not hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise InputError("irlbench sweeps over a grid, so it takes only hydra/sweeper=basic")
    params = dict(flattened(hydra.sweeper.params or {}))
    return True, [f"{key}={'null' if x is None else x}" for key, x in params.items()]


def _recomputed(configs: Sequence[DictConfig], jobs: Sequence[Job]) -> frozenset[str]:
    """The names that `recompute` gives, each of which may be a plug-in's path."""
    choices = [choice for job in jobs for choice in (*job.estimators, *job.cell.choices())]
    names = set()
    for config in configs:
        asked = resolved(config, "recompute") or []
        for name in map(str, asked if isinstance(asked, list) else [asked]):
            file = str(Path(name).expanduser().absolute())
            name = next((choice.name for choice in choices if choice.file == file), name)
            check_choice("name in recompute,", name, dict.fromkeys(x.name for x in choices))
            names.add(name)
    return frozenset(names)


def _check_axes(plan: Plan) -> None:
    """The columns that `report.y` may name are known only once there are results."""
    keys = ["estimator", *plan.swept, *(key for job in plan.jobs for key in job.cell.flat())]
    for name in ("x", "panels"):
        if name in plan.report:
            check_choice(f"report.{name}", plan.report[name], dict.fromkeys(keys))


def _swept(jobs: list[list[str]]) -> list[str]:
    values = [dict(word.lstrip("+").partition("=")[::2] for word in job) for job in jobs]
    keys = dict.fromkeys(key for job in values for key in job)
    return [key for key in keys if len({job.get(key) for job in values}) > 1]
