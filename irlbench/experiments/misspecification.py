"""When one thing is misstated, how often is the answer confident and wrong?"""

import pandas as pd
from scipy.stats import binomtest

from irlbench.core.estimate import WARNING_SEPARATOR
from irlbench.evaluation.doubt import FAR
from irlbench.report.findings import Findings, Table
from irlbench.store.results import Results

NOTE = (
    f"A log is flagged if its status is not ok, or if it has a warning. Its answer is far off if the "
    f"truth lies over {FAR:g} standard deviations away in some feature: of θ or, where only θ's scale "
    "would tell of the fault, of its direction. It is silently wrong if it is far off and not flagged."
)


def findings(results: Results) -> Findings:
    """The rates by fault and by learner, with and without the wider fit."""
    rows = results.table[results.table["sees"] != "rewards"]
    logs = _judged(
        rows.reindex(
            columns=rows.columns.union(["fault", "scale_knowable", "direction_z", "doubt"])
        )
    )
    wrong, true = logs[logs["fault"] != "none"], logs[logs["fault"] == "none"]
    headline = []
    for method in results.studied:
        own, own_true = (x[x["method"] == method] for x in (wrong, true))
        if own["far off"].notna().any():
            headline.append(
                f"Of {len(own)} misstated logs, {method} is silently wrong on "
                f"{_rate(own['silently wrong'])}. Without the wider fit, it would be on "
                f"{_rate(own['without the wider fit'])}."
            )
        if len(own_true):
            headline.append(
                f"Of {len(own_true)} true logs, {method} flags {_rate(own_true['flagged'])}."
            )
    place = ["demonstrator", "instance"]
    tables = [
        Table("faults", "By fault", _counts(logs, ["fault"]), NOTE),
        Table("misstated", "Misstated logs, by learner", _counts(wrong, place)),
        Table("true", "True logs, by learner", _counts(true, place)),
    ]
    return Findings("Logs with one thing misstated", headline, tables)


def _judged(rows: pd.DataFrame) -> pd.DataFrame:
    """A trial that failed has no fault on record, and counts under its cell's."""
    warnings = rows["warnings"].map(lambda text: len(text.split(WARNING_SEPARATOR)) if text else 0)
    refused, knowable = (
        rows["status"] != "ok",
        rows["scale_knowable"].astype("boolean").fillna(True),
    )
    far = rows["max_z"].where(knowable, rows["direction_z"]) > FAR
    flagged, otherwise = refused | (warnings > 0), refused | (warnings > (rows["doubt"] > 0))
    stated = rows.get("truth.fault", pd.Series("any", index=rows.index))
    columns = {
        "fault": rows["fault"].fillna(stated),
        "refused": refused,
        "flagged": flagged,
        "far off": far,
        "silently wrong": far & ~flagged,
        "without the wider fit": far & ~otherwise,
    }
    logs = rows[["method", "demonstrator", "instance"]].assign(**columns)
    # A method that gives no draws has no standard deviation to be far off by.
    by_draws = ["far off", "silently wrong", "without the wider fit"]
    has_draws = rows.groupby("method")["max_z"].transform("count") > 0
    return logs.assign(**logs[by_draws].astype("boolean").where(has_draws, axis=0))


def _counts(logs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    keys = ["method", *keys] if logs["method"].nunique() > 1 else keys
    groups = logs.groupby(keys, sort=False)
    counts = groups[list(logs.columns[4:])].sum(min_count=1).astype("Int64")
    return pd.concat([groups.size().rename("logs"), counts], axis=1).reset_index()


def _rate(events: pd.Series) -> str:
    count = int(events.sum())
    low, high = binomtest(count, len(events)).proportion_ci()
    return f"{count} ({count / len(events):.1%}; 95% interval {low:.1%} to {high:.1%})"
