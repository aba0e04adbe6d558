"""Logs as production keeps them, from learners that are written out here, apart from the product's.

Usage: python -m benchmarks.production [logs] [seed] [stated|unstated] [kind …]. Each has a model for each
arm. `stated` gives what its owner would know: the noise and `alpha`, or what kind of clicks it earns.
"""

import sys
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import irlbench
from irlbench.evaluation.directions import direction_scores

LOGS, SEED, NOISE, CONTEXT = 100, 2032, 0.3, ["c0", "c1", "c2"]
# Nightly retraining misses the rewards that have not arrived, which take so many rounds on average.
MEAN_DELAY = 20
BATCH = 500


class Kind(NamedTuple):
    """It plays the first `uniform` rounds at random, and logs a `share` of those after `skipped`.

    Halfway through, each entry of θ moves by a normal draw with the spread `change`.
    """

    rounds: int
    skipped: int = 0
    uniform: int = 0
    share: float = 1.0
    arms: int = 4
    slate: int = 1
    is_nightly: bool = False
    change: float = 0.0
    sessions: int = 1


class Made(NamedTuple):
    """A log, with θ and a fit to every reward. With sessions, those are of the first."""

    log: pd.DataFrame
    theta: np.ndarray
    pooled: np.ndarray


KINDS = {
    "window": Kind(6000, skipped=5000),
    "warm-start": Kind(3000, skipped=2000, uniform=2000),
    "sample": Kind(8000, share=0.1),
    "nightly": Kind(2000, is_nightly=True),
    "change": Kind(1000, change=0.4),
    "slate": Kind(400, arms=8, slate=3),
    "sessions": Kind(40, sessions=10),
}


def make_log(kind: Kind, rng: np.random.Generator) -> Made:
    """Run LinUCB on Gaussian rewards."""
    if kind.sessions > 1:
        runs = [make_log(kind._replace(sessions=1), rng) for _ in range(kind.sessions)]
        return runs[0]._replace(log=pd.concat(x.log.assign(block=n) for n, x in enumerate(runs)))
    theta = rng.normal(0, 3**-0.5, (kind.arms, 3))
    grams, sums = np.tile(np.eye(3), (kind.arms, 1, 1)), np.zeros((kind.arms, 3, 1))
    inverses, estimates = grams.copy(), np.zeros((kind.arms, 3))
    waiting, rows, version, next_fit = [], [], 0, kind.arms

    def learn(now: float) -> None:
        for _, arm, context, reward in (x for x in waiting if x[0] <= now):
            grams[arm] += np.outer(context, context)
            sums[arm, :, 0] += reward * context
        waiting[:] = [x for x in waiting if x[0] > now]

    for t, context in enumerate(rng.normal(0, 3**-0.5, (kind.rounds, 3))):
        if kind.change and t == kind.rounds // 2:
            theta = rng.normal(theta, kind.change)
        scores = estimates @ context + np.sqrt(inverses @ context @ context)
        shown = np.argsort(-scores, kind="stable")[: kind.slate]
        if t < kind.uniform or (t < kind.arms and kind.slate == 1):
            shown = [rng.integers(kind.arms) if t >= kind.arms else t]
        for position, arm in enumerate(shown, 1):
            delay = rng.exponential(MEAN_DELAY) if kind.is_nightly and version else 0
            waiting.append((t + delay, arm, context, theta[arm] @ context + rng.normal(0, NOISE)))
            rows.append([t + 1, position, version, "ABCDEFGH"[arm], *context])
        if not kind.is_nightly or t + 1 == next_fit:
            learn(t)
            inverses, version = np.linalg.inv(grams), version + 1
            estimates, next_fit = (inverses @ sums)[..., 0], t + rng.integers(80, 300)
    learn(np.inf)
    log = pd.DataFrame(rows, columns=["round", "position", "model_version", "arm", *CONTEXT])
    log = log[(log["round"] > kind.skipped) & (rng.random(len(log)) < kind.share)]
    hidden = ["round"] * bool(kind.skipped) + ["position"] * (kind.slate == 1)
    log = log.drop(columns=hidden + ["model_version"] * (not kind.is_nightly))
    return Made(log, theta.ravel(), np.linalg.solve(grams, sums).ravel())


def rare_clicks(rng: np.random.Generator, rounds: int = 20_000) -> Made:
    """Run LinUCB with a constant feature, in batches, on clicks that come about 3% of the time."""
    theta = np.column_stack([rng.normal(0, 3**-0.5, (4, 3)), np.zeros(4)])
    contexts = np.column_stack([rng.normal(0, 3**-0.5, (rounds, 3)), np.ones(rounds)])
    grams, sums, pulled = np.tile(np.eye(4), (4, 1, 1)), np.zeros((4, 4, 1)), []
    for batch in np.split(contexts, [4, *range(BATCH, rounds, BATCH)]):
        widths = np.sqrt(np.einsum("ti,kij,tj->tk", batch, np.linalg.inv(grams), batch))
        arms = (batch @ np.linalg.solve(grams, sums)[..., 0].T + widths).argmax(axis=1)
        pulled += list(arms := arms if pulled else np.arange(4))
        clicks = rng.random(len(batch)) < expit((batch * theta[arms]).sum(axis=1) - 3.5)
        np.add.at(grams, arms, batch[:, None] * batch[..., None])
        np.add.at(sums, arms, (clicks[:, None] * batch)[..., None])
    return Made(_frame(pulled, contexts), theta.ravel(), np.linalg.solve(grams, sums).ravel())


def logistic_ts(rng: np.random.Generator, rounds: int = 1000) -> Made:
    """Run Thompson sampling, with Newton steps to the mode after each click."""
    theta, contexts = rng.normal(0, 2 * 3**-0.5, (4, 3)), rng.normal(0, 3**-0.5, (rounds, 3))
    precisions, modes, pulled = np.tile(np.eye(3), (4, 1, 1)), np.zeros((4, 3)), []
    for x in contexts:
        spreads = np.sqrt(np.linalg.inv(precisions) @ x @ x)
        pulled.append(arm := int(np.argmax(rng.normal(modes @ x, spreads))))
        click, mode = rng.random() < expit(theta[arm] @ x), modes[arm].copy()
        for _ in range(5):
            chance = expit(mode @ x)
            precision = precisions[arm] + chance * (1 - chance) * np.outer(x, x)
            gradient = (click - chance) * x - precisions[arm] @ (mode - modes[arm])
            mode += np.linalg.solve(precision, gradient)
        precisions[arm], modes[arm] = precision, mode
    return Made(_frame(pulled, contexts), theta.ravel(), modes.ravel())


def _frame(pulled: list[int], contexts: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(contexts[:, :3], columns=CONTEXT).assign(arm=["ABCD"[x] for x in pulled])


# How each is made, what must be said of it, and what is said only if it is `stated`.
OF_CLICKS = {
    "rare-clicks": (
        rare_clicks,
        {"intercept": True},
        {"rewards": "logistic", "batch": BATCH, "alpha": 1.0},
    ),
    "logistic-ts": (logistic_ts, {"demonstrator": "logistic_ts"}, {"scale": 1.0}),
}


def read(log: pd.DataFrame, n_arms: int, **settings: Any) -> irlbench.Demonstration:
    """Give the log, or its first session."""
    arms, columns = pd.DataFrame({"arm": [*"ABCDEFGH"[:n_arms]]}), {}
    if isinstance(log, pd.DataFrame) and "block" in log:
        columns = {"session": "block"}
    settings = {"demonstrator": "mabwiser_linucb"} | settings
    layout = irlbench.Layout(columns, context=CONTEXT)
    return next(iter(irlbench.read_demonstrations(arms, log, layout=layout, **settings).values()))


def measured(name: str, is_stated: bool, rng: np.random.Generator) -> dict[str, float]:
    kind = KINDS.get(name, Kind(0))
    usual = partial(make_log, kind), {}, {"noise_sd": NOISE, "alpha": 1.0}
    make, needed, stated = OF_CLICKS.get(name, usual)
    log, theta, pooled = make(rng)
    seen = read(log, kind.arms, **needed, **stated if is_stated else {})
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
    for name in kinds or (*KINDS, *OF_CLICKS):
        started = time.process_time()
        streams = np.random.default_rng(int(seed)).spawn(int(logs))
        with threadpool_limits(1):
            rows = pd.DataFrame([measured(name, mode == "stated", rng) for rng in streams])
        errors = ", ".join(f"{x} {rows[x].mean():.3f}" for x in ("bayes", "logit", "pooled"))
        print(
            f"  {name}, {mode}: the direction's error is {errors}; covers {rows['covered'].mean():.1%} ± "
            f"{rows['covered'].sem():.1%}; of {logs} logs, {rows['far'].sum():.0f} are over 4 sds off "
            f"and {rows['declined'].sum():.0f} declined; {time.process_time() - started:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
