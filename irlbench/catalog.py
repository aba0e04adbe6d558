"""The instances, demonstrators and estimators that have a name."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from irlbench.core import InputError
from irlbench.core.checks import check_choice
from irlbench.learners.own import DEFAULT_HORIZON, OwnLearner
from irlbench.plugins import is_plugin, load_plugin, make_plugin

CATALOG = {
    "instance": {
        "l2": "simulation.instances:L2Ball",
        "l1": "simulation.instances:L1Ball",
        "l5": "simulation.instances:L5Ball",
        "gaussian": "simulation.instances:Gaussian",
        "movielens": "simulation.movielens:MovieLens",
        "hard": "simulation.instances:Hard",
        "canonical": "simulation.instances:Canonical",
        "lemma44": "simulation.instances:Lemma44",
        "contextual": "simulation.contexts:Contextual",
        "per_arm": "simulation.contexts:PerArm",
        "plain": "simulation.contexts:Plain",
        "arms": "simulation.own_instances:OwnArms",
    },
    "truth": {
        "instance": "simulation.truths:FromInstance",
        "prior": "simulation.truths:FromPrior",
        "pair": "simulation.truths:Pair",
        "misstated": "simulation.misstatements:Misstated",
    },
    "demonstrator": {
        "phased_elimination": "learners.phased_elimination:PhasedElimination",
        "elimination": "learners.any_elimination:Elimination",
        "rage": "learners.rage:Rage",
        "lingape": "learners.lingape:LinGapE",
        "xy_static": "learners.xy_static:XYStatic",
        "linucb": "learners.linucb:LinUCB",
        "lints": "learners.lints:LinTS",
        "epsilon_greedy": "learners.greedy:EpsilonGreedy",
        "softmax": "learners.greedy:Softmax",
        "gradient": "learners.gradient:Gradient",
        "logistic_ts": "learners.logistic_ts:LogisticTS",
        "random_walk": "learners.random_walk:RandomWalk",
        "ucb1": "learners.plain_arms:UCB1",
        "beta_ts": "learners.plain_arms:BetaTS",
        "mabwiser_linucb": "learners.libraries:MabwiserLinUCB",
        "mabwiser_lints": "learners.libraries:MabwiserLinTS",
        "mabwiser_lingreedy": "learners.libraries:MabwiserLinGreedy",
        "obp_linucb": "learners.libraries:ObpLinUCB",
        "obp_lints": "learners.libraries:ObpLinTS",
        "contextualbandits_linucb": "learners.libraries:ContextualbanditsLinUCB",
        "river_linucb": "learners.libraries:RiverLinUCB",
        "vw": "learners.gradient:VowpalWabbit",
        "auto": "learners.auto:Auto",
    },
    "estimator": {
        "bayes": "estimators.bayes:Bayes",
        "paper": "estimators.paper:Paper",
        "prior": "baselines.prior:Prior",
        "best_arm": "baselines.best_arm:BestArm",
        "band": "baselines.band:Band",
        "lp": "baselines.lp:LargestMargin",
        "tolerant": "estimators.tolerant:Tolerant",
        "abc": "estimators.abc:Abc",
        "last_pull": "baselines.last_pull:LastPull",
        "softmax": "baselines.softmax:Softmax",
        "nuts": "baselines.nuts:Nuts",
        "svi": "baselines.svi:Svi",
        "logit": "baselines.logit:Logit",
        "late_logit": "baselines.logit:LateLogit",
    },
}

# A plug-in with one of these stems goes by its whole file name. Stored folders rely on this very list.
RESERVED = (
    *("forward", "pooled", "phased_elimination", "lingape", "xy_static", "linucb", "lints"),
    *("bayes", "paper", "prior", "best_arm", "band", "lp", "tolerant", "abc", "last_pull"),
    *("softmax", "nuts", "svi"),
)
RESERVED_INSTANCES = (
    *("l1", "l2", "l5", "gaussian", "movielens", "hard", "canonical", "lemma44"),
    *("contextual", "per_arm", "plain", "arms", "data"),
)

DEFAULT_LEARNER = "phased_elimination"
EXPERIMENTS = (
    "table1",
    "rates",
    "movielens",
    "lingape",
    "lower_bound",
    "calibration",
    "demonstrators",
    "inference",
    "contexts",
    "misspecification",
    "elimination",
    "noise",
)


def default_settings(kind: str, name: str) -> dict[str, Any]:
    """`name` may be the path of a plug-in, here and below."""
    if is_plugin(name):
        plugin = load_plugin(kind, Path(name).expanduser())
        return {"horizon": DEFAULT_HORIZON} | plugin.defaults if plugin.is_loop else plugin.defaults
    return {field.name: field.default for field in dataclasses.fields(_find(kind, name))}


def default_size(instance: str) -> dict[str, int]:
    """Give the `d` and `n_arms` that the command line's configs give this instance."""
    names = ["config", *([f"instance/{instance}"] if instance in CATALOG["instance"] else [])]
    texts = (files("irlbench.conf").joinpath(f"{name}.yaml").read_text("utf-8") for name in names)
    configs = list(map(yaml.safe_load, texts))
    return {key: x[key] for x in configs for key in ("d", "n_arms") if key in x}


def build(kind: str, name: str, settings: Mapping[str, Any]) -> Any:
    """The object of that name, with these settings checked and filled in."""
    defaults = default_settings(kind, name)
    if settings and not defaults and is_plugin(name):
        raise InputError(
            f"unknown setting of {short_name(name)}: {next(iter(settings))!r}. It has none; "
            "a plug-in's settings are the fields of its @dataclass"
        )
    for key in settings:
        check_choice(f"setting of {short_name(name)}:", key, defaults)
    if not is_plugin(name):
        return _find(kind, name)(**settings)
    path = Path(name).expanduser()
    plugin = load_plugin(kind, path)
    own = {key: settings[key] for key in settings if key in plugin.defaults}
    made = make_plugin(kind, path, own)
    if kind == "instance":
        from irlbench.simulation.own_instances import OwnFamily

        return OwnFamily(partial(make_plugin, kind, path, own), path)
    if not plugin.is_loop:
        return made
    horizon = (defaults | dict(settings))["horizon"]
    return OwnLearner(partial(make_plugin, kind, path, own), short_name(name), horizon)


def unnamed_learner(settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Give the learner of a user's log that names none. No log can show a threshold, so it is unknown."""
    if settings.keys() <= default_settings("demonstrator", "elimination").keys():
        return "elimination", dict(settings)
    return DEFAULT_LEARNER, {"threshold": None, **settings}


def short_name(name: str, kind: str = "estimator") -> str:
    """A plug-in goes by its file's stem, or by its whole file name if the stem is taken."""
    if not is_plugin(name):
        return name
    taken = RESERVED_INSTANCES if kind == "instance" else RESERVED
    return Path(name).name if Path(name).stem in taken else Path(name).stem


def _find(kind: str, name: str) -> Any:
    check_choice(kind, name, CATALOG[kind])
    return resolve_name(f"irlbench.{CATALOG[kind][name]}")
