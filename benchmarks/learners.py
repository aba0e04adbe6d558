"""LinGapE's steps a second on `hard` beside a plain NumPy loop, and their cost as arms are added."""

import time

import numpy as np

import irlbench
from benchmarks import plain_learners
from irlbench.learners.lingape import LinGapE

REPEATS = 3


def seconds_a_step(instance: irlbench.Instance, horizon: int) -> float:
    learner, rng = LinGapE(epsilon=0, horizon=horizon), np.random.default_rng(0)
    learner.play(instance.arms.vectors, instance.theta, 1.0, rng)
    started = time.perf_counter()
    log = learner.play(instance.arms.vectors, instance.theta, 1.0, rng).log
    return (time.perf_counter() - started) / (log.rounds - len(instance.arms))


def main() -> None:
    hard, noise = irlbench.make_instance("hard", d=5), np.random.default_rng(0).normal(size=20_000)
    ours = plain = 0.0
    for _ in range(REPEATS):
        ours += seconds_a_step(hard, 300_000) / REPEATS
        started = time.perf_counter()
        pulls = plain_learners.lingape(hard.arms.vectors, hard.theta, 1.0, noise, len(noise), 0)
        plain += (time.perf_counter() - started) / len(pulls) / REPEATS
    print(
        f"  hard: {1 / ours:,.0f} steps a second, NumPy {1 / plain:,.0f}: {plain / ours:.1f} times"
    )
    for n_arms in (100, 1000, 10_000):
        step = seconds_a_step(irlbench.make_instance(d=5, n_arms=n_arms), n_arms + 5000)
        print(f"  {n_arms} arms: {step * 1e6:.1f} µs a step, {step * 1e9 / n_arms:.0f} ns an arm")


if __name__ == "__main__":
    main()
