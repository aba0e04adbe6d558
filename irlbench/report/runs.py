"""The findings of a plain run or sweep."""

from dataclasses import replace

import pandas as pd

from irlbench.report.axes import Sweep
from irlbench.report.comparison import top_ten_table
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.own_log import own_log_findings
from irlbench.report.run_figures import (
    beliefs_picture,
    chains_picture,
    estimates_picture,
    learner_picture,
)
from irlbench.report.summary import cell_title, learner_summary, run_name, varying_columns
from irlbench.report.sweep_table import sweep_headline
from irlbench.store.folder import is_whole
from irlbench.store.results import Results

TITLE = "What the learner gave away"
PEERS = {
    "paper": "The paper's estimator, told the best arm and its mean,",
    "pooled": "Least squares on all the rewards",
}


def run_findings(results: Results, sweep: Sweep | None = None) -> Findings:
    """The detailed figures are of the first cell's first trial."""
    cell = results.table["cell"].iloc[0]
    rows = results.rows(cell)
    studied = next((x for x in results.studied if x in set(rows["method"])), results.studied[0])
    estimates = results.estimates[
        (results.estimates["cell"] == cell) & (results.estimates["trial"] == 0)
    ]
    details: list[Table | Picture] = [
        *estimates_picture(estimates, studied),
        *beliefs_picture(results.records_of(rows[rows["method"] == studied][:1])),
        *learner_picture(results, cell),
    ]
    kept = rows[rows["method"] == studied]["posterior"].dropna()
    # Traces of θ would show a length that nothing fixes.
    kept = kept[[results.records[x]["row"].get("scale_known", True) for x in kept.index]]
    if len(kept) and is_whole(results.folder, results.records[kept.index[0]]):
        details += chains_picture(results.folder / kept.iloc[0])
    is_own = "data.log" in results.settings(cell)
    if not is_own:
        details.insert(0, _theta_table(estimates, studied))
    places = [" ".join(f"{k}={v}" for k, v in varying_columns(results, cell).items())]
    places.append(run_name(rows.iloc[0]))
    if place := ", ".join(filter(None, places)):
        details = [replace(x, title=f"{x.title} ({place})") for x in details]
    if is_own:
        headline, blocks = own_log_findings(results)
        return Findings(TITLE, headline, [*blocks, *details])
    if results.table["cell"].nunique() > 1:
        headline = _troubles(results) + (sweep_headline(sweep) if sweep else [])
    else:
        headline = [_errors(results.table, name) for name in results.studied]
        headline.append(
            f"{learner_summary(results, cell)} The settings were {cell_title(results, cell)}."
        )
    return Findings(TITLE, headline, [*details, top_ten_table(results)])


def _theta_table(estimates: pd.DataFrame, studied: str) -> Table:
    own = estimates[estimates["method"] == studied].dropna(subset="mean")
    frame = own[["feature", "truth", "mean", "low", "high"]].dropna(axis=1, how="all")
    note = "The posterior mean, and a 90% interval." if "low" in frame else ""
    return Table("theta", f"θ by {studied}, in the first trial", frame, note)


def _troubles(results: Results) -> list[str]:
    own = results.table[results.table["method"].isin(results.studied)]
    return [
        f"Of the {len(rows)} trials of {method}, {troubled} were not ok."
        for method, rows in own.groupby("method", sort=False)
        if (troubled := int((rows["status"] != "ok").sum()))
    ]


def _errors(table: pd.DataFrame, studied: str) -> str:
    own = table[table["method"] == studied]
    errors = table.pivot(index=["cell", "trial"], columns="method", values="rel_error")
    if own["rel_error"].isna().all():
        return f"{studied} gave no estimate: {own['detail'].iloc[0] if len(own) else 'it has not run'}."
    errors = errors.dropna(subset=studied)
    seen = "behaviour and the oracle" if own["sees"].iloc[0] == "oracle" else "behaviour alone"
    name = f"{studied} (approximate)" if own["approximate"].any() else studied
    count = f"{len(errors)} trials" if len(errors) > 1 else "1 trial"
    sentences = [
        f"From {seen}, {name} recovers θ with a mean relative error of "
        f"{errors[studied].mean():.2g} over {count}."
    ]
    if troubled := int((own["status"] != "ok").sum()):
        sentences.append(f"Of its {len(own)} trials, {troubled} were not ok.")
    # A peer is quoted only if it answered on the very same trials.
    for peer, who in PEERS.items():
        if peer != studied and peer in errors and errors[peer].notna().all():
            sentences.append(f"{who} has {errors[peer].mean():.2g}.")
    if "direction_error" in table:
        turned = table.pivot(index=["cell", "trial"], columns="method", values="direction_error")
        means = (
            turned.dropna(subset=studied)
            .mean(skipna=False)
            .drop(["prior", "forward"], errors="ignore")
        )
        listed = ", ".join(
            f"{error:.2g} for {method}" for method, error in means.dropna().sort_values().items()
        )
        sentences.append(f"The error in θ's direction is {listed}.")
    return " ".join(sentences)
