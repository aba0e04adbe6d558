"""LinGapE against XY-static, and the two confidence bounds that they rest on."""

from typing import Any

import numpy as np
import pandas as pd

from irlbench.experiments.published import HARD_PULLS
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.store.results import Results

BOUND_NOTE = (
    "Each bound is tested on every arm at the round where the learner stopped. XY-static's pulls "
    "are fixed and LinGapE's adapt; the static bound is proven for fixed pulls alone."
)


def findings(results: Results) -> Findings:
    """Stopping times, pulls, and whether the confidence bounds held."""
    runs = results.runs(results.table)
    runs = runs.reindex(
        columns=list(dict.fromkeys([*runs.columns, "complexity", "hit_horizon", "epsilon_good"]))
    )
    times, pulls, bounds = [], [], []
    # A coverage of 95% shows only in the cells with many runs.
    most_runs = runs["cell"].value_counts().max()
    for cell, rows in runs.groupby("cell", sort=False):
        settings, summaries = results.settings(cell), results.run_summaries(rows)
        learner = ", ".join(
            filter(None, [settings["demonstrator"], settings.get("demonstrator.rule")])
        )
        times.append(
            {
                "instance": settings["instance"],
                "d": settings["d"],
                "Δ": settings.get("instance.gap", np.nan),
                "learner": learner,
                "trials": len(rows),
                "mean rounds": float(rows["rounds"].mean()),
                "H": rows["complexity"].astype(float).mean(),
                "hit horizon": int(rows["hit_horizon"].eq(True).sum()),
                "wrong arm": int(rows["epsilon_good"].eq(False).sum()),
            }
        )
        if (settings["instance"], settings["d"]) == ("hard", 5):
            pulls.append(
                _pulls(learner, pd.DataFrame([each["pulls"] for each in summaries]).mean())
            )
            pulls += (
                [_pulls(f"{learner} (published)", HARD_PULLS[learner])]
                if learner in HARD_PULLS
                else []
            )
        if len(rows) == most_runs:
            ratios = pd.DataFrame([each.get("bound_ratios", {}) for each in summaries])
            bounds += [
                {
                    "bound": name,
                    "pulls of": learner,
                    **{key: times[-1][key] for key in ("instance", "d", "Δ")},
                    "runs": len(x),
                    "coverage": (x <= 1).mean(),
                    "claimed": 1 - settings["demonstrator.delta"],
                    "greatest error / width": x.max(),
                }
                for name, x in ratios.items()
            ]
    frame = pd.DataFrame(times)
    blocks: list[Table | Picture] = [
        Table("stopping", "Stopping times", frame, "H is Xu, Honda and Sugiyama's complexity."),
        Table("pulls", "Mean pulls of each arm on hard, d = 5", pd.DataFrame(pulls)),
        Table("bounds", "Coverage of the confidence bounds", pd.DataFrame(bounds), BOUND_NOTE),
    ]
    return (
        Findings("LinGapE, rerun", _headline(frame), [*blocks, _stopping(frame)])
        if times
        else Findings("LinGapE")
    )


def _pulls(learner: str, counts: Any) -> dict[str, Any]:
    counts = np.asarray(counts, dtype=float)
    by_arm = {f"arm {number}": count for number, count in enumerate(counts, 1)}
    return {"learner": learner, **by_arm, "share of arm 2": counts[1] / counts.sum()}


def _headline(frame: pd.DataFrame) -> list[str]:
    hard = frame[frame["instance"] == "hard"].pivot_table("mean rounds", "d", "learner")
    sentences = []
    if {"xy_static", "lingape, greedy"} <= set(hard):
        ratios = hard["xy_static"] / hard["lingape, greedy"]
        sentences.append(
            f"On hard, XY-static needs {ratios.min():.1f} to {ratios.max():.1f} times the rounds of LinGapE."
        )
    return [
        *sentences,
        f"A wrong arm was named in {frame['wrong arm'].sum()} of {frame['trials'].sum()} runs.",
    ]


def _stopping(frame: pd.DataFrame) -> Picture:
    figure, axes = panels(2, height=2.6)
    learners = list(frame["learner"].unique())
    for axis, instance, size in zip(axes, ("hard", "canonical"), ("d", "Δ"), strict=True):
        lines = frame[frame["instance"] == instance].sort_values(size)
        for learner, own in lines.groupby("learner", sort=False):
            axis.plot(own[size], own["mean rounds"], **look(learner, learners))
        known = lines.dropna(subset="H")
        axis.plot(known[size], known["H"], ":", color="black", label="H")
        axis.set(
            title=instance, xlabel=size, yscale="log", xscale="log" if size == "Δ" else "linear"
        )
    axes[0].set(ylabel="mean rounds", xticks=frame[frame["instance"] == "hard"]["d"].unique())
    shared_legend(figure)
    return Picture("stopping", "Stopping time against d and against the gap", figure)
