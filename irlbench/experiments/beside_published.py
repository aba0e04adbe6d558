"""Our mean errors by instance and dimension, beside published ones."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from irlbench.evaluation.statistics import LEAST_TRIALS, mean_interval
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.report.summary import varying_columns
from irlbench.store.results import Results

Published = Mapping[str, Mapping[int, tuple[float, float]]]
INVERSE, FORWARD = "published inverse", "published forward"
NOTES = {
    "paper": "paper is our run of the published inverse estimator, which is told the best arm and its mean.",
    "band": "band is told the best arm and its mean.",
    "pooled": "forward and pooled see the rewards.",
}


def beside_published(results: Results, name: str, title: str, published: Published) -> Findings:
    """Our errors in each cell, with the published ones labelled as such."""
    studied, lines = results.studied[0], list[dict[str, object]]()
    spreads: dict[tuple[int, str], float] = {}
    methods = list(dict.fromkeys([studied, *results.table["method"]]))
    for cell, rows in results.cells():
        settings, errors = results.settings(cell), rows.groupby("method")["rel_error"]
        inverse, forward = published.get(rows["instance"].iloc[0], {}).get(
            settings.get("d", 0), (np.nan, np.nan)
        )
        spreads |= {(len(lines), method): error for method, error in errors.sem().items()}
        lines.append(
            {
                "instance": rows["instance"].iloc[0],
                "d": settings.get("d"),
                **varying_columns(results, cell),
                INVERSE: inverse,
                FORWARD: forward,
                **{method: errors.mean().get(method, np.nan) for method in methods},
                "paper, median": errors.median().get("paper", np.nan),
                "trials": rows["trial"].nunique(),
                "not ok": int((rows["status"] != "ok").sum()),
            }
        )
    frame = pd.DataFrame(lines)
    if "paper" not in methods:
        frame = frame.drop(columns="paper, median")
    ratios = (frame[INVERSE] / frame[studied]).dropna()
    headline = []
    if len(ratios):
        headline.append(
            f"{studied} has less error than the published inverse estimator in {(ratios > 1).sum()} of "
            f"{len(ratios)} cells, and at least 10 times less in {(ratios >= 10).sum()}."
        )
    if len(ratios) > 1:
        headline[0] += f" The ratio runs from {ratios.min():.1f} to {ratios.max():.1f}."
    note = " ".join(["Mean relative error.", *(NOTES[x] for x in NOTES if x in methods)])
    return Findings(
        title,
        headline,
        [
            Table(name, title, frame, note, errors=spreads),
            _by_dimension(results, frame, name, methods),
        ],
    )


def _by_dimension(results: Results, frame: pd.DataFrame, name: str, methods: list[str]) -> Picture:
    figure, axes = panels(frame["instance"].nunique(), sharey=True, height=2.6)
    for axis, (instance, lines) in zip(axes, frame.groupby("instance", sort=False), strict=True):
        rows = results.table[results.table["instance"] == instance]
        for method in methods:
            found = rows[rows["method"] == method].groupby("d")["rel_error"].apply(mean_interval)
            d = found.index.to_numpy(float)
            mean, low, high = np.reshape(found.tolist(), (-1, 3)).T
            axis.plot(d, mean, **look(method, methods))
            axis.fill_between(
                d, low, high, color=look(method, methods)["color"], alpha=0.15, linewidth=0
            )
        colour = look("paper", methods)["color"] if "paper" in methods else "grey"
        axis.plot(
            lines["d"], lines[INVERSE], "s--", color=colour, markerfacecolor="white", label=INVERSE
        )
        axis.set(title=instance, xlabel="d", yscale="log", xticks=lines["d"].unique())
    axes[0].set_ylabel("mean relative error")
    shared_legend(figure, 4 if len(axes) > 1 else 3)
    return Picture(
        name,
        "Error against dimension",
        figure,
        f"Bands are 95% bootstrap intervals, from {LEAST_TRIALS} trials up.",
    )
