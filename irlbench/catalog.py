"""The instances, demonstrators and estimators that have a name."""

import dataclasses
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from irlbench.core.checks import check_choice

CATALOG = {
    "instance": {
        "l1": "simulation.instances:L1Ball",
        "l2": "simulation.instances:L2Ball",
        "l5": "simulation.instances:L5Ball",
        "gaussian": "simulation.instances:Gaussian",
        "movielens": "simulation.movielens:MovieLens",
    },
    "demonstrator": {
        "phased_elimination": "policies.phased_elimination:PhasedElimination",
    },
    "estimator": {
        "bayes": "estimators.bayes:Bayes",
        "paper": "estimators.paper:Paper",
        "prior": "baselines.prior:Prior",
        "best_arm": "baselines.best_arm:BestArm",
        "band": "baselines.band:Band",
        "lp": "baselines.lp:LargestMargin",
        "nuts": "baselines.nuts:Nuts",
        "svi": "baselines.svi:Svi",
    },
}


def build(kind: str, name: str, settings: Mapping[str, Any]) -> Any:
    """The dataclass of that name, with these settings checked and filled in."""
    check_choice(kind, name, CATALOG[kind])
    cls = resolve_name(f"irlbench.{CATALOG[kind][name]}")
    for key in settings:
        check_choice(f"setting of {name}", key, [field.name for field in dataclasses.fields(cls)])
    return cls(**settings)
