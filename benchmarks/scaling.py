"""A posterior's time as the arms grow tenfold, and in many dimensions."""

import resource
import sys
import time

import irlbench

LOGS = 8
LARGE = (("phased_elimination", 16, 40_000), ("phased_elimination", 32, 4000), ("linucb", 20, 20))


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def demonstration(d: int, n_arms: int, trial: int) -> irlbench.Demonstration:
    instance = irlbench.make_instance(d=d, n_arms=n_arms, trial=trial)
    return irlbench.demonstrate(instance, trial=trial).demonstration


def main() -> None:
    previous = None
    for n_arms in (400, 4000, 40_000, 400_000):
        logs = [demonstration(6, n_arms, trial) for trial in range(LOGS + 1)]
        irlbench.estimate(logs.pop())  # compiles
        started = time.process_time()
        for log in logs:
            irlbench.estimate(log)
        seconds = (time.process_time() - started) / LOGS
        ratio = f", {seconds / previous:.1f} times the last" if previous else ""
        print(f"  d=6, {n_arms} arms: {seconds:.2f} s{ratio}", flush=True)
        previous = seconds
    for learner, d, n_arms in LARGE:
        run = irlbench.demonstrate(irlbench.make_instance(d=d, n_arms=n_arms), learner)
        started = time.perf_counter()
        status = irlbench.estimate(run.demonstration).status
        print(
            f"  {learner}, d={d}, {n_arms} arms: {status} in {time.perf_counter() - started:.0f} s "
            f"with its compilation, peak {peak_gigabytes():.2f} GB so far",
            flush=True,
        )


if __name__ == "__main__":
    main()
