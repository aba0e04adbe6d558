"""Logs of real libraries: `libraries [stated|named|auto|propensities] [logs] [kind …]`."""

import logging
import sys
import time
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

import irlbench
from benchmarks.library_logs import CONTEXT, NOISE_SD, Made, make_log
from irlbench.catalog import default_settings
from irlbench.evaluation.directions import direction_scores

LOGS = 50
# For each kind: the preset, what else is stated, and the family that `auto` should name.
KINDS: dict[str, tuple[str, dict[str, Any], str]] = {
    "mabwiser-linucb": ("mabwiser_linucb", {}, "linucb"),
    "mabwiser-linucb-batch": ("mabwiser_linucb", {"batch": 50}, "linucb"),
    "mabwiser-linucb-clicks": ("mabwiser_linucb", {"rewards": "binary", "baseline": 0.5}, "linucb"),
    "mabwiser-lints": ("mabwiser_lints", {"scale": 0.5}, "lints"),
    "mabwiser-lingreedy": ("mabwiser_lingreedy", {}, "epsilon_greedy"),
    "obp-linucb": ("obp_linucb", {"alpha": 1.0}, "linucb"),
    "obp-lints": ("obp_lints", {}, "lints"),
    "contextualbandits-linucb": ("contextualbandits_linucb", {}, "linucb"),
    "river-linucb": ("river_linucb", {}, "linucb"),
    "vw-epsilon": ("vw", {"explore": 0.1}, "vw"),
    "vw-softmax": ("vw", {"temperature": 0.1}, "vw"),
}


def read(made: Made, kind: str, mode: str) -> irlbench.Demonstration:
    preset, stated, _ = KINDS[kind]
    log = (
        made.log if mode == "propensities" else made.log.drop(columns="propensity", errors="ignore")
    )
    layout = irlbench.Layout(context=() if "chosen" in log else CONTEXT)
    if mode == "auto":
        return irlbench.read_demonstration(None, log, "auto", layout=layout)
    if mode == "named":
        return irlbench.read_demonstration(None, log, preset, layout=layout)
    # The libraries ran with their defaults, which count only if they are stated.
    stated = default_settings("demonstrator", preset) | stated
    return irlbench.read_demonstration(
        None, log, preset, layout=layout, noise_sd=NOISE_SD, **stated
    )


def measure(kind: str, mode: str, seed: int) -> dict[str, Any]:
    made = make_log(kind, seed)
    seen, started = read(made, kind, mode), time.perf_counter()
    found = irlbench.estimate(seen)
    line = {
        "seconds": time.perf_counter() - started,
        "ok": found.status == "ok",
        "warned": bool(found.warnings),
    }
    theta, pooled = (np.array([x.get(name, 0.0) for name in seen.features]) for x in made[1:])
    others = {name: irlbench.estimate(seen, name) for name in ("logit", "late_logit")}
    for name, other in (others | {"pooled": irlbench.Estimate(pooled)}).items():
        line[name] = direction_scores(seen, other, theta)["direction_error"]
    if mode == "auto":
        line["named"] = irlbench.compare_learners(seen)["learner"][0]
        line["right"] = line["named"] == KINDS[kind][2]
    return line if found.theta is None else line | direction_scores(seen, found, theta)


def main(mode: str = "", logs: int | str = LOGS, *kinds: str, first: int = 1000) -> None:
    logging.disable(logging.WARNING)
    for each in [mode] if mode else ["stated", "propensities", "auto"]:
        for kind in kinds or [x for x in KINDS if each != "propensities" or x.startswith("vw")]:
            lines = pd.DataFrame([measure(kind, each, first + seed) for seed in range(int(logs))])
            means = lines.mean(numeric_only=True).round(3).to_dict()
            named = dict(Counter(lines["named"])) if "named" in lines else ""
            print(f"  {each}, {kind}: {means} {named}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
