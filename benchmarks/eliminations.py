"""Logs of elimination learners, read back as a user's: how often do 90% intervals cover?

Usage: python -m benchmarks.eliminations [logs] [seed] [kind …]. There are 100 arms on the sphere at
d = 4, θ ~ N(0, I/d), and the noise is 1. Where θ's length is unknown, its direction is judged.
"""

import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import irlbench
from benchmarks.model_check import as_frame
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.evaluation.directions import unit
from irlbench.learners.phased_elimination import PhasedElimination

LOGS, SEED, PHASES, ARMS, D = 200, 2027, 5, 100, 4
MOST_STEPS = 20_000


@dataclass(frozen=True)
class OrdinarySolver(PhasedElimination):
    """Frank–Wolfe from a few arms, until no leverage is more than the `tolerance` over the optimum."""

    tolerance: float = 0.01

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        from scipy.linalg import orth, qr

        points = vectors[active] @ orth(vectors[active].T)
        rank, design = points.shape[1], np.zeros(len(points))
        design[qr(points.T, pivoting=True, mode="r")[1][:rank]] = 1 / rank
        for _ in range(MOST_STEPS):
            leverages = (points @ np.linalg.inv((points.T * design) @ points) * points).sum(axis=1)
            if (top := leverages.max()) <= (1 + self.tolerance) * rank:
                break
            step = (top / rank - 1) / (top - 1)
            design *= 1 - step
            design[leverages.argmax()] += step
        counts = np.zeros(len(vectors), dtype=np.int64)
        counts[active] = np.ceil(design * self.budget(phase, *vectors.shape))
        return counts


# Each learner, with the settings that make it.
FORMS: dict[str, tuple[str, dict[str, Any]]] = {
    "gap": ("elimination", {"rule": "gap", "memory": "phase"}),
    "batched": ("elimination", {"rule": "gap", "memory": "all", "regularization": 1.0}),
    "rage": ("rage", {}),
    "leader": ("elimination", {"rule": "leader", "memory": "phase"}),
    "interval": ("elimination", {"rule": "interval", "memory": "all"}),
}
SOLVERS = {"pulls/1%": 0.01, "pulls/5%": 0.05}
KINDS = (
    *(f"{form}/{mode}" for mode in ("stated", "unknown") for form in FORMS),
    *SOLVERS,
    "any/unstated",
)


def read_back(kind: str, instance: irlbench.Instance, **trial: Any) -> irlbench.Demonstration:
    vectors = instance.arms.vectors
    if kind in SOLVERS:
        solver = OrdinarySolver(phases=PHASES, tolerance=SOLVERS[kind])
        run = irlbench.demonstrate(instance, solver, noise_sd=1.0, view="actions", **trial)
        frame = as_frame(run.demonstration.phase_log)
        return irlbench.read_demonstration(vectors, frame, "phased_elimination", noise_sd=1.0)
    form, mode = kind.split("/")
    name, settings = FORMS.get(form) or list(FORMS.values())[trial["trial"] % len(FORMS)]
    run = irlbench.demonstrate(instance, name, noise_sd=1.0, phases=PHASES, **trial, **settings)
    frame = as_frame(run.demonstration.phase_log)
    if mode == "unstated":
        return irlbench.read_demonstration(vectors, frame)
    learner: Any = run.demonstration.learner
    stated = dict(learner.criterion(PHASES, ARMS)._asdict())
    stated["thresholds"] = [learner.played_threshold(x + 1, ARMS) for x in range(PHASES)]
    if mode == "unknown":
        return irlbench.read_demonstration(vectors, frame, **stated | {"thresholds": None})
    return irlbench.read_demonstration(vectors, frame, noise_sd=1.0, **stated)


def measured(kind: str, seed: int, trial: int) -> dict[str, float]:
    instance = irlbench.make_instance("gaussian", d=D, n_arms=ARMS, seed=seed, trial=trial)
    seen, started = read_back(kind, instance, seed=seed, trial=trial), time.process_time()
    found = irlbench.estimate(seen, seed=seed, trial=trial)
    if found.status != "ok" or found.posterior is None:
        print(f"    trial {trial} is {found.status}: {found.detail[:200]}", flush=True)
        return {"declined": 1.0}
    draws, truth = found.posterior.theta, instance.theta
    if not found.rests_on:
        draws, truth = unit(draws), unit(truth)
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return {
        "declined": 0.0,
        "covered": ((low < truth) & (truth < high)).mean(),
        "far": float((abs(draws.mean(axis=0) - truth) > 4 * draws.std(axis=0)).any()),
        "seconds": time.process_time() - started,
    }


def main(logs: int = LOGS, seed: int = SEED, kinds: list[str] | None = None) -> None:
    for kind in kinds or KINDS:
        with threadpool_limits(1):
            rows = pd.DataFrame([measured(kind, seed, trial) for trial in range(logs)])
        print(
            f"  {kind}: covers {rows['covered'].mean():.1%} ± {rows['covered'].sem():.1%}; of {logs} logs, "
            f"{rows['far'].sum():.0f} are over 4 sds off and {rows['declined'].sum():.0f} declined; "
            f"the median fit takes {rows['seconds'].median():.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), kinds=sys.argv[3:])  # type: ignore[arg-type,misc]
