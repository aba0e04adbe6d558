"""When one thing is misstated, or nothing is stated, how often is the answer confident and wrong?"""

import pandas as pd
from scipy.stats import binomtest

from irlbench.evaluation.doubt import FAR
from irlbench.report.findings import Findings, Table
from irlbench.store.results import Results

NOTE = (
    f"A log is declined if its status is not ok. Otherwise it is wrong, warned or not, if the truth lies "
    f"over {FAR:g} standard deviations away in some feature. That is of θ's direction, where nothing "
    "fixes its length or where the fault only rescales it, and of θ otherwise."
)
UNSTATED_NOTE = (
    "The same true logs, read once with the learner's name alone and once with every setting and the "
    "noise level. The errors are the means over the logs that both readings answered."
)
MEASURED = ["fault", "scale_knowable", "scale_known", "direction_z", "direction_error"]
PLACE = ["demonstrator", "instance"]


def findings(results: Results) -> Findings:
    """The rates by fault and by learner, and what it costs to state nothing."""
    rows = results.table[results.table["sees"] != "rewards"]
    logs = _judged(rows.reindex(columns=rows.columns.union(MEASURED)))
    wrong, true = logs[logs["fault"] != "none"], logs[logs["fault"] == "none"]
    paired, headline = _paired(true), []
    for method in results.studied:
        own, own_true = (x[x["method"] == method] for x in (wrong, true))
        if own["wrong"].notna().any():
            headline.append(
                f"Of {len(own)} misstated logs, {method} is ok and far off on {_rate(own['wrong'])}."
            )
        if len(own_true):
            headline.append(
                f"Of {len(own_true)} true logs, {method} declines {_rate(own_true['declined'])}."
            )
        if len(errors := paired[paired["method"] == method]):
            ratio = errors["nothing stated"].mean() / errors["all stated"].mean()
            headline.append(
                f"With nothing stated, the error in θ's direction is {ratio:.2f} times as large."
            )
    errors = paired.groupby(_keys(paired, PLACE), sort=False)[["all stated", "nothing stated"]]
    tables = [
        Table("faults", "By fault", _counts(logs, ["fault", "stated"]), NOTE),
        Table("misstated", "Misstated logs, by learner", _counts(wrong, PLACE)),
        Table("true", "True logs, by learner", _counts(true, [*PLACE, "stated"])),
        Table("unstated", "Errors in θ's direction", errors.mean().reset_index(), UNSTATED_NOTE),
    ]
    return Findings("Logs with one thing misstated", headline, tables)


def _judged(rows: pd.DataFrame) -> pd.DataFrame:
    """A trial that failed has no fault on record, and counts under its cell's."""
    has_scale = rows[["scale_knowable", "scale_known"]].astype("boolean").fillna(True).all(axis=1)
    declined = rows["status"] != "ok"
    far = rows["max_z"].where(has_scale.astype(bool), rows["direction_z"]) > FAR
    # A method that gives no draws has no standard deviation to be far off by.
    has_draws = rows.groupby("method")["max_z"].transform("count") > 0
    cells = rows.reindex(columns=["truth.fault", "truth.stated"])
    return rows[["method", *PLACE, "trial"]].assign(
        fault=rows["fault"].fillna(cells["truth.fault"]).fillna("any"),
        stated=cells["truth.stated"].ne(False),
        error=rows["direction_error"].where(~declined),
        declined=declined,
        wrong=(far & ~declined).astype("boolean").where(has_draws),
    )


def _paired(true: pd.DataFrame) -> pd.DataFrame:
    errors = true.pivot_table("error", ["method", *PLACE, "trial"], "stated", sort=False)
    errors = errors.reindex(columns=[True, False]).dropna()
    return errors.set_axis(["all stated", "nothing stated"], axis=1).reset_index()


def _keys(logs: pd.DataFrame, keys: list[str]) -> list[str]:
    return ["method", *keys] if logs["method"].nunique() > 1 else keys


def _counts(logs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = logs.groupby(_keys(logs, keys), sort=False)
    counts = groups[["declined", "wrong"]].sum(min_count=1).astype("Int64")
    return pd.concat([groups.size().rename("logs"), counts], axis=1).reset_index()


def _rate(events: pd.Series) -> str:
    count = int(events.sum())
    low, high = binomtest(count, len(events)).proportion_ci()
    return f"{count} ({count / len(events):.1%}; 95% interval {low:.1%} to {high:.1%})"
