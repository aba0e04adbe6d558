"""`tolerant` on logs that lack rounds, or whose learner cut corners: `tolerant [logs]`."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import irlbench
from irlbench.evaluation.directions import direction_scores
from irlbench.evaluation.scores import score
from irlbench.learners.elimination.criterion import survives
from irlbench.learners.phased_elimination.rule import PAPER_THRESHOLD, accuracy

LOGS = 20
LEARNERS = {
    "linucb": ("l2", 10, {"alpha": 1.0, "horizon": 300}),
    "lingape": ("l2", 10, {"epsilon": 0.2}),
    "lints": ("contextual", 4, {"scale": 1.0, "horizon": 300}),
}


def with_rounded_down_pulls(instance, seed, phases=5, noise_sd=0.2):
    """Phased elimination on dense designs, which rounds its pulls down but fits with the planned ones."""
    rng, vectors = np.random.default_rng(seed), instance.arms.vectors
    (n_arms, d), active = vectors.shape, np.ones(len(vectors), dtype=bool)
    pulls, eliminated = [], []
    for phase in range(1, phases + 1):
        design = active / active.sum()
        for _ in range(300):
            design *= (vectors @ np.linalg.pinv((vectors.T * design) @ vectors) * vectors).sum(1)
            design /= design.sum()
        planned = design * 2 * d * np.log(100 * n_arms * phase * (phase + 1)) / accuracy(phase) ** 2
        counts = planned.astype(int)
        rewards = counts * instance.means + noise_sd * np.sqrt(counts) * rng.normal(size=n_arms)
        fit = np.linalg.pinv((vectors.T * planned) @ vectors) @ (rewards @ vectors)
        kept = survives(vectors @ fit, active, PAPER_THRESHOLD * accuracy(phase))
        pulls.append(counts)
        eliminated.append(active & ~kept)
        active = kept
    return irlbench.PhaseLog(np.array(pulls), np.array(eliminated))


def damaged(log, fault, rng):
    if fault == "a fifth late":
        return log.take(slice(log.rounds // 5, None))
    lost = rng.choice(log.rounds, max(log.rounds // 50, 1), replace=False)
    return log.take(np.delete(np.arange(log.rounds), lost))


def report(name, pairs):
    lines = []
    for seen, instance in pairs:
        found = irlbench.estimate(seen, "tolerant")
        line = {"ok": found.status == "ok"} | score(found, instance)
        if found.theta is not None and not found.rests_on:
            turned = direction_scores(seen, found, instance.theta)
            line |= {"coverage_90": turned["direction_coverage_90"], "max_z": turned["direction_z"]}
        lines.append(line)
    frame = pd.DataFrame(lines)
    means = frame[["ok", "rel_error", "coverage_90"]].mean().round(2).to_dict()
    print(f"  {name}: {means}, over 4 sds in {(frame['max_z'] > 4).sum()}", flush=True)


def main(logs=LOGS, seed=0):
    from benchmarks.model_check import as_frame

    trials, seed, rng = range(int(logs)), int(seed), np.random.default_rng(0)
    instances = [irlbench.make_instance(d=3, n_arms=200, seed=seed, trial=x) for x in trials]
    frames = [as_frame(with_rounded_down_pulls(x, trial)) for trial, x in enumerate(instances)]
    report(
        "pulls rounded down",
        [
            (irlbench.read_demonstration(x.arms, y, noise_sd=0.2), x)
            for x, y in zip(instances, frames, strict=True)
        ],
    )
    for name, (family, n_arms, settings) in LEARNERS.items():
        runs = [
            irlbench.demonstrate(
                irlbench.make_instance(family, d=3, n_arms=n_arms, seed=seed, trial=x),
                name,
                trial=x,
                **settings,
            )
            for x in trials
        ]
        for fault in ("2% lost", "a fifth late"):
            logs = [damaged(run.demonstration.log, fault, rng) for run in runs]
            pairs = zip(runs, logs, strict=True)
            report(
                f"{name}, {fault}",
                [(replace(x.demonstration, log=y), x.instance) for x, y in pairs],
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
