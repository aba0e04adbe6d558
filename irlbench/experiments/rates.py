"""How fast the error falls with T, and whether the paper's assumptions hold."""

from typing import Any

import numpy as np
import pandas as pd

from irlbench.evaluation.statistics import exponents
from irlbench.experiments.published import SLOPES
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.report.sweep_rates import LENGTHS
from irlbench.store.results import Results

SLOPE_NOTE = (
    "Slopes of log mean error on log mean rounds, with 95% bootstrap intervals. Theorem 2 bounds "
    "the paper's error by T to the power −(ω − 1)/2ω, so a steeper slope agrees with it."
)
BAND_NOTE = (
    "A band holds the arms whose gap should have them eliminated in a phase; 'fell' is the share "
    "that were. The printed band is (2(1 − ι)ε, 4(1 − ι)ε]. The corrected one is (2(1 + ι)ε, "
    "4(1 − ι)ε], and is empty unless ι < 1/3. The assumption is tested at the last phase, for some "
    "ω > 1 and one simplex, with each band. The condition number is that of the paper's chosen arms."
)


def findings(results: Results) -> Findings:
    """The slopes of error in T, and the paper's assumptions."""
    table = results.table.assign(
        omega=[results.settings(c).get("instance.omega", 0) for c in results.table["cell"]]
    )
    swept = [cell for rows in results.parts(*LENGTHS).values() for cell in rows["cell"]]
    series = table[table["cell"].isin(swept)].dropna(subset="d")
    groups = list(series.groupby(["instance", "d", "omega"], sort=False))
    slopes = pd.DataFrame([_slopes(name, d, omega, rows) for (name, d, omega), rows in groups])
    bands = _bands(results, table)
    headline = []
    if "agrees" in slopes and slopes["agrees"].notna().any():
        compared = slopes.dropna(subset="agrees")
        headline.append(
            f"The published slope lies within our interval for the paper's estimator in "
            f"{compared['agrees'].sum()} of {len(compared)} cases."
        )
    if len(bands):
        for iota, lines in bands.groupby("ι", sort=False):
            fell = lines["printed: fell"]
            shares = " to ".join(dict.fromkeys([f"{fell.min():.0%}", f"{fell.max():.0%}"]))
            headline.append(
                f"At ι = {iota}, {shares} of the arms in Lemma 4.1's band as "
                "printed were eliminated in that phase. The lemma claims all of them."
            )
    blocks: list[Table | Picture] = [
        Table("slopes", "Slopes in T", slopes, SLOPE_NOTE),
        Table("assumptions", "Lemma 4.1 and Assumption 4.1", bands, BAND_NOTE),
    ]
    if groups:
        blocks.append(_curves(groups))
    return Findings("Rates of convergence", headline, blocks)


def _slopes(instance: str, d: int, omega: float, rows: pd.DataFrame) -> dict[str, Any]:
    published = SLOPES.get(instance, {}).get(d, np.nan)
    line: dict[str, Any] = {
        "instance": instance,
        "d": d,
        "ω": omega or np.nan,
        "published": published,
    }
    line["Theorem 2"] = (1 - omega) / (2 * omega) if omega else np.nan
    for method, own in rows[rows["method"] != "forward"].groupby("method", sort=False):
        cells = own.groupby("cell", sort=False)
        (slope,) = exponents(cells["rounds"].mean(), [errors for _, errors in cells["rel_error"]])
        line[method] = slope.text(".2f")
        if method == "paper":
            line["agrees"] = (
                bool(slope.low <= published <= slope.high)
                if published < 0 and np.isfinite(slope.low)
                else None
            )
    return line


def _bands(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    lines = []
    table = table.assign(iota=[results.settings(c).get("demonstrator.iota") for c in table["cell"]])
    for (instance, d, omega, iota), rows in table.groupby(
        ["instance", "d", "omega", "iota"], sort=False
    ):
        summaries = [each["bands"] for each in results.run_summaries(rows) if "bands" in each]
        if not summaries:
            continue
        line = {
            "instance": instance,
            "d": d,
            "ω": omega or np.nan,
            "ι": iota,
            "runs": len(summaries),
        }
        for band in ("printed", "corrected"):
            found = pd.DataFrame([each[band] for each in summaries])
            line[f"{band}: fell"] = found["eliminated"].sum() / (found["arms"].sum() or np.nan)
            line[f"{band}: assumption holds"] = (found["omega"] > 1).mean()
        condition = rows.reindex(columns=["condition_number"]).dropna()["condition_number"]
        lines.append(
            {
                **line,
                "condition, median": condition.median(),
                "condition, 90%": condition.quantile(0.9),
            }
        )
    return pd.DataFrame(lines)


def _curves(groups: list[Any]) -> Picture:
    figure, axes = panels(len(groups), height=1.9)
    methods = list(
        dict.fromkeys(
            ["bayes", *(m for _, rows in groups for m in rows["method"] if m != "forward")]
        )
    )
    for axis, ((instance, d, omega), rows) in zip(axes, groups, strict=True):
        for method, own in rows[rows["method"] != "forward"].groupby("method", sort=False):
            means = own.groupby("cell")[["rounds", "rel_error"]].mean().sort_values("rounds")
            axis.plot(means["rounds"], means["rel_error"], **look(method, methods))
        axis.set(
            title=f"{instance}, " + (f"ω = {omega:g}" if omega else f"d = {d}"),
            xscale="log",
            yscale="log",
        )
    axes[len(axes) // 6 * 3].set_ylabel("mean relative error")
    for axis in axes[-3:]:
        axis.set_xlabel("rounds T")
    shared_legend(figure)
    return Picture("rates", "Error against rounds", figure)
