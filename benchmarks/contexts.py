"""The filter's cost: beside the default posterior, and on a long log. Coverage is in `libraries`."""

import resource
import time

import numpy as np

import irlbench
from irlbench.evaluation.directions import direction_scores

REPEATS = 7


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
    filtered, default = np.median(pairs[1:], axis=0)
    print(
        f"  1000 rounds, 12 unknowns: {filtered:.2f} s, {filtered / default:.1f} times the default posterior"
    )
    instance = irlbench.make_instance("contextual", d=10, n_arms=10)
    for rounds in (100, 10_000, 100_000):
        seen = irlbench.demonstrate(
            instance, "linucb", alpha=1.0, noise_sd=0.3, horizon=rounds
        ).demonstration
        found = irlbench.estimate(seen)
        print(
            f"  {rounds:,} rounds: {found.status} in {found.diagnostics['sampling_seconds']:.0f} s, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, "
            f"ESS {found.diagnostics['ess_bulk']:.0f}, {direction_scores(seen, found, instance.theta)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
