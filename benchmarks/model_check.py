"""How often the model check refuses true logs and wrong ones, and the tolerant estimator's error."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import irlbench
from irlbench import Demonstration, Layout, PhaseLog, StepLog

# Each is used for an equal share of the logs.
SETTINGS = (
    ("phased_elimination", "decisions", 6, 4000),
    ("phased_elimination", "actions", 3, 400),
    ("lingape", "decisions", 4, 20),
    ("linucb", "actions", 4, 20),
    ("lints", "actions", 4, 20),
)
FAULTS = ("random pulls", "shuffled ids", "another learner")
OTHER = {"phased_elimination": "linucb", "lingape": "linucb", "linucb": "lints", "lints": "linucb"}


def as_frame(log: PhaseLog | StepLog) -> pd.DataFrame:
    if isinstance(log, StepLog):
        frame = pd.DataFrame({"arm": log.pulled})
        if log.pairs is not None:
            frame[["leader", "challenger"]] = np.where(log.pairs < 0, np.nan, log.pairs)
        return frame
    marks = np.zeros_like(log.pulls) if log.eliminated is None else log.eliminated
    phases, arms = np.nonzero(log.pulls | marks)
    frame = pd.DataFrame({"phase": phases + 1, "arm": arms, "pulls": log.pulls[phases, arms]})
    return frame.assign(eliminated=marks[phases, arms]) if log.has_decisions else frame


def logs(trials: int, sizes: tuple = SETTINGS) -> Iterator[tuple[str, str, Demonstration]]:
    """A true log and a wrong one for each trial, both as a user would hand them over."""
    for trial in range(trials):
        learner, view, d, n_arms = sizes[trial % len(sizes)]
        fault = FAULTS[trial // len(sizes) % 3]
        instance = irlbench.make_instance(d=d, n_arms=n_arms, trial=trial)
        rng = np.random.default_rng(trial)
        log = irlbench.demonstrate(instance, learner, view=view, trial=trial).demonstration.log
        arms = instance.arms
        yield learner, "true", irlbench.read_demonstration(arms, as_frame(log), learner)
        if fault == "random pulls":
            log = StepLog(rng.integers(n_arms, size=min(log.rounds, 50_000)), n_arms)
        elif fault == "shuffled ids":
            arms = replace(arms, vectors=rng.permutation(arms.vectors))
        else:
            log = irlbench.demonstrate(instance, OTHER[learner], trial=trial).demonstration.log
        yield learner, fault, irlbench.read_demonstration(arms, as_frame(log), learner)


def with_flips(run: irlbench.Run, share: float, rng: np.random.Generator) -> pd.DataFrame:
    frame = as_frame(run.demonstration.log)
    frame.loc[rng.choice(len(frame), round(share * len(frame)), replace=False), "eliminated"] ^= (
        True
    )
    return frame


def main() -> None:
    total, refused = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for learner, fault, demonstration in logs(100):
        total[learner, fault] += 1
        refused[learner, fault] += irlbench.check_fit(demonstration) is not None
    for (learner, fault), count in sorted(total.items()):
        print(f"  {learner}, {fault}: {refused[learner, fault]} of {count} refused")
    wrong = sum(count for (_, fault), count in refused.items() if fault != "true")
    print(
        f"  refused {refused.total() - wrong} of 100 true logs, and {wrong} of 100 wrong ones",
        flush=True,
    )
    for label, share, decimals in (
        ("1% of rows flipped", 0.01, 17),
        ("features rounded to 0.01", 0, 2),
    ):
        errors, statuses = [], Counter[str]()
        for trial in range(10):
            run = irlbench.demonstrate(irlbench.make_instance(trial=trial), trial=trial)
            frame = with_flips(run, share, np.random.default_rng(trial))
            vectors = run.instance.arms.vectors
            found = irlbench.estimate(
                irlbench.read_demonstration(
                    vectors.round(decimals), frame, "phased_elimination", layout=Layout(repair=True)
                ),
                "tolerant",
            )
            statuses[found.status] += 1
            errors.append(
                np.nan
                if found.theta is None
                else irlbench.relative_error(found.theta, run.instance.theta)
            )
        print(
            f"  tolerant, {label}: mean error {np.mean(errors):.4f}, "
            f"worst {np.max(errors):.4f}, {dict(statuses)}"
        )


if __name__ == "__main__":
    main()
