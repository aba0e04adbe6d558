"""The instances, demonstrators and estimators that have a name."""

import dataclasses
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from irlbench.core.checks import check_choice

CATALOG = {
    "instance": {
        "l2": "simulation.instances:L2Ball",
        "l1": "simulation.instances:L1Ball",
        "l5": "simulation.instances:L5Ball",
        "gaussian": "simulation.instances:Gaussian",
        "movielens": "simulation.movielens:MovieLens",
        "hard": "simulation.instances:Hard",
        "canonical": "simulation.instances:Canonical",
    },
    "truth": {
        "instance": "simulation.truths:FromInstance",
        "prior": "simulation.truths:FromPrior",
    },
    "demonstrator": {
        "phased_elimination": "policies.phased_elimination:PhasedElimination",
        "lingape": "policies.lingape:LinGapE",
        "xy_static": "policies.xy_static:XYStatic",
        "linucb": "policies.linucb:LinUCB",
        "lints": "policies.lints:LinTS",
    },
    "estimator": {
        "bayes": "estimators.bayes:Bayes",
        "paper": "estimators.paper:Paper",
        "prior": "baselines.prior:Prior",
        "best_arm": "baselines.best_arm:BestArm",
        "band": "baselines.band:Band",
        "lp": "baselines.lp:LargestMargin",
        "abc": "estimators.abc:Abc",
        "last_pull": "baselines.last_pull:LastPull",
        "softmax": "baselines.softmax:Softmax",
        "nuts": "baselines.nuts:Nuts",
        "svi": "baselines.svi:Svi",
    },
}


def default_settings(kind: str, name: str) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(_find(kind, name))}


def build(kind: str, name: str, settings: Mapping[str, Any]) -> Any:
    """The dataclass of that name, with these settings checked and filled in."""
    for key in settings:
        check_choice(f"{kind} setting of {name},", key, default_settings(kind, name))
    return _find(kind, name)(**settings)


def _find(kind: str, name: str) -> Any:
    check_choice(kind, name, CATALOG[kind])
    return resolve_name(f"irlbench.{CATALOG[kind][name]}")
