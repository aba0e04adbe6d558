"""Logs as production keeps them: a window, a warm start, a sample, nightly retraining and slates.

Usage: python -m benchmarks.production [logs] [seed] [stated|unstated] [kind …]. A LinUCB with a model
for each arm is written out here, apart from the product's. `stated` gives its noise and `alpha`.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import irlbench
from irlbench.evaluation.directions import direction_scores

LOGS, SEED, NOISE, CONTEXT = 100, 2028, 0.3, ["c0", "c1", "c2"]
# Nightly retraining misses the rewards that have not arrived, which take so many rounds on average.
MEAN_DELAY = 20


class Kind(NamedTuple):
    """It plays the first `uniform` rounds at random, and logs a `share` of those after `skipped`."""

    rounds: int
    skipped: int = 0
    uniform: int = 0
    share: float = 1.0
    arms: int = 4
    slate: int = 1
    is_nightly: bool = False


KINDS = {
    "window": Kind(6000, skipped=5000),
    "warm-start": Kind(3000, skipped=2000, uniform=2000),
    "sample": Kind(8000, share=0.1),
    "nightly": Kind(2000, is_nightly=True),
    "slate": Kind(400, arms=8, slate=3),
}


class Made(NamedTuple):
    """A log, with θ and the ridge fit on every reward."""

    log: pd.DataFrame
    theta: np.ndarray
    pooled: np.ndarray


def make_log(kind: Kind, rng: np.random.Generator) -> Made:
    theta = rng.normal(0, 3**-0.5, (kind.arms, 3))
    grams, sums = np.tile(np.eye(3), (kind.arms, 1, 1)), np.zeros((kind.arms, 3, 1))
    inverses, waiting, rows, version, next_fit = grams.copy(), [], [], 0, kind.arms

    def learn(now: float) -> None:
        for _, arm, context, reward in (x for x in waiting if x[0] <= now):
            grams[arm] += np.outer(context, context)
            sums[arm, :, 0] += reward * context
        waiting[:] = [x for x in waiting if x[0] > now]

    for t, context in enumerate(rng.normal(0, 3**-0.5, (kind.rounds, 3))):
        scores = (inverses @ sums)[..., 0] @ context + np.sqrt(inverses @ context @ context)
        shown = np.argsort(-scores, kind="stable")[: kind.slate]
        if t < kind.uniform or (t < kind.arms and kind.slate == 1):
            shown = [rng.integers(kind.arms) if t >= kind.arms else t]
        for position, arm in enumerate(shown, 1):
            delay = rng.exponential(MEAN_DELAY) if kind.is_nightly and version else 0
            waiting.append((t + delay, arm, context, theta[arm] @ context + rng.normal(0, NOISE)))
            rows.append([t + 1, position, version, "ABCDEFGH"[arm], *context])
        if not kind.is_nightly or t + 1 == next_fit:
            learn(t)
            inverses, version, next_fit = (
                np.linalg.inv(grams),
                version + 1,
                t + rng.integers(80, 300),
            )
    learn(np.inf)
    log = pd.DataFrame(rows, columns=["round", "position", "model_version", "arm", *CONTEXT])
    log = log[(log["round"] > kind.skipped) & (rng.random(len(log)) < kind.share)]
    hidden = ["round"] * bool(kind.skipped) + ["position"] * (kind.slate == 1)
    log = log.drop(columns=hidden + ["model_version"] * (not kind.is_nightly))
    return Made(log, theta.ravel(), np.linalg.solve(grams, sums).ravel())


def read(log: pd.DataFrame, n_arms: int, **settings: object) -> irlbench.Demonstration:
    arms, layout = pd.DataFrame({"arm": [*"ABCDEFGH"[:n_arms]]}), irlbench.Layout(context=CONTEXT)
    return irlbench.read_demonstration(arms, log, "mabwiser_linucb", layout=layout, **settings)


def measured(kind: Kind, is_stated: bool, rng: np.random.Generator) -> dict[str, float]:
    log, theta, pooled = make_log(kind, rng)
    seen = read(log, kind.arms, **({"noise_sd": NOISE, "alpha": 1.0} if is_stated else {}))
    found = irlbench.estimate(seen)
    if found.status != "ok":
        print(f"    {found.status}: {found.detail[:200]}", flush=True)
        return {"declined": 1.0}
    scores = direction_scores(seen, found, theta)
    rivals = {"logit": irlbench.estimate(seen, "logit"), "pooled": irlbench.Estimate(pooled)}
    return {
        "declined": 0.0,
        "covered": scores["direction_coverage_90"],
        "far": float(scores["direction_z"] > 4),
        "bayes": scores["direction_error"],
    } | {name: direction_scores(seen, x, theta)["direction_error"] for name, x in rivals.items()}


def main(logs: str = str(LOGS), seed: str = str(SEED), mode: str = "stated", *kinds: str) -> None:
    for name in kinds or KINDS:
        streams = np.random.default_rng(int(seed)).spawn(int(logs))
        with threadpool_limits(1):
            rows = pd.DataFrame([measured(KINDS[name], mode == "stated", rng) for rng in streams])
        errors = ", ".join(f"{x} {rows[x].mean():.3f}" for x in ("bayes", "logit", "pooled"))
        print(
            f"  {name}: the direction's error is {errors}; covers {rows['covered'].mean():.1%} ± "
            f"{rows['covered'].sem():.1%}; of {logs} logs, {rows['far'].sum():.0f} are over 4 sds off "
            f"and {rows['declined'].sum():.0f} declined",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
