"""Compose and check every job of a command, before any of them starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from irlbench.cli.config import Composer, make_job, resolved
from irlbench.cli.overrides import expand, key_of, parse
from irlbench.core import InputError
from irlbench.core.checks import check_integer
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


def plan_command(words: Sequence[str], multirun: bool) -> Command:
    composer = Composer()
    named = [word for word in words if word.lstrip("+").startswith("experiment=")]
    experiment = resolved(composer.compose(named)).get("experiment")
    own = parse(words, sweep=multirun or experiment is not None)
    grids = [own] if experiment is None else [_grid(grid, own) for grid in experiment["grids"]]
    overrides = [job for grid in grids for job in expand(grid)]
    configs = [composer.compose(job) for job in overrides]
    jobs = [
        make_job(config, [word.lstrip("+").partition("=")[0] for word in job])
        for config, job in zip(configs, overrides, strict=True)
    ]
    is_sweep = multirun or experiment is not None
    name = None if experiment is None else experiment["name"]
    plan = Plan(jobs, _swept(overrides), is_sweep, name, [*(["-m"] * multirun), *words])
    workers = resolved(configs[0], "workers")
    if workers is not None:
        check_integer("workers", workers, 1, 1024)
    asked_sweep_dir = any(key_of(override) == "hydra.sweep.dir" for override in own)
    key = "hydra.sweep.dir" if is_sweep or asked_sweep_dir else "hydra.run.dir"
    folder = Path(str(resolved(configs[0], key))).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{key}={folder} is a file, not a folder")
    return Command(plan, folder.absolute(), workers, composer, configs[0], overrides)


def _grid(words: Sequence[str], own: list[Override]) -> list[Override]:
    """One part of an experiment, under the user's overrides."""
    return [*parse(words, sweep=True), *own]


def _swept(jobs: list[list[str]]) -> list[str]:
    values = [dict(word.lstrip("+").partition("=")[::2] for word in job) for job in jobs]
    keys = dict.fromkeys(key for job in values for key in job)
    return [key for key in keys if len({job.get(key) for job in values}) > 1]
