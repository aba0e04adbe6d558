"""Rank calibration of the manual's horseshoe and population models. The truth is drawn in NumPy."""

import re
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import irlbench
from irlbench.core.arrays import Floats
from irlbench.evaluation.calibration import LEVELS, RANK_DRAWS, assess

PAGE = Path(__file__).parents[1] / "docs" / "numpyro.md"
TRIALS = 100
Case = tuple[dict[str, Floats], Any]


def documented(file: str, name: str) -> Callable[..., None]:
    names: dict[str, Any] = {}
    exec(
        re.findall(rf"file: {file} -->\n```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[0], names
    )
    return names[name]


def horseshoe(rng: np.random.Generator, trial: int) -> Case:
    tau, local = 0.1 * abs(rng.standard_cauchy()), abs(rng.standard_cauchy(10))
    theta = rng.normal(size=10) * (1 + (tau * local) ** -2) ** -0.5
    instance = irlbench.Instance(irlbench.make_instance(d=10, n_arms=100, trial=trial).arms, theta)
    run = irlbench.demonstrate(instance, phases=4, noise_sd=1, trial=trial)
    return {"tau": np.array(tau), "local": local, "theta": theta}, run.demonstration


def population(rng: np.random.Generator, trial: int) -> Case:
    mean, spread = rng.normal(0, 0.5, 3), rng.lognormal(-1.5, 0.5)
    theta, arms = (
        rng.normal(mean, spread, (12, 3)),
        irlbench.make_instance(d=3, n_arms=40, trial=trial).arms,
    )
    runs = [
        irlbench.demonstrate(irlbench.Instance(arms, own), phases=3, seed=trial, trial=n)
        for n, own in enumerate(theta)
    ]
    return {"mean": mean, "spread": np.array(spread), "theta": theta}, [
        run.demonstration for run in runs
    ]


def calibrate(
    model: Callable[..., None], draw: Callable[[np.random.Generator, int], Case], trials: int
) -> str:
    records, converged, seconds = [], 0, []
    for trial in range(trials):
        truth, logs = draw(np.random.default_rng(trial), trial)
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            posterior = irlbench.sample(model, logs, seed=trial, replays=0).posterior
        seconds.append(time.perf_counter() - started)
        converged += posterior.attrs["status"] == "ok"
        true = np.hstack([values.ravel() for values in truth.values()])
        names = [
            f"{name}[{index}]" for name, values in truth.items() for index in range(values.size)
        ]
        draws = np.hstack(
            [posterior[name].values.reshape(-1, values.size) for name, values in truth.items()]
        )
        thinned = draws[np.linspace(0, len(draws) - 1, RANK_DRAWS).round().astype(int)]
        tails = abs(2 * (draws < true).mean(axis=0) - 1)
        ranks = dict(zip(names, (thinned < true).sum(axis=0), strict=True))
        records.append({"ranks": ranks, "covered": [np.mean(tails <= level) for level in LEVELS]})
    found = assess(records)
    return (
        f"{found.verdict} on {len(names)} quantities {found.rejected}; covers {found.coverage.round(3)}; "
        f"{converged} of {trials} converged; median {np.median(seconds):.1f} s, at most {max(seconds):.0f} s"
    )


def main(trials: int = TRIALS) -> None:
    for name, function, draw in (
        ("population", "population", population),
        ("horseshoe", "model", horseshoe),
    ):
        print(
            f"  {name}: {calibrate(documented(f'{name}.py', function), draw, trials)}", flush=True
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
