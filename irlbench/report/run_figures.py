"""Figures of a run's first trials."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irlbench.report.findings import Picture
from irlbench.report.own_log import has_common_part
from irlbench.report.style import BAND, COLOURS, literal, look, panels, shared_legend
from irlbench.store.results import Results

MOST_FEATURES, MOST_BELIEFS = 6, 12
MOST_TRIALS = 30
NAME_WIDTH, NAME_LINES = 28, 3
RANK_BINS = 10


def learner_picture(results: Results, cell: str) -> list[Picture]:
    """The arms shrinking by phase or, with no eliminations, where the pulls went."""
    rows = results.rows(cell)
    summaries = results.run_summaries(rows)[:MOST_TRIALS] or [
        x["insight"] for x in results.records_of(rows) if "insight" in x
    ]
    if not summaries or not {"survivors", "pulls"} & set(summaries[0]):
        return []
    figure, (axis,) = panels(1)
    if "survivors" not in summaries[0]:
        pulls = summaries[0]["pulls"]
        axis.bar(range(len(pulls)), list(pulls.values()), color=COLOURS[0], log=True)
        axis.set_xticks(
            range(len(pulls)),
            [literal(arm[:12]) if len(pulls) <= 25 else "" for arm in pulls],
            fontsize=7,
            rotation=90 if max(map(len, pulls)) > 2 else 0,
        )
        axis.set(xlabel="arm", ylabel="pulls", ylim=(0.5, None))
        return [Picture("pulls", "Pulls of each arm in the first trial", figure)]
    for each in summaries:
        axis.plot(
            [rows["n_arms"].max(), *each["survivors"]], marker="o", color=COLOURS[0], alpha=0.6
        )
    axis.set(xlabel="phase", ylabel="arms in play", yscale="log")
    axis.xaxis.get_major_locator().set_params(integer=True)
    note = f"One line for each of {len(summaries)} runs." if len(summaries) > 1 else ""
    return [Picture("arms", "The arms shrink by phase", figure, note)]


def estimates_picture(estimates: pd.DataFrame, studied: str) -> list[Picture]:
    """One trial's estimates. With a truth they are drawn as errors, or no interval would show."""
    estimates, subject = estimates.dropna(subset="mean"), "θ"
    has_scale = estimates["scale_known"].ne(False)
    if estimates["truth"].isna().all() and has_scale[estimates["method"] == studied].any():
        estimates = estimates[has_scale]
    if (
        "direction" in estimates
        and estimates["direction"].notna().any()
        and not _all_scaled(estimates)
    ):
        turned = estimates.reindex(
            columns=["direction", "direction_low", "direction_high", "direction_truth"]
        )
        turned = turned.set_axis(["mean", "low", "high", "truth"], axis=1)
        estimates, subject = estimates.assign(**turned), "θ's direction"
    estimates = estimates[
        ~estimates["method"].isin(["prior", "forward"]) | (estimates["method"] == studied)
    ]
    if estimates.empty:
        return []
    known, features = estimates["truth"].notna().all(), list(estimates["feature"].unique())
    methods = list(estimates["method"].unique())
    names = [_wrapped(name) for name in features]
    lines = max(name.count("\n") + 1 for name in names)
    row_height = max(0.4 if len(features) <= 8 else 0.25, 0.17 * lines)
    figure, (axis,) = panels(1, height=1.2 + row_height * len(features))
    figure.set_figwidth(6.4)
    for index, (method, own) in enumerate(estimates.groupby("method", sort=False)):
        heights = np.arange(len(own)) + 0.7 * ((index + 0.5) / len(methods) - 0.5)
        mean, low, high = (own[key] - own["truth"].fillna(0) for key in ("mean", "low", "high"))
        axis.plot(mean, heights, linestyle="", **look(method, methods))
        axis.hlines(heights, low, high, color=look(method, methods)["color"], linewidth=2)
    for row in range(0, len(features), 2):
        axis.axhspan(row - 0.5, row + 0.5, color="#F4F4F4", zorder=0)
    axis.axvline(0, color="grey", linewidth=0.8, zorder=1)
    axis.set_yticks(range(len(features)), names)
    axis.set(
        ylim=(len(features) - 0.5, -0.5),
        xlabel=f"estimate of {subject} less the truth" if known else subject,
    )
    note = "Bars are 90% intervals." if estimates["low"].notna().any() else ""
    if known:
        errors = abs(estimates[["mean", "low", "high"]].sub(estimates["truth"], axis=0)).max(axis=1)
        _scale_errors(axis, errors[estimates["method"] == studied].max(), errors.max())
    shared_legend(figure, 3 if max(map(len, methods)) < 24 else 1)
    title = f"Each estimate of {subject}" + (" against the truth" if known else "")
    return [Picture("estimates", title, figure, note)]


def _all_scaled(estimates: pd.DataFrame) -> bool:
    """Whether the log shows all of θ, and every method but the prior has a length for it."""
    shown = estimates[estimates["method"] != "prior"]
    return bool(shown["scale_known"].ne(False).all()) and not has_common_part(shown)


def _wrapped(name: str) -> str:
    """Long names tend to differ at their ends, so it is the middle that gives way."""
    half = NAME_WIDTH * NAME_LINES // 2 - 8
    short = name if len(name) <= 2 * half else f"{name[:half]}…{name[-half:]}"
    return literal(textwrap.fill(short, NAME_WIDTH))


def _scale_errors(axis: Any, own: float, greatest: float) -> None:
    """Leave room for the errors of the method under study."""
    if not 0 < 10 * own < greatest:
        axis.locator_params(axis="x", nbins=5)
        return
    first = int(np.ceil(np.log10(own)))
    last = max(first, int(np.ceil(np.log10(greatest))))
    axis.set_xscale("symlog", linthresh=10.0**first, linscale=max(1, (last - first) / 2))
    sizes = 10.0 ** np.arange(first, last + 1, max(1, -(-(last - first) // 2)))
    ticks = [*-sizes[::-1], 0, *sizes]
    axis.set_xticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    axis.set_xticks([], minor=True)
    axis.set_xlim(-1.3 * max(greatest, sizes[-1]), 1.3 * max(greatest, sizes[-1]))
    axis.set_xlabel(f"{axis.get_xlabel()} (logarithmic beyond ±{sizes[0]:g})")


def beliefs_picture(records: Sequence[Mapping[str, Any]]) -> list[Picture]:
    """The learner's weights over time, if the one record has them."""
    if not records or "beliefs" not in records[0]:
        return []
    beliefs = pd.DataFrame(records[0]["beliefs"])
    sizes = beliefs["mean"].abs().groupby(beliefs["feature"], sort=False).mean()
    features = sizes.index[sizes.rank(ascending=False, method="first") <= MOST_BELIEFS]
    has_scale = records[0]["row"].get("scale_known")
    figure, axes = panels(len(features), height=1.4, sharex=True, sharey=not has_scale)
    for feature, axis in zip(features, axes, strict=True):
        own = beliefs[beliefs["feature"] == feature]
        axis.fill_between(own["round"], own["low"], own["high"], color=COLOURS[0], alpha=0.25, lw=0)
        axis.plot(own["round"], own["mean"], color=COLOURS[0])
        axis.axhline(0, color="grey", linewidth=0.6)
        axis.set_title(_wrapped(feature))
        axis.locator_params(nbins=4)
    figure.supxlabel("round", fontsize=9)
    subject = "The" if has_scale else "The direction of the"
    note = f"{subject} weights that it acted on, given the whole log, with approximate 90% bands."
    if len(features) < len(sizes):
        note += f" These are the {len(features)} largest; beliefs.csv has all."
    return [Picture("beliefs", "What the learner believed as it went", figure, note)]


def chains_picture(path: Path) -> list[Picture]:
    """Of a kept posterior, if it has chains."""
    import xarray as xr

    with xr.open_dataset(path, group="posterior", engine="h5netcdf") as posterior:
        theta = posterior["theta"].load()
    if len(theta) < 2:  # independent draws, which have no chains to compare
        return []
    features = theta["feature"].values[:MOST_FEATURES]
    # Fixed margins and few ticks, since laying out a dozen panels would take a second.
    figure, axes = panels(2 * len(features), columns=2, height=1.05, layout=None)
    margin = 0.3 / figure.get_figheight()
    figure.subplots_adjust(0.15, margin, 0.98, 1 - margin, wspace=0.15, hspace=0.15)
    for axis in axes[:-2]:
        axis.set_xticks([])
    for index, (feature, trace, ranks) in enumerate(
        zip(features, axes[::2], axes[1::2], strict=True)
    ):
        draws = theta.values[..., index]
        shares = (draws.ravel().argsort().argsort().reshape(draws.shape) + 0.5) / draws.size
        ranks.axhline(1, color=BAND, linewidth=3)
        for chain, colour in zip(range(len(draws)), COLOURS, strict=False):
            trace.plot(draws[chain], color=colour, linewidth=0.4, alpha=0.8)
            ranks.stairs(
                *np.histogram(shares[chain], RANK_BINS, (0, 1), density=True),
                color=colour,
                baseline=None,
            )
        trace.set_ylabel(
            literal(feature if len(feature) <= 14 else f"{feature[:6]}…{feature[-7:]}")
        )
        trace.locator_params(axis="y", nbins=3)
        ranks.set(ylim=(0, 2), yticks=[1])
    axes[0].set_title("trace")
    axes[1].set_title("density of each chain's ranks")
    note = "Chains that agree overlap, and have flat ranks."
    if len(features) < theta.sizes["feature"]:
        note += f" These are the first {len(features)} features."
    return [Picture("chains", "Trace and rank plots", figure, note)]
