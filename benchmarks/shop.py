"""A sample of a shop's Thompson sampling: `python -m benchmarks.shop FOLDER`.

The folder has `bts.csv.gz` and `random.csv.gz`, the men's campaign of the Open Bandit Dataset (Saito,
Aihara, Matsutani and Narita 2020) at https://github.com/st-tech/zr-obp. Each method sees the items of
the first four fifths of the former.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import irlbench


def main(folder: str) -> None:
    log, uniform = (pd.read_csv(Path(folder) / f"{name}.csv.gz") for name in ("bts", "random"))
    items = log.sort_values("timestamp", kind="stable")["item_id"].to_numpy()
    start, end = np.split(items, [4 * len(items) // 5])
    whole = irlbench.read_demonstration(
        None, log, "beta_ts", layout=irlbench.Layout(columns={"arm": "item_id"})
    )
    print(f"  as beta_ts: {irlbench.estimate(whole).status}")
    seen = irlbench.read_demonstration(None, start, "random_walk")
    scores = {"counts": seen.log.counts, "logit": irlbench.estimate(seen, "logit").theta}
    found = irlbench.estimate(seen)
    print(f"  as random_walk: {found.status}")
    rates, later = uniform.groupby("item_id")["click"].mean(), np.bincount(end, minlength=34)
    for name, score in (scores | {"random_walk": found.theta}).items():
        print(
            f"  {name}: predicts {np.mean(end == score.argmax()):.1%} of the last fifth; rank correlation "
            f"{spearmanr(score, later)[0]:.2f} with its counts, and {spearmanr(score, rates)[0]:.2f} "
            "with the click rates under uniform picks"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
