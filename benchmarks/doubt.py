"""What the wider fit adds to the time of an estimate on a log that was read in, compilation apart."""

import time
from dataclasses import replace

import numpy as np

import irlbench
from irlbench.core import Assumptions
from irlbench.evaluation.doubt import doubted

REPEATS = 4
CASES = (
    ("phased_elimination", "l2", 6, 4000, {}),
    ("lingape", "l2", 3, 10, {"epsilon": 0.2}),
    ("linucb", "l2", 3, 10, {}),
    ("lints", "l2", 3, 10, {}),
    ("linucb", "per_arm", 3, 4, {"alpha": 1.0}),
    ("epsilon_greedy", "contextual", 3, 4, {"horizon": 300}),
)


def main() -> None:
    for learner, family, d, n_arms, settings in CASES:
        seconds = []
        for trial in range(REPEATS + 1):
            instance = irlbench.make_instance(family, d=d, n_arms=n_arms, trial=trial)
            run = irlbench.demonstrate(instance, learner, trial=trial, **settings)
            started = time.perf_counter()
            found = irlbench.estimate(
                seen := replace(run.demonstration, recorded=True), doubt=False
            )
            fitted = time.perf_counter()
            doubted(found, Assumptions(), seen)
            seconds.append([fitted - started, time.perf_counter() - fitted])
        fit, wider = np.median(seconds[1:], axis=0)
        print(
            f"  {learner} on {family}: {wider:.2f} s more, {wider / fit:.1f} times the fit",
            flush=True,
        )


if __name__ == "__main__":
    main()
