"""A fit's time and memory on a million rounds of 10 offers at d = 10, beside 100,000 rounds."""

import irlbench
from benchmarks.scaling import peak_gigabytes
from irlbench.evaluation.directions import direction_scores


def seconds(rounds: int) -> float:
    instance = irlbench.make_instance("contextual", d=10, n_arms=10)
    seen = irlbench.demonstrate(instance, "linucb", alpha=1.0, horizon=rounds).demonstration
    found = irlbench.estimate(seen)
    taken = found.diagnostics["sampling_seconds"]
    print(
        f"  {rounds:,} rounds: {found.status} in {taken:.1f} s, peak {peak_gigabytes():.2f} GB so far, "
        f"the direction within {direction_scores(seen, found, instance.theta)['direction_z']:.1f} sds",
        flush=True,
    )
    return taken


if __name__ == "__main__":
    short, long = seconds(100_000), seconds(1_000_000)
    print(f"  ten times the rounds take {long / short:.1f} times as long")
