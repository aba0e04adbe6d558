"""From a composed config to a checked `Job`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from irlbench.catalog import DEFAULT_LEARNER, default_settings, short_name, unnamed_learner
from irlbench.cli.composing import resolved
from irlbench.core import Assumptions, InputError
from irlbench.plugins import is_plugin
from irlbench.running.jobs import Cell, Choice, Data, Job, Simulation
from irlbench.running.trials import checked
from irlbench.simulation.own_instances import OwnArms

FOR_REAL_LOGS = ["logit", "late_logit"]


def chosen(kind: str, values: Mapping[str, Any], given: Sequence[str]) -> dict[str, Any]:
    """A group's name and settings. A plug-in takes none from the config that it was composed over."""
    node = values[kind]
    if f"{kind}_file" not in values:
        return dict(node)
    stated = {key: x for key, x in node.items() if f"{kind}.{key}" in given and key != "name"}
    return {"name": values[f"{kind}_file"], **stated}


def make_job(config: DictConfig, given: Sequence[str], plugins: Collection[str]) -> Job:
    """`given` lists the keys that the user set, and `plugins` the names of a sweep's own."""
    values = resolved(config)
    estimators = _estimators(values, given, plugins)
    node = chosen("demonstrator", values, given)
    demonstrator = _choice("demonstrator", node)
    source = _source(values, estimators[0], given)
    if isinstance(source, Data):
        if values["noise"] != "gaussian":
            raise InputError(
                "noise is the law of a simulation's noise, so it cannot go with data.log"
            )
        # What was left out is inferred, so it differs from any stated value, the default too.
        stated = {k: x for k, x in demonstrator.settings.items() if f"demonstrator.{k}" in given}
        demonstrator = replace(demonstrator, settings=stated)
        if "demonstrator" not in given and node["name"] == DEFAULT_LEARNER:
            demonstrator = Choice("demonstrator", *unnamed_learner(stated))
        values["noise_sd"] = values["noise_sd"] if "noise_sd" in given else None
        if demonstrator.build().maximises and "compare" not in given:
            estimators = _estimators(values | {"compare": FOR_REAL_LOGS}, given, plugins)
    cell = Cell(
        source, demonstrator, values["view"], values["noise_sd"], values["seed"], values["noise"]
    )
    return checked(Job(cell, estimators, values["trials"], values["keep"], values["replays"]))


def _choice(kind: str, node: Mapping[str, Any]) -> Choice:
    name, settings = node["name"], {key: value for key, value in node.items() if key != "name"}
    file = _absolute(name) if is_plugin(name) else None
    for key in ("path", "model"):
        if file is None and settings.get(key) is not None:
            settings[key] = _absolute(settings[key])
    return Choice(
        kind, short_name(name, kind), default_settings(kind, file or name) | settings, file
    )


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
    node = chosen("estimator", values, given)
    studied = node.pop("name")
    own = {key: value for key, value in node.items() if f"estimator.{key}" in given}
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
    if data["log"] is None:
        return _simulation(values, studied, given)
    best_arm = None if data["best_arm"] is None else str(data["best_arm"])
    paths = {key: _absolute(data[key]) for key in ("arms", "log", "truth") if data[key] is not None}
    repair = data["repair"] or Assumptions.of(studied.build()).tolerates_errors
    return Data(**data | paths | {"best_arm": best_arm, "repair": repair})


def _simulation(values: Mapping[str, Any], studied: Choice, given: Sequence[str]) -> Simulation:
    instance, truth = chosen("instance", values, given), dict(values["truth"])
    size = {key: values[key] for key in ("d", "n_arms")}
    if any(key.startswith("data.") for key in given):
        instance = _own_arms(values["data"], given)
        if "truth" not in given and truth["name"] == "instance":
            truth = default_settings("truth", "prior") | truth | {"name": "prior"}
    for key in {"prior", "noise_prior", "model"} & set(truth):
        if f"truth.{key}" not in given and studied.has_our_settings:
            truth[key] = studied.settings.get(key)
    choice = _choice("instance", instance)
    if isinstance(family := choice.build(), OwnArms):
        found = {"d": family.arms.d, "n_arms": len(family.arms)}
        for key in size:
            if key in given and size[key] != found[key]:
                raise InputError(f"{family.path} has {key}={found[key]}, and not {size[key]}")
        size = found
    return Simulation(choice, _choice("truth", truth), **size)


def _own_arms(data: Mapping[str, Any], given: Sequence[str]) -> dict[str, Any]:
    """`data.arms` with no log, as the settings of an instance."""
    if data["arms"] is None:
        raise InputError("data.* needs data.log, to read a log, or data.arms, to simulate on them")
    if "instance" in given:
        raise InputError("data.arms takes the place of an instance; give one of the two")
    keys = [field.name for field in fields(OwnArms) if field.name != "path"]
    for key in given:
        if key.startswith("data.") and key.split(".")[1] not in ("arms", "log", *keys):
            raise InputError(f"{key} describes a log, so it needs data.log")
    return {"name": "arms", "path": data["arms"], **{key: data[key] or None for key in keys}}
