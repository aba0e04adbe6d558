"""Which learner gives θ away soonest? The error against the rounds, beside `pooled` and the bound."""

import numpy as np
import pandas as pd

from irlbench.evaluation.statistics import exponents, mean_interval
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import literal, look, panels, shared_legend
from irlbench.store.results import Results

BOUND = "lower bound σ/(4√λ)"
NOTE = (
    "The mean of ‖θ̂ − θ‖, over runs whose length is set by the phases or the horizon. λ is the least "
    "eigenvalue of a run's Gram matrix. A learner that has stopped adds no rounds."
)
SLOPE_NOTE = "Slopes of log mean error on log mean rounds, with 95% bootstrap intervals."


def findings(results: Results) -> Findings:
    """Each learner's curve, and the learners in order at the most rounds that all have reached."""
    studied, lines, slopes = results.studied[0], [], []
    table = results.table[results.table["method"] != "forward"].dropna(subset="abs_error")
    for learner, rows in table.groupby("demonstrator", sort=False):
        for _, own in rows.groupby("cell", sort=False):
            errors = own.groupby("method", sort=False)["abs_error"]
            _, low, high = mean_interval(own.loc[own["method"] == studied, "abs_error"])
            lines.append(
                {"learner": learner, "mean rounds": float(results.runs(own)["rounds"].mean())}
                | errors.mean().to_dict()
                | {
                    "low": low,
                    "high": high,
                    BOUND: own.reindex(columns=["lower_bound"]).mean().iloc[0],
                }
                | {"not ok": int((results.rows(own["cell"].iloc[0])["status"] != "ok").sum())}
            )
        cells = {name: own.groupby("cell") for name, own in rows.groupby("method", sort=False)}
        slopes.append(
            {"learner": learner}
            | {
                name: exponents(x["rounds"].mean(), [y for _, y in x["abs_error"]])[0].text(".2f")
                for name, x in cells.items()
            }
        )
    frame, title = pd.DataFrame(lines), "Which learner gives θ away soonest?"
    if studied not in frame:
        return Findings(title)
    blocks: list[Table | Picture] = [
        _curves(frame, studied),
        Table(
            "errors",
            "Error against rounds",
            frame,
            f"{NOTE} `low` and `high` are the 95% interval of {studied}.",
        ),
        Table("slopes", "Slopes in T", pd.DataFrame(slopes), SLOPE_NOTE),
    ]
    return Findings(title, _headline(frame.dropna(subset=studied), studied), blocks)


def _headline(frame: pd.DataFrame, studied: str) -> list[str]:
    """Each curve is interpolated on logarithmic axes, at both ends of the range that all cover."""
    curves = {name: own.sort_values("mean rounds") for name, own in frame.groupby("learner")}
    spans = frame.groupby("learner")["mean rounds"]
    sentences, ends = [], (spans.min().max(), spans.max().min())
    for rounds in dict.fromkeys(ends) if ends[0] <= ends[1] else ():
        errors = {
            name: np.exp(
                np.interp(np.log(rounds), *np.log(own[["mean rounds", studied]].T.to_numpy()))
            )
            for name, own in curves.items()
        }
        listed = ", ".join(
            f"{errors[x]:.2g} for {x}" for x in sorted(errors, key=errors.__getitem__)
        )
        sentences.append(f"After {rounds:,.0f} rounds, the mean error of {studied} is {listed}.")
    return sentences


def _curves(frame: pd.DataFrame, studied: str) -> Picture:
    figure, axes = panels(frame["learner"].nunique(), sharex=True, sharey=True, height=2.7)
    methods = [
        x for x in frame if x not in ("learner", "mean rounds", "low", "high", BOUND, "not ok")
    ]
    for axis, (learner, own) in zip(axes, frame.groupby("learner", sort=False), strict=True):
        own = own.sort_values("mean rounds")
        for name in methods:
            axis.plot(own["mean rounds"], own[name], **look(name, methods))
        colour = look(studied, methods)["color"]
        axis.fill_between(
            own["mean rounds"], own["low"], own["high"], color=colour, alpha=0.15, linewidth=0
        )
        axis.plot(own["mean rounds"], own[BOUND], "--", color="grey", label=BOUND)
        axis.set(title=literal(learner), xlabel="rounds T", xscale="log", yscale="log")
    axes[0].set_ylabel("mean absolute error")
    shared_legend(figure)
    return Picture("elimination", "Error against rounds, by learner", figure, NOTE)
