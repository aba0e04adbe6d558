"""All that irlbench takes from the private parts of Hydra, which is why Hydra is pinned below 1.4."""

import logging
from collections.abc import Sequence

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig


def make_loader(places: Sequence[str]) -> ConfigLoader:
    """It looks for a config among irlbench's own, and then in each of these places."""
    path = create_config_search_path("pkg://irlbench.conf")
    for place in places:
        path.prepend("command-line", place, anchor=SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(path)


def combinations(overrides: list[Override]) -> list[list[str]]:
    """One list of overrides for each point of a sweep."""
    return [list(job) for job in BasicSweeper.split_arguments(overrides, None)[0]]


def show_info(loader: ConfigLoader, topic: str, config_name: str, overrides: list[str]) -> None:
    """Print what Hydra's `--info` does."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    try:
        Hydra("irlbench", loader).show_info(topic, config_name, overrides)
    finally:
        # Hydra prints through the root logger, and leaves it at the level DEBUG.
        root.setLevel(level)
        root.handlers = handlers


def launcher_context(loader: ConfigLoader, config: DictConfig) -> HydraContext:
    """What a launcher is set up with."""
    return HydraContext(config_loader=loader, callbacks=Callbacks(config))


def failed_job(error: BaseException) -> JobReturn:
    """As a launcher would return it."""
    return JobReturn(status=JobStatus.FAILED, _return_value=error)


def error_of(job: JobReturn) -> BaseException | None:
    """What the job raised, if anything."""
    return job._return_value if isinstance(job._return_value, BaseException) else None
