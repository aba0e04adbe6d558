"""A posterior's time as the arms grow tenfold, and its memory at d = 16 with 40,000 arms."""

import resource
import sys
import time

import irlbench

LOGS = 8


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def demonstration(d: int, n_arms: int, trial: int) -> irlbench.Demonstration:
    instance = irlbench.make_instance(d=d, n_arms=n_arms, trial=trial)
    return irlbench.demonstrate(instance, trial=trial).demonstration


def main() -> None:
    previous = None
    for n_arms in (400, 4000, 40_000):
        logs = [demonstration(6, n_arms, trial) for trial in range(LOGS + 1)]
        irlbench.estimate(logs.pop())  # compiles
        started = time.process_time()
        for log in logs:
            irlbench.estimate(log)
        seconds = (time.process_time() - started) / LOGS
        ratio = f", {seconds / previous:.1f} times the last" if previous else ""
        print(f"  d=6, {n_arms} arms: {seconds:.2f} s{ratio}", flush=True)
        previous = seconds
    large = irlbench.estimate(demonstration(16, 40_000, 0))
    seconds = large.diagnostics["sampling_seconds"]
    print(f"  d=16, 40000 arms: {large.status} in {seconds:.0f} s, peak {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
