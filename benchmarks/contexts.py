"""The cost of expectation propagation: beside the default posterior, and on long and wide logs.

Coverage is in `libraries`.
"""

import time
import tracemalloc

import numpy as np

import irlbench
from irlbench.evaluation.directions import direction_scores

REPEATS = 7
SIZES = ((10, 1000), (10, 10_000), (10, 100_000), (1000, 200))


def seconds(run: irlbench.Run) -> float:
    started = time.perf_counter()
    irlbench.estimate(run.demonstration)
    return time.perf_counter() - started


def main() -> None:
    pairs = []
    for trial in range(REPEATS + 1):
        per_arm = irlbench.make_instance("per_arm", d=3, n_arms=4, trial=trial)
        ours = irlbench.demonstrate(per_arm, "linucb", alpha=1.0, noise_sd=0.3, trial=trial)
        pairs.append(
            [
                seconds(ours),
                seconds(irlbench.demonstrate(irlbench.make_instance(trial=trial), trial=trial)),
            ]
        )
    ours, default = np.median(pairs[1:], axis=0)
    print(
        f"  1000 rounds, 12 unknowns: {ours:.2f} s, {ours / default:.1f} times the default posterior"
    )
    for d, rounds in SIZES:
        instance = irlbench.make_instance("contextual", d=d, n_arms=10)
        run = irlbench.demonstrate(instance, "linucb", alpha=1.0, noise_sd=0.3, horizon=rounds)
        tracemalloc.start()
        found = irlbench.estimate(run.demonstration)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"  d = {d}, {rounds:,} rounds: {found.status} in "
            f"{found.diagnostics['sampling_seconds']:.2f} s and {peak / 1e6:.0f} MB, "
            f"{direction_scores(run.demonstration, found, instance.theta)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
