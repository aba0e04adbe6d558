"""Import paths of 0.2.0 that its examples and its baselines, which users copied, still rely on.

Nothing in irlbench uses them. Each module is made when it is first imported.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

PHASED, STEPWISE = "learners.phased_elimination", "learners.stepwise"
# For each old module: each of its names, and where that is now.
MOVED = {
    "policies": {},
    "policies.phased_elimination": {"PhasedElimination": PHASED, "accuracy": f"{PHASED}.rule"},
    "policies.lingape": {"LinGapE": "learners.lingape"},
    "policies.linucb": {"LinUCB": "learners.linucb"},
    "policies.lints": {"LinTS": "learners.lints"},
    "policies.xy_static": {"XYStatic": "learners.xy_static"},
    "policies.stepwise": dict.fromkeys(["RidgeLearner", "StepLearner"], f"{STEPWISE}.learner"),
    "policies.checkpoints": {
        "STOP": f"{STEPWISE}.rule",
        "checkpoints_at": f"{STEPWISE}.checkpoints",
        "checkpoints": "aliases",
    },
    "inference": {},
    "inference.boltzmann": {"sample_boltzmann": "models.boltzmann"},
    "inference.gradient_methods": dict.fromkeys(["run_nuts", "run_svi"], f"{PHASED}.softened"),
    "inference.priors": {"theta_prior": "models.priors"},
    "inference.problem": {"pose": "aliases"},
    "inference.runtime": dict.fromkeys(["draw_key", "timed"], "core.computing"),
    "inference.sampling": {"posterior_estimate": "aliases"},
    "inference.softened": dict.fromkeys(
        ["soft_phases", "unconstrained_factor"], f"{PHASED}.softened"
    ),
    "io.results": {"Results": "store.results"},
}


def checkpoints(*arguments: Any, **options: Any) -> Any:
    """Their `gram` was called `geometry`."""
    points = _find(f"{STEPWISE}.checkpoints", "checkpoints")(*arguments, **options)
    object.__setattr__(points, "geometry", points.gram)
    return points


def pose(*arguments: Any, **options: Any) -> SimpleNamespace:
    """The result had the eliminations and the noise level at its top."""
    start = _find(f"{PHASED}.softened", "pose")(*arguments, **options)
    eliminations = start.likelihood.hidden
    return SimpleNamespace(**start._asdict(), evidence=eliminations, noise_sd=eliminations.noise_sd)


def posterior_estimate(
    draws: Mapping[str, Any],
    prior: Any,
    noise_prior: Any,
    rng: Any,
    note: str = "",
    approximate: bool = False,
    independent: bool = False,
) -> Any:
    """Now `approximate_estimate`."""
    effective = draws["theta"][..., 0].size if independent else None
    found = _find("models.estimates", "approximate_estimate")(draws, prior, rng, note, effective)
    return replace(found, approximate=approximate)


def _find(module: str, name: str) -> Any:
    return resolve_name(f"irlbench.{module}:{name}")


class _OldModules(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "irlbench" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[old])

    def exec_module(self, module: ModuleType) -> None:
        for name, place in MOVED[module.__name__.partition(".")[2]].items():
            setattr(module, name, _find(place, name))


def install() -> None:
    """Come first, since an upgraded checkout may still hold the old folders with their bytecode."""
    sys.meta_path.insert(0, _OldModules())
