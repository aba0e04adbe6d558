"""Compose a job's config with Hydra, from irlbench's configs and the user's own."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from irlbench.catalog import CATALOG, EXPERIMENTS
from irlbench.cli.hydra_internals import make_loader
from irlbench.cli.keys import GROUPS, SETTING, check_key
from irlbench.cli.overrides import parse
from irlbench.core import InputError
from irlbench.core.checks import check_choice
from irlbench.plugins import ENTRY_POINTS, is_plugin

PRIMARY = "config"


class Composer:
    """Hydra's loader. `words` may have a `hydra.searchpath`, which adds folders as `config_dir` does."""

    def __init__(
        self, words: Sequence[str] = (), config_dir: str | None = None, config_name: str = PRIMARY
    ):
        setup_globals()
        self.config_name, self._places = config_name, _search_path(words)
        if config_dir is not None:
            if not (folder := Path(config_dir).expanduser()).is_dir():
                raise InputError(f"--config-dir {config_dir}: no such folder")
            self._places.insert(0, f"file://{folder.absolute()}")
        self.flags = [] if config_dir is None else ["--config-dir", config_dir]
        self.flags += [] if config_name == PRIMARY else ["--config-name", config_name]
        self.loader = make_loader(self._places)

    @property
    def has_own_configs(self) -> bool:
        """Whether the user's folders are searched too."""
        return bool(self._places)

    def compose(self, overrides: Sequence[str], multirun: bool = False) -> DictConfig:
        """A group's settings are added here whatever they are; its dataclass then checks them."""
        mode = RunMode.MULTIRUN if multirun else RunMode.RUN
        try:
            config = self.loader.load_configuration(
                self.config_name, self.admitted(overrides), mode
            )
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise InputError(str(error).split("\n\nConfig search path")[0]) from error
        if lacking := [key for key in (*GROUPS, "data", "report") if key not in config]:
            raise InputError(
                f"the config has no `{lacking[0]}`; start a primary config of your own with "
                f"`defaults: [{PRIMARY}, _self_]`"
            )
        return config

    def admitted(self, overrides: Sequence[str]) -> list[str]:
        """The overrides as Hydra is to take them. Raises `InputError` on an unknown key or choice."""
        words = [self._admitted(word) for word in overrides]
        # A learner of one's own starts from an empty config, and not from phased elimination's.
        if any(word.startswith("++demonstrator_file") for word in words):
            words += ["~demonstrator", "+plugin=demonstrator"]
        return words

    def given(self, config: DictConfig, overrides: Sequence[str]) -> list[str]:
        """The keys that the user set: by an override, or to another value in a config of their own."""
        keys = [word.lstrip("+").partition("=")[0] for word in overrides]
        if not self._places:
            return keys
        values = dict(flattened(resolved(config)))
        names = {group: values.get(f"{group}.name") for group in GROUPS}
        ours = [f"{group}={name}" for group, name in names.items() if name in CATALOG[group]]
        usual = dict(flattened(resolved(Composer().compose(ours))))
        changed = [key for key, value in values.items() if key not in usual or usual[key] != value]
        for key in set(changed) - set(keys) - {f"{group}_file" for group in GROUPS}:
            if not key.startswith(("hydra", "experiment.")) and not key.endswith(".name"):
                self._admitted(f"{key}=null")
        return [*keys, *changed]

    def _admitted(self, word: str) -> str:
        key, _, value = word.lstrip("+").partition("=")
        choice = value.strip("'")
        if key == "hydra/launcher" and choice not in self.loader.get_group_options(key):
            extra = value.split("_")[0]
            check_choice("launcher", extra, ["joblib", "submitit", "ray"])
            raise InputError(
                f"{word} is not available. In a checkout, run: pip install '.[{extra}]'"
            )
        if key.startswith("hydra"):
            return word
        if key in ENTRY_POINTS and is_plugin(value.rstrip("'\"")):
            return word.replace(key, f"++{key}_file", 1)
        if key in (*GROUPS, "experiment"):
            self._check_option(key, choice)
        elif SETTING.fullmatch(key) or key == "data.columns":
            return f"++{key}={value}"
        check_key(key)
        return f"{key}={value}"

    def _check_option(self, group: str, name: str) -> None:
        options = list(CATALOG[group]) if group in CATALOG else ["null", *EXPERIMENTS]
        options += self.loader.get_group_options(group) if self._places else []
        file = f"{name}.py" if group in CATALOG else f"{name}.yaml"
        if name not in options and group != "truth" and Path(file).is_file():
            raise InputError(f"unknown {group} {name!r}. For your own file, write {group}={file}")
        check_choice(group, name, dict.fromkeys(options))


def resolved(config: DictConfig, key: str | None = None) -> Any:
    """Plain values: of one key, or of all but Hydra's own."""
    try:
        keys = [key] if key else [str(name) for name in config if name != "hydra"]
        nodes = {name: OmegaConf.select(config, name, throw_on_missing=True) for name in keys}
        values = {
            name: OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
            for name, node in nodes.items()
        }
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from error
    return values[key] if key else values


def _search_path(words: Sequence[str]) -> list[str]:
    named = [word for word in words if word.lstrip("+").startswith("hydra.searchpath=")]
    places = parse(named, False, None)[-1].value() if named else []
    if not isinstance(places, list):
        raise InputError("hydra.searchpath must be a list, such as [file://my_configs]")
    return list(map(str, places))


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give each value of a nested mapping under its dotted key."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
