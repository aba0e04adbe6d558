"""Compose and check every job of a command, before any of them starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from irlbench.catalog import short_name
from irlbench.cli.config import Composer, make_job, resolved
from irlbench.cli.overrides import expand, key_of, parse, quoted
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

    @property
    def quoted_folder(self) -> str:
        """The folder, as the value of an override."""
        return quoted(str(self.folder))


def plan_command(words: Sequence[str], multirun: bool) -> Command:
    """Raises `InputError` if any of the jobs is wrong."""
    composer = Composer()
    named = [word for word in words if word.lstrip("+").startswith("experiment=")]
    experiment = resolved(composer.compose(named)).get("experiment")
    own = parse(words, multirun or experiment is not None, composer.loader)
    parts = {None: own} if experiment is None else _parts(experiment, own, composer)
    listed = [(part, job) for part, grid in parts.items() for job in expand(grid)]
    overrides = [job for _, job in listed]
    configs = [composer.compose(job) for job in overrides]
    plugins = {
        short_name(config.estimator_file) for config in configs if "estimator_file" in config
    }
    jobs = [
        replace(
            make_job(config, [word.lstrip("+").partition("=")[0] for word in job], plugins),
            part=part,
        )
        for config, (part, job) in zip(configs, listed, strict=True)
    ]
    is_sweep = multirun or experiment is not None
    name = None if experiment is None else experiment["name"]
    plan = Plan(jobs, _swept(overrides), is_sweep, name, ["-m", *words] if multirun else words)
    workers = resolved(configs[0], "workers")
    if workers is not None:
        check_integer("workers", workers, 1, 1024)
    asked_sweep_dir = any(key_of(override) == "hydra.sweep.dir" for override in own)
    key = "hydra.sweep.dir" if is_sweep or asked_sweep_dir else "hydra.run.dir"
    folder = Path(str(resolved(configs[0], key))).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{key}={folder} is a file, not a folder")
    return Command(plan, folder.absolute(), workers, composer, configs[0], overrides)


def _parts(
    experiment: Mapping[str, Any], own: list[Override], composer: Composer
) -> dict[str | None, list[Override]]:
    """Each part of an experiment, under the user's overrides."""
    common = experiment.get("common", "").split()
    return {
        name: [*parse([*common, *words.split()], True, composer.loader), *own]
        for name, words in experiment["parts"].items()
    }


def _swept(jobs: list[list[str]]) -> list[str]:
    values = [dict(word.lstrip("+").partition("=")[::2] for word in job) for job in jobs]
    keys = dict.fromkeys(key for job in values for key in job)
    return [key for key in keys if len({job.get(key) for job in values}) > 1]
