"""Compose a job's config with Hydra, and turn it into a checked `Job`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from irlbench.catalog import CATALOG, EXPERIMENTS, default_settings, short_name
from irlbench.core import Assumptions, InputError
from irlbench.core.checks import check_choice, suggestion
from irlbench.core.unknowns import UNKNOWN
from irlbench.io.demonstrations import default_noise
from irlbench.plugins import ENTRY_POINTS, is_plugin
from irlbench.running.jobs import Cell, Choice, Data, Job, Simulation
from irlbench.running.trials import checked

GROUPS = ("instance", "truth", "demonstrator", "estimator")
FOR_REAL_LOGS = ["logit", "late_logit"]
PLAIN_KEYS = (
    *("d", "n_arms", "noise_sd", "seed", "trials", "view", "compare", "keep", "replays"),
    *("workers", "experiment", *GROUPS),
    *(f"data.{name}" for name in Data.__dataclass_fields__),
)


class Composer:
    """Hydra's loader, on irlbench's own configs."""

    def __init__(self) -> None:
        setup_globals()
        self.loader = ConfigLoaderImpl(create_config_search_path("pkg://irlbench.conf"))

    def compose(self, overrides: Sequence[str], multirun: bool = False) -> DictConfig:
        """A group's settings are added here whatever they are; its dataclass then checks them."""
        words = [self._admitted(word) for word in overrides]
        # A learner of one's own starts from the empty config of its group.
        if any(word.startswith("++demonstrator_file") for word in words):
            words.append("demonstrator=own")
        try:
            return self.loader.load_configuration(
                "config", words, RunMode.MULTIRUN if multirun else RunMode.RUN
            )
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(str(error).split("\n\nConfig search path")[0]) from error

    def _admitted(self, word: str) -> str:
        key, _, value = word.lstrip("+").partition("=")
        if key == "hydra/launcher" and value not in self.loader.get_group_options(key):
            extra = value.split("_")[0]
            check_choice("launcher", extra, ["joblib", "submitit", "ray"])
            raise InputError(
                f"{word} is not available. In a checkout, run: pip install '.[{extra}]'"
            )
        if key.startswith("hydra"):
            return word
        if key in ENTRY_POINTS and is_plugin(value.rstrip("'\"")):
            return word.replace(key, f"++{key}_file", 1)
        if key in ENTRY_POINTS and value not in CATALOG[key] and Path(f"{value}.py").is_file():
            raise InputError(f"unknown {key} {value!r}. For your own file, write {key}={value}.py")
        if key in GROUPS:
            check_choice(key, value, CATALOG[key])
        elif key == "experiment":
            check_choice(key, value, ["null", *EXPERIMENTS])
        elif (
            re.fullmatch(
                rf"({'|'.join(GROUPS)}|estimators\.[^.]+|data\.columns)\.(?!name$)[^.]+", key
            )
            or key == "data.columns"
        ):
            return f"++{key}={value}"
        elif key not in PLAIN_KEYS:
            known = [*PLAIN_KEYS, *_group_keys()]
            meant = f"estimator.{key}" if f"estimator.{key}" in known else key
            raise InputError(f"unknown key {key!r}.{suggestion(meant, known)} See --help")
        return f"{key}={value}"


def _group_keys() -> Iterator[str]:
    for group in GROUPS:
        for name in CATALOG[group]:
            yield from (f"{group}.{key}" for key in default_settings(group, name))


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


def all_settings(config: DictConfig) -> dict[str, Any]:
    """With those that the learner's config leaves to its dataclass."""
    values = resolved(config)
    learner = values["demonstrator"]
    defaults = default_settings("demonstrator", values.get("demonstrator_file", learner["name"]))
    values["demonstrator"] = {"name": learner["name"]} | defaults | learner
    return dict(values)


def make_job(config: DictConfig, given: Sequence[str], plugins: Collection[str]) -> Job:
    """`given` lists the keys that the overrides set, and `plugins` the names of a sweep's own."""
    values = resolved(config)
    estimators = _estimators(values, given, plugins)
    learner = values["demonstrator"]
    demonstrator = _choice(
        "demonstrator", learner | {"name": values.get("demonstrator_file", learner["name"])}
    )
    source = _source(values, estimators[0], given)
    if isinstance(source, Data):
        inferred = {
            key for key in demonstrator.build().inferred if f"demonstrator.{key}" not in given
        }
        stated = {k: v for k, v in demonstrator.settings.items() if k not in inferred}
        demonstrator = replace(demonstrator, settings=stated)
        usual = default_noise(*source.files(), demonstrator.build())
        values["noise_sd"] = values["noise_sd"] if "noise_sd" in given else usual
        if usual == UNKNOWN and "compare" not in given:
            estimators = _estimators(values | {"compare": FOR_REAL_LOGS}, given, plugins)
    cell = Cell(source, demonstrator, values["view"], values["noise_sd"], values["seed"])
    return checked(Job(cell, estimators, values["trials"], values["keep"], values["replays"]))


def _choice(kind: str, node: Mapping[str, Any]) -> Choice:
    name, settings = node["name"], {key: value for key, value in node.items() if key != "name"}
    file = _absolute(name) if is_plugin(name) else None
    for key in ("path", "model"):
        if file is None and settings.get(key) is not None:
            settings[key] = _absolute(settings[key])
    return Choice(kind, short_name(name), default_settings(kind, file or name) | settings, file)


def _absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


def _estimators(
    values: Mapping[str, Any], given: Sequence[str], plugins: Collection[str]
) -> tuple[Choice, ...]:
    """The one under study comes first, and `estimator.*` wins over `estimators.<name>.*`."""
    compare = values["compare"] or []
    compare = [compare] if isinstance(compare, str) else compare
    if not isinstance(compare, list):
        raise InputError(f"compare must be a list, such as compare=[paper,lp]; got {compare!r}")
    studied = values.get("estimator_file", values["estimator"]["name"])
    own = {key: value for key, value in values["estimator"].items() if f"estimator.{key}" in given}
    choices: dict[str, Choice] = {}
    for name in (studied, *map(str, compare)):
        settings = values["estimators"].get(short_name(name), {}) | (own if name == studied else {})
        choice = _choice("estimator", {"name": name, **settings})
        if choices.setdefault(choice.name, choice).file != choice.file:
            raise InputError(f"two plug-ins are both called {choice.name}; rename one")
    for name in values["estimators"].keys() - choices.keys() - set(plugins):
        Choice("estimator", name, values["estimators"][name]).build()
    return tuple(choices.values())


def _source(values: Mapping[str, Any], studied: Choice, given: Sequence[str]) -> Simulation | Data:
    data = values["data"]
    if not any(key.startswith("data.") for key in given):
        truth = dict(values["truth"])
        for key in {"prior", "noise_prior", "model"} & set(truth):
            if f"truth.{key}" not in given and studied.has_our_settings:
                truth[key] = studied.settings.get(key)
        instance = _choice("instance", values["instance"])
        return Simulation(instance, _choice("truth", truth), values["d"], values["n_arms"])
    if values.get("experiment"):
        raise InputError("an experiment needs the true θ, so it cannot take data.*")
    if data["log"] is None:
        raise InputError(
            "a log from a file needs data.log; one of fixed arms needs both data.arms and data.log"
        )
    best_arm = None if data["best_arm"] is None else str(data["best_arm"])
    paths = {key: _absolute(data[key]) for key in ("arms", "log") if data[key] is not None}
    repair = data["repair"] or Assumptions.of(studied.build()).tolerates_errors
    return Data(**data | paths | {"best_arm": best_arm, "repair": repair})
