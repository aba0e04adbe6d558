"""With new offers in every round all directions are explored, so the error should fall as √(d/T)."""

import numpy as np
import pandas as pd

from irlbench.evaluation.bounds import bayes_floor, rounds_bound
from irlbench.evaluation.statistics import exponents
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.store.results import Results

FLOOR, BOUND = "Bayes floor", "(σ/4ρ)√(d/T)"
ERROR_NOTE = (
    "Each method's root mean square of ‖θ̂ − θ‖. The Bayes floor is what is left when every reward is "
    "seen, and the bound holds for any estimator, with ρ the greatest norm of a pulled offer."
)
SLOPE_NOTE = (
    "Slopes of log mean error, with 95% bootstrap intervals. Offers have a norm near 1 at any d, so "
    "least squares has the slope −0.5 in T, and 1 in d, where the bound has 0.5."
)
SWEPT = {"demonstrator.horizon": "rounds T", "d": "features d"}


def findings(results: Results) -> Findings:
    """The error against T and against d, beside the limits."""
    lines, slopes, headline = [], [], []
    for (key, label), size in zip(SWEPT.items(), ("rounds", "d"), strict=True):
        swept = [cell for rows in results.parts(key).values() for cell in rows["cell"]]
        rows = results.table[results.table["cell"].isin(swept)].dropna(subset="abs_error")
        lines += [
            {"against": label} | _line(results, own) for _, own in rows.groupby("cell", sort=False)
        ]
        for method, own in rows[rows["method"] != "forward"].groupby("method", sort=False):
            cells, line = own.groupby("cell", sort=False), {"against": label, "method": method}
            for column, name in (("abs_error", "θ"), ("direction_error", "θ's direction")):
                if column in own and (name != "θ" or _has_scale(method)):
                    line[name] = exponents(cells[size].mean(), [x for _, x in cells[column]])[
                        0
                    ].text(".2f")
            slopes.append(line)
            if method in results.studied and line.get("θ"):
                headline.append(
                    f"Against the {label}, the error of {method} has the slope {line['θ']}."
                )
    frame = pd.DataFrame(lines)
    blocks: list[Table | Picture] = [
        Table("errors", "Error beside the limits", frame, ERROR_NOTE),
        Table("slopes", "Slopes", pd.DataFrame(slopes), SLOPE_NOTE),
    ]
    return Findings("Logs with contexts", headline, [*blocks, _curves(frame)] if lines else blocks)


def _has_scale(method: str) -> bool:
    return method not in ("logit", "late_logit", "forward")


def _line(results: Results, rows: pd.DataFrame) -> dict[str, float]:
    d, rounds, noise_sd = (
        int(rows["d"].iloc[0]),
        int(rows["rounds"].median()),
        rows["noise_sd"].iloc[0],
    )
    errors = rows.groupby("method", sort=False)["abs_error"].agg(lambda x: np.sqrt((x**2).mean()))
    line = {"T": rounds, "d": d} | {name: x for name, x in errors.items() if _has_scale(name)}
    runs = results.run_summaries(rows)
    if runs and not isinstance(noise_sd, str):
        line[FLOOR] = np.sqrt(
            np.mean([bayes_floor(np.array(run["gram"]), noise_sd) for run in runs])
        )
        line[BOUND] = np.mean([rounds_bound(d, rounds, run["arm_norm"], noise_sd) for run in runs])
    return line


def _curves(frame: pd.DataFrame) -> Picture:
    figure, axes = panels(2, sharey=True)
    methods = [name for name in frame.columns[3:] if name not in (FLOOR, BOUND)]
    for axis, label, size in zip(axes, SWEPT.values(), ("T", "d"), strict=True):
        own = frame[frame["against"] == label].sort_values(size)
        for name in methods:
            axis.plot(own[size], own[name], **look(name, methods))
        for name, style in ((FLOOR, "--"), (BOUND, ":")):
            if name in own:
                axis.plot(own[size], own[name], style, color="grey", label=name)
        axis.set(xscale="log", yscale="log", xlabel=label)
    axes[0].set_ylabel("root mean square error of θ")
    shared_legend(figure)
    return Picture("contexts", "Error against rounds and features", figure)
