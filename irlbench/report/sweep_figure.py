"""A sweep's figure: a line for each method, with its band, in each panel."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from irlbench.evaluation.statistics import LEAST_TRIALS, mean_interval
from irlbench.report.axes import Sweep
from irlbench.report.findings import Picture
from irlbench.report.style import literal, look, panels, shared_legend
from irlbench.report.sweep_rates import BOUND, shows_rates, slope
from irlbench.report.sweep_table import series_names
from irlbench.store.labels import as_written

MOST_PANELS = 36
MOST_TICKS = 8
# Positive values that span this ratio get a logarithmic axis.
WIDE_SPAN = 8


def sweep_picture(sweep: Sweep) -> Picture:
    """Of the first `MOST_PANELS` panels."""
    groups = list(sweep.rows.groupby("panel", sort=False))
    shown, names = groups[:MOST_PANELS], series_names(sweep)
    figure, axes = panels(len(shown), _columns(sweep, len(shown)), sharey=True, height=2.6)
    for axis, (_, rows) in zip(axes, shown, strict=True):
        for name, own in rows.groupby("series", sort=False):
            style = look(name, list(names)) | {"label": literal(names[name])}
            if shows_rates(sweep) and len(shown) == 1 and (fitted := slope(own).text(".2f")):
                style["label"] += f": slope {fitted}"
            _draw(axis, sweep, own, style, (list(names).index(name) + 0.5) / len(names) - 0.5)
        if shows_rates(sweep) and rows["bound"].notna().any():
            bound = rows.groupby("level")["bound"].mean()
            axis.plot([sweep.levels[x] for x in bound.index], bound, ":", color="grey", label=BOUND)
        settings = (f"{key}={rows[f'={key}'].iloc[0]}" for key in sweep.panels)
        axis.set_title(literal("\n".join(textwrap.fill(setting, 32) for setting in settings)))
        _lay_out_x(axis, sweep)
        if axis.get_subplotspec().is_first_col():
            axis.set_ylabel(literal(f"mean {sweep.result}"))
    means = sweep.rows.groupby(["panel", "series", "level"])["value"].mean()
    if _spans_widely(means.dropna()) or (shows_rates(sweep) and means.min() > 0):
        axes[0].set_yscale("log")
    longest = max(len(x) for axis in axes for x in axis.get_legend_handles_labels()[1])
    shared_legend(figure, int(np.clip(figure.get_figwidth() * 13 // (longest + 7), 1, 4)))
    counts = sweep.rows.groupby(["panel", "series", "level"])["value"].count()
    note = f"Means over the trials that gave a value. With fewer than {LEAST_TRIALS}, there is no interval."
    if counts.max() >= LEAST_TRIALS:
        marks = "Bands" if sweep.is_numeric else "Bars"
        note = f"Means over the trials that gave a value. {marks} are 95% bootstrap intervals."
    if len(groups) > len(shown):
        note += f" These are the first {len(shown)} of {len(groups)} panels; the table has all."
    against = f"against {sweep.x}" if sweep.x else "of each method"
    return Picture("sweep", f"Mean {sweep.result} {against}", figure, note)


def _columns(sweep: Sweep, count: int) -> int:
    """Where two keys make the panels, a row has one value of the first."""
    if len(sweep.panels) > 1 and 1 < (last := sweep.rows[f"={sweep.panels[-1]}"].nunique()) <= 4:
        return int(last)
    return 2 if count == 4 else 3


def _draw(
    axis: Any, sweep: Sweep, rows: pd.DataFrame, style: dict[str, Any], offset: float
) -> None:
    found = {level: mean_interval(values) for level, values in rows.groupby("level")["value"]}
    mean, low, high = np.transpose(list(found.values()))
    if sweep.is_numeric and len(found) > 1:
        places = np.array([sweep.levels[level] for level in found], dtype=float)
        axis.plot(places, mean, **style)
        axis.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)
        return
    places = np.array([sweep.levels[x] if sweep.is_numeric else x + 0.6 * offset for x in found])
    axis.plot(places, mean, linestyle="", **style)
    axis.vlines(places, low, high, color=style["color"], linewidth=1.2)


def _lay_out_x(axis: Any, sweep: Sweep) -> None:
    axis.set_xlabel(literal(sweep.x or ""))
    if not sweep.is_numeric:
        names = [textwrap.fill(as_written(x), 18) if sweep.x else "" for x in sweep.levels]
        crowded = sum(len(name.split("\n")[0]) + 2 for name in names) > 30
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axis.set_xticks(range(len(names)), map(literal, names), **(slant if crowded else {}))
        axis.set_xlim(-0.5, len(names) - 0.5)
        return
    steps = np.diff(sweep.levels)
    if _spans_widely(sweep.levels) and steps.max() > 2 * steps.min():
        axis.set_xscale("log")
    if len(sweep.levels) <= MOST_TICKS:
        axis.set_xticks(sweep.levels, [f"{level:g}" for level in sweep.levels])
        axis.set_xticks([], minor=True)


def _spans_widely(values: Any) -> bool:
    return bool(min(values) > 0 and max(values) >= WIDE_SPAN * min(values))
