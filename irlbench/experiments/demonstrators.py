"""How well each learner learns, and how much it gives away."""

import pandas as pd

from irlbench.io.results import Results
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.report.summary import varying_columns

NOTE = (
    "Rounds and regret are medians. The other columns are each estimator's mean relative error, "
    "empty where it does not apply. pooled sees the rewards."
)


def findings(results: Results) -> Findings:
    lines, labels = [], []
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
    frame = pd.DataFrame(lines).astype(dict.fromkeys(methods, float))
    studied = frame[results.studied[0]].dropna()
    headline = [
        f"{labels[index]} gives away the {word}: {results.studied[0]} recovers θ with a mean "
        f"relative error of {studied[index]:.3f}, from a median of {frame['rounds'][index]:,.0f} rounds."
        for word, index in (
            [("most", studied.idxmin()), ("least", studied.idxmax())] if len(studied) else []
        )
    ]
    table = Table("demonstrators", "Learners on the same instances", frame, NOTE)
    return Findings(
        "What each learner gives away", headline, [table, _errors(frame, labels, methods)]
    )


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
