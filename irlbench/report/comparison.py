"""Tables that compare the methods of any run, on the same trials."""

import pandas as pd

from irlbench.evaluation.statistics import mean_interval
from irlbench.report.findings import Table
from irlbench.report.summary import summarise, varying_columns
from irlbench.store.results import Results

SUMMARY_NOTE = (
    "The mean and the median are of the relative error, over every trial that gave an estimate, "
    "whether or not it was ok."
)
BOUNDS_NOTE = "low and high bound the mean by a 95% bootstrap interval."
SEES_NOTES = {
    "oracle": "An estimator that sees the oracle is told the best arm and its mean.",
    "rewards": "The rows that see rewards are yardsticks.",
}
PAIRED_NOTE = (
    "The other method's relative error less this one's, on the trials where both gave one."
)


def summary_table(results: Results) -> Table:
    """A line for each cell and method, with a bootstrap interval."""
    frame = summarise(results)
    errors = results.table.groupby(["cell", "method"], sort=False)["rel_error"]
    place = int(frame.columns.get_loc("mean")) + 1
    intervals = [mean_interval(values) for _, values in errors]
    frame.insert(place, "low", [x.low for x in intervals])
    frame.insert(place + 1, "high", [x.high for x in intervals])
    names = {
        "direction": "direction error",
        "method": "estimator",
        "not_ok": "not ok",
        "r_hat": "max R-hat",
        "ess_bulk": "min ESS",
    }
    frame = frame.drop(columns="cell").dropna(axis=1, how="all").rename(columns=names)
    notes = [
        note for column, note in (("mean", SUMMARY_NOTE), ("low", BOUNDS_NOTE)) if column in frame
    ]
    notes += [note for sees, note in SEES_NOTES.items() if sees in set(frame["sees"])]
    spreads = {
        (row, "mean"): x for row, x in enumerate(errors.agg(lambda x: x.astype(float).sem()))
    }
    return Table("summary", "Every estimator", frame, " ".join(notes), errors=spreads)


def paired_table(results: Results) -> Table:
    """Each method under study against each other one."""
    lines = []
    for cell, rows in results.cells():
        errors = rows.pivot(index="trial", columns="method", values="rel_error")
        for studied in (name for name in results.studied if name in errors):
            for other in rows["method"].unique():
                differences = (errors[other] - errors[studied]).dropna()
                if other != studied and len(differences):
                    gain, low, high = mean_interval(differences)
                    lines.append(
                        {
                            **varying_columns(results, cell),
                            "estimator": studied,
                            "against": other,
                            "trials": len(differences),
                            "gain": gain,
                            "low": low,
                            "high": high,
                            "better in": int((differences > 0).sum()),
                        }
                    )
    return Table("paired", "Paired differences", pd.DataFrame(lines), PAIRED_NOTE)


def top_ten_table(results: Results) -> Table:
    """How well each method ranks the arms."""
    lines, of_users = [], (results.table["instance"] == "movielens").all()
    for cell, rows in results.cells():
        guesses = (
            pd.DataFrame(
                [summary["top_ten"] for summary in results.run_summaries(rows)], dtype=float
            )
            .mean()
            .dropna()
        )
        if len(guesses):
            found = rows[rows["sees"] != "rewards"].reindex(columns=["method", "top_ten"])
            shares = found.groupby("method", sort=False)["top_ten"].mean().dropna()
            lines.append(
                {
                    **varying_columns(results, cell),
                    "users" if of_users else "trials": rows["trial"].nunique(),
                    **shares,
                    **guesses,
                }
            )
    frame = pd.DataFrame(lines)
    whose = "each user's ten best movies" if of_users else "each trial's ten best arms"
    note = f"The mean share of {whose} that a method ranks in its own top ten."
    if "most pulled" in frame:
        note += " The most pulled are a guess from the log's counts alone."
    if "most popular" in frame:
        note += " The most popular are those with the most ratings."
    return Table("top_ten", "The ten best arms", frame, note)
