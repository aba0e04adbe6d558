"""How well each learner learns, and how much it gives away."""

import pandas as pd

from irlbench.evaluation.statistics import mean_interval
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.report.summary import varying_columns
from irlbench.store.results import Results

NOTE = (
    "Rounds and regret are medians. The other columns are each estimator's mean relative error, "
    "empty where it does not apply. pooled sees the rewards."
)


def findings(results: Results) -> Findings:
    """Which learner gives most away."""
    lines, labels, intervals = [], [], []
    methods = [name for name in results.table["method"].unique() if name != "forward"]
    for cell, rows in results.cells():
        trials, studied = rows.drop_duplicates("trial"), rows[rows["method"].isin(results.studied)]
        errors = rows.groupby("method")["rel_error"].mean()
        lines.append(
            {
                "demonstrator": rows["demonstrator"].iloc[0],
                "view": rows["view"].iloc[0],
                **{
                    k: v
                    for k, v in varying_columns(results, cell).items()
                    if not k.startswith(("demonstrator", "view"))
                },
                "rounds": float(trials["rounds"].median()),
                "regret": trials["regret"].median(),
                **{name: errors.get(name) for name in methods},
                f"{results.studied[0]} not ok": int((studied["status"] != "ok").sum()),
            }
        )
        labels.append(f"{lines[-1]['demonstrator']}, {lines[-1]['view']}")
        intervals.append(mean_interval(studied["rel_error"]))
    frame = pd.DataFrame(lines).astype(dict.fromkeys(methods, float))
    headline = _headline(results.studied[0], pd.DataFrame(intervals, labels).dropna(subset="value"))
    table = Table("demonstrators", "Learners on the same instances", frame, NOTE)
    return Findings(
        "What each learner gives away", headline, [table, _errors(frame, labels, methods)]
    )


def _headline(studied: str, errors: pd.DataFrame) -> list[str]:
    """A learner is not ranked apart from those whose 95% intervals overlap its own."""
    sentences = []
    ranked = errors.sort_values("value")
    for word, place in [("most", 0), ("least", len(ranked) - 1)] if len(ranked) > 1 else []:
        own, others = ranked.iloc[place], pd.concat([ranked[:place], ranked[place + 1 :]])
        apart = (others["low"] > own["high"]) | (others["high"] < own["low"])
        level = "; ".join(others.index[~apart])
        sentences.append(
            f"{own.name} gives away the {word}: {studied} has a mean relative error of {own['value']:.3f}."
            + (f" These trials cannot tell it from: {level}." if level else "")
        )
    return sentences


def _errors(frame: pd.DataFrame, labels: list[str], methods: list[str]) -> Picture:
    figure, (axis,) = panels(1, height=0.9 + 0.35 * len(labels))
    figure.set_figwidth(6.4)
    for name in methods:
        axis.plot(
            frame[name], range(len(labels)), linestyle="", markersize=6, **look(name, methods)
        )
    axis.set_yticks(range(len(labels)), labels)
    axis.set(xscale="log", xlabel="mean relative error", ylim=(len(labels) - 0.5, -0.5))
    axis.grid(axis="y", color="#EEEEEE")
    shared_legend(figure, 3)
    return Picture("demonstrators", "Error of each estimator, by learner", figure)
