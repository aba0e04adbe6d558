"""The check that a plug-in's author runs before a study."""

from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import irlbench.api as api
from irlbench.core import PhaseLog
from irlbench.own_modules import describe
from irlbench.plugins import kind_of, load_plugin
from irlbench.simulation.instances import Instance

CASES = (
    ("phased_elimination", {"d": 3, "n_arms": 40}, {"phases": 3}),
    ("phased_elimination", {"d": 2, "n_arms": 15}, {"phases": 4}),
    ("lingape", {"d": 3, "n_arms": 8}, {"epsilon": 0.2}),
    ("linucb", {"d": 2, "n_arms": 8}, {"horizon": 100}),
)


def check_plugin(path: str | PathLike[str]) -> list[str]:
    """What is wrong with the estimator, learner or instance in this file; nothing, if the list is empty.

    It is run twice with one seed on a few small problems. A file that cannot be imported raises
    `InputError`.
    """
    file = Path(path).expanduser()
    kind = kind_of(file)
    load_plugin(kind, file)
    problems, answered = [], False
    for case, compute in _cases(kind, file):
        try:
            first, second = compute(), compute()
        except Exception as error:
            problems.append(f"on {case}: {describe(file, error)}")
            continue
        answered |= first is not None
        if not np.array_equal(first, second):
            problems.append(
                f"on {case}: the result changes with the same seed; draw from `rng` alone"
            )
    return problems if problems or answered else ["it gave no estimate for any of the test logs"]


def _cases(kind: str, file: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each case's name, and what computes its result."""
    for learner, size, settings in CASES[2:] if kind == "demonstrator" else CASES:
        instance = api.make_instance("l2", d=size["d"], n_arms=size["n_arms"])
        if kind == "estimator":
            yield f"{learner} at d={size['d']}", _estimating(file, instance, learner, settings)
        elif kind == "demonstrator":
            yield f"l2 at d={size['d']}", _running(file, instance)
        else:
            yield f"d={size['d']}, n_arms={size['n_arms']}", partial(_drawn, file, **size)


def _drawn(file: Path, d: int, n_arms: int) -> Any:
    instance = api.make_instance(file, d=d, n_arms=n_arms)
    return np.vstack([instance.arms.vectors, instance.theta])


def _estimating(
    file: Path, instance: Instance, learner: str, settings: dict[str, Any]
) -> Callable[[], Any]:
    run = api.demonstrate(instance, learner, **settings)

    def compute() -> Any:
        found = api.estimate(run.demonstration, str(file), oracle=instance.oracle)
        return (
            found.theta
            if found.posterior is None
            else np.vstack([found.posterior.theta, np.asarray(found.theta)])
        )

    return compute


def _running(file: Path, instance: Instance) -> Callable[[], Any]:
    def compute() -> Any:
        log = api.demonstrate(instance, str(file)).demonstration.log
        return log.pulls if isinstance(log, PhaseLog) else log.pulled

    return compute
