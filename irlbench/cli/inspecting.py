"""Hydra's flags that print a config and run nothing: `--cfg` and `--info`."""

from collections.abc import Sequence
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from irlbench.catalog import default_settings
from irlbench.cli import hydra_internals
from irlbench.cli.composing import Composer
from irlbench.cli.config import chosen
from irlbench.cli.keys import GROUPS
from irlbench.cli.planning import list_jobs
from irlbench.core import InputError
from irlbench.core.checks import check_choice


def show_info(topic: str, words: Sequence[str], multirun: bool, composer: Composer) -> None:
    """Of the first job."""
    overrides = _first_job(words, multirun, composer)
    composer.compose(overrides)
    hydra_internals.show_info(
        composer.loader, topic, composer.config_name, composer.admitted(overrides)
    )


def config_text(
    which: str,
    words: Sequence[str],
    multirun: bool,
    composer: Composer,
    resolve: bool = False,
    package: str | None = None,
) -> str:
    """The first job's own settings, Hydra's, or all, as YAML. `package` picks one key of them."""
    overrides = _first_job(words, multirun, composer)
    config = composer.compose(overrides)
    HydraConfig.instance().set_config(config)
    shown: Any = {}
    try:
        if which != "job":
            shown["hydra"] = OmegaConf.to_container(config.hydra, resolve=False)
            del shown["hydra"]["help"], shown["hydra"]["hydra_help"]
        if which != "hydra":
            shown |= job_settings(config, composer.given(config, overrides), resolve)
        shown = OmegaConf.create(shown)
        if resolve:
            OmegaConf.resolve(shown)
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from error
    if package not in (None, "_global_"):
        shown = OmegaConf.select(shown, str(package), default=...)
    if shown is ...:
        raise InputError(f"--package {package}: the config has no such key")
    return OmegaConf.to_yaml(shown) if OmegaConf.is_config(shown) else f"{shown}\n"


def job_settings(config: DictConfig, given: Sequence[str] = (), resolve: bool = True) -> Any:
    """With the settings that a config leaves to a dataclass or to a plug-in."""
    values: Any = OmegaConf.to_container(
        OmegaConf.masked_copy(config, [str(x) for x in config if x != "hydra"]), resolve=resolve
    )
    for kind in GROUPS:
        node = chosen(kind, values, given)
        defaults = default_settings(kind, node["name"])
        for key in node:
            check_choice(f"setting of {node['name']}:", key, ["name", *defaults])
        values[kind] = {"name": node["name"]} | defaults | node
        values.pop(f"{kind}_file", None)
    return values


def _first_job(words: Sequence[str], multirun: bool, composer: Composer) -> list[str]:
    return list_jobs(words, multirun, composer)[2][0][1]
