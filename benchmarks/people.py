"""People searching a grid of 64 options: `python -m benchmarks.people FOLDER [people]`.

The folder has `choices.csv.gz` and `means.csv.gz`, from the data of Wu, Schulz, Garvert, Meder and
Schuck (2020) at https://github.com/charleywu/cognitivemaps. The first has a row for each choice,
with `subject, task, block, trial, environment, map, x, y`. The second has `environment, map, x, y, mean`.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import irlbench
from irlbench.evaluation.directions import direction_scores
from irlbench.evaluation.statistics import mean_interval

PEOPLE, MAP = 10, ["environment", "map"]
GRID = np.array(list(product(range(8), repeat=2)))
CENTRES, WIDTH = np.array(list(product([0.5, 3.5, 6.5], repeat=2))), 2.0
RADIAL = np.exp(-((GRID[:, None] - CENTRES) ** 2).sum(axis=2) / (2 * WIDTH**2))
LAYOUT = irlbench.Layout(columns={"session": ["task", "block"]})


def measure(choices: pd.DataFrame, maps: pd.DataFrame) -> list[dict[str, object]]:
    """Fit one person's blocks as sessions. Each block starts with an option that is shown to them."""
    log = choices[["task", "block"]].assign(arm=8 * choices["x"] + choices["y"])
    sessions = irlbench.read_demonstrations(RADIAL, log, "auto", forced=1, layout=LAYOUT)
    learner, lines = irlbench.compare_learners(next(iter(sessions.values())))["learner"][0], []
    for (task, block), own in choices.groupby(["task", "block"]):
        seen, means = sessions["", f"{task}/{block}"], maps.loc[tuple(own.iloc[0][MAP])]["mean"]
        found, logit = (irlbench.estimate(seen, name) for name in ("bayes", "logit"))
        line = {"learner": learner, "status": found.status, "subject": own["subject"].iloc[0]}
        line["counts"] = spearmanr(seen.log.counts, means)[0]
        line["logit"] = spearmanr(RADIAL @ logit.theta, means)[0]
        if found.status == "ok":
            # The maps are not linear, so the truth is the nearest θ.
            nearest = np.linalg.lstsq(RADIAL - RADIAL.mean(axis=0), means - means.mean())[0]
            line["covered"] = direction_scores(seen, found, nearest)["direction_coverage_90"]
            line["bayes"] = spearmanr(RADIAL @ found.theta, means)[0]
        lines.append(line)
    return lines


def main(folder: str, people: int | str = PEOPLE) -> None:
    choices, means = (pd.read_csv(Path(folder) / f"{name}.csv.gz") for name in ("choices", "means"))
    choices = choices[choices["subject"].isin(np.unique(choices["subject"])[: int(people)])]
    maps = means.sort_values([*MAP, "x", "y"]).set_index(MAP)
    by_person = choices.sort_values(["task", "block", "trial"]).groupby("subject")
    lines = pd.DataFrame(line for _, own in by_person for line in measure(own, maps))
    print(f"  blocks: {lines['status'].value_counts().to_dict()}")
    print(
        f"  best learners: {lines.groupby('subject')['learner'].first().value_counts().to_dict()}"
    )
    answered = lines[lines["status"] == "ok"].groupby("subject").mean(numeric_only=True)
    for name in ("bayes", "counts", "logit"):
        print(f"  rank correlation, {name}: {mean_interval(answered[name]).text('.2f')}")
    print(f"  the direction's intervals cover: {mean_interval(answered['covered']).text('.2f')}")


if __name__ == "__main__":
    main(*sys.argv[1:])
