"""People searching a grid of 64 options: `python -m benchmarks.people FOLDER [people]`.

The folder has `choices.csv.gz` and `means.csv.gz`, from the data of Wu, Schulz, Garvert, Meder and
Schuck (2020) at https://github.com/charleywu/cognitivemaps. The first has a row for each choice,
with `subject, task, block, trial, environment, map, x, y`. The second has `environment, map, x, y, mean`.
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import irlbench
from irlbench.evaluation.statistics import mean_interval

PEOPLE = 20
# Each person's fifth block of each task, by when they know the game.
BLOCK = 5
GRID = np.array(list(product(range(8), repeat=2)))
CENTRES, WIDTH = np.array(list(product([0.5, 3.5, 6.5], repeat=2))), 2.0
RADIAL = np.exp(-((GRID[:, None] - CENTRES) ** 2).sum(axis=2) / (2 * WIDTH**2))
LEARNERS = {
    "linucb": {"alpha": "unknown", "explore": "unknown"},
    "lints": {"scale": "unknown", "explore": "unknown"},
    "epsilon_greedy": {"explore": "unknown"},
    "softmax": {"temperature": "unknown"},
    "gradient": {"learning_rate": "unknown", "temperature": "unknown"},
}


def measure(choices: pd.DataFrame, means: pd.DataFrame) -> dict[str, object]:
    pulled = (8 * choices["x"] + choices["y"]).to_numpy()
    truth = means.sort_values(["x", "y"])["mean"]
    line: dict[str, object] = {
        "counts": spearmanr(np.bincount(pulled, minlength=len(GRID)), truth)[0]
    }
    fits, logs = {}, {}
    for name, settings in LEARNERS.items():
        logs[name] = irlbench.read_demonstration(
            RADIAL, pulled, name, noise_sd="unknown", forced=1, **settings
        )
        # Every learner's evidence is wanted, whether or not it passes the check.
        fits[name] = irlbench.estimate(replace(logs[name], recorded=False))
        line[name] = fits[name].diagnostics.get("log_evidence", np.nan)
    best = pd.Series({name: line[name] for name in LEARNERS}).idxmax()
    for name, found in (("bayes", fits[best]), ("logit", irlbench.estimate(logs[best], "logit"))):
        line[name] = spearmanr(RADIAL @ found.theta, truth)[0]
    return line | {
        "best": best,
        "ok": fits[best].status == "ok",
        "fits": irlbench.check_fit(logs[best]) is None,
    }


def main(folder: str, people: int | str = PEOPLE) -> None:
    choices, means = (pd.read_csv(Path(folder) / f"{name}.csv.gz") for name in ("choices", "means"))
    first = choices["subject"].isin(np.unique(choices["subject"])[: int(people)])
    maps = means.groupby(["environment", "map"])
    blocks = choices[first & (choices["block"] == BLOCK)].sort_values("trial")
    lines = pd.DataFrame(
        measure(own, maps.get_group(key[2:]))
        for key, own in blocks.groupby(["subject", "task", "environment", "map"])
    )
    for name in ("bayes", "counts", "logit"):
        print(f"  rank correlation, {name}: {mean_interval(lines[name]).text('.2f')}")
    print(f"  bayes less counts: {mean_interval(lines['bayes'] - lines['counts']).text('.2f')}")
    print(f"  best in so many of {len(lines)} blocks: {lines['best'].value_counts().to_dict()}")
    print(f"  mean log evidence: {lines[list(LEARNERS)].mean().round(1).to_dict()}")
    print(f"  fits that gave no evidence: {lines[list(LEARNERS)].isna().sum().to_dict()}")
    print(f"  converged: {lines['ok'].sum()}; not refused by the check: {lines['fits'].sum()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
