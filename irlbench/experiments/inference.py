"""Approximate inference beside the exact posterior, on the same logs."""

import numpy as np
import pandas as pd

from irlbench.report.findings import Findings, Table
from irlbench.report.summary import varying_columns
from irlbench.store.folder import YARDSTICKS
from irlbench.store.results import Results

EXACT = "bayes"
NOTE = (
    "Shift is the root mean square distance between the means, in exact standard deviations; "
    "Monte Carlo error alone makes it about 0.04. Spread is the geometric mean ratio of standard "
    "deviations. Speed is the median of the least bulk ESS a second, with warm-up and without "
    "compilation; independent draws count in full."
)


def findings(results: Results) -> Findings:
    """Each method's shift, spread and speed."""
    drawn = results.estimates[~results.estimates["method"].isin(YARDSTICKS)]
    keys = ["cell", "trial", "feature"]
    exact = drawn[drawn["method"] == EXACT][[*keys, "mean", "sd"]]
    drawn = drawn.merge(exact, on=keys, how="left", suffixes=("", "_exact"))
    lines, headline = [], []
    for (cell, method), values in drawn.groupby(["cell", "method"], sort=False):
        rows = results.table[(results.table["cell"] == cell) & (results.table["method"] == method)]
        shift = (values["mean"] - values["mean_exact"]) / values["sd_exact"]
        spread = float(np.exp(np.log(values["sd"] / values["sd_exact"]).mean()))
        speed = rows["ess_bulk"] / rows.get("sampling_seconds", rows["seconds"])
        line = {
            "estimator": method,
            "approximate": bool(rows["approximate"].any()),
            "trials": len(rows),
            "not ok": int((rows["status"] != "ok").sum()),
            "shift": float(np.sqrt((shift**2).mean())),
            "spread": spread,
            "mean error": rows["rel_error"].mean(),
            "covers 90%": rows["coverage_90"].mean(),
            "ESS a second": speed.dropna().median(),
        }
        lines.append(varying_columns(results, cell) | line)
        if method != EXACT and np.isfinite(spread):
            headline.append(
                f"{method} has {spread:.2f} times the exact posterior's spread, and its mean is "
                f"{line['shift']:.2f} standard deviations away."
            )
    table = Table("inference", "Inference methods", pd.DataFrame(lines), NOTE)
    return Findings("Approximate inference", headline, [table])
