"""How close the estimators come to the limits, and whether any appears to beat one."""

from typing import Any

import numpy as np
import pandas as pd

from irlbench.evaluation.bounds import (
    bayes_floor,
    floor_verdict,
    gram_bound,
    rounds_bound,
    rounds_floor,
)
from irlbench.evaluation.statistics import exponents
from irlbench.experiments.two_points import two_point_blocks
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import literal, look, panels, shared_legend
from irlbench.report.summary import varying_columns
from irlbench.report.sweep_rates import LENGTHS
from irlbench.store.results import Results

BOUNDS = {"σ/(4√λ)": "--", "(σ/4ρ)√(d/T)": ":"}
PARTS_NOTE = "Mean absolute errors. A bound is for the worse of two θ's, so one θ may beat it."
FLOOR_NOTE = (
    "Mean squared error, with θ drawn from the prior. The floor is E tr(V/σ² + Λ₀)⁻¹, and its "
    "weaker form in T is d²/(ρ²T/σ² + tr Λ₀). Neither binds an estimator with the oracle."
)
EXPONENT_NOTE = (
    "Exponents of the mean absolute error, with 95% bootstrap intervals. The rows of one d fit T "
    "alone; the row of all d fits T and d together. A row agrees with √(d/T) if its intervals reach "
    "within 0.1 of −½ and of ½. The bounds use each run's own Gram matrix."
)


def findings(results: Results) -> Findings:
    """Each bound, and whether any estimator broke it."""
    regimes = {name: _with_bounds(results, rows) for name, rows in results.parts(*LENGTHS).items()}
    fitted = pd.DataFrame(
        [line for title, rows in regimes.items() for line in _exponents(title, rows)]
    )
    blocks = [
        Table("parts", "Every part, beside its bounds", _parts(results), PARTS_NOTE),
        *two_point_blocks(results),
        Table("bayes_floor", "The Bayes floor", _floors(results), FLOOR_NOTE),
        Table("exponents", "Exponents in T and d", fitted, EXPONENT_NOTE),
        *([_regimes(regimes)] if regimes else []),
    ]
    checks = pd.concat(
        [
            pd.DataFrame(columns=["estimator", "verdict"]),
            *(x.frame for x in blocks if isinstance(x, Table) and "verdict" in x.frame),
        ]
    )
    broken = checks[checks["verdict"] == "breaks the bound"]
    held = (checks["verdict"] == "holds").sum()
    first = (
        f"{', '.join(broken['estimator'].unique())} breaks a bound in {len(broken)} checks, "
        "which only a leak of θ or a fault can explain."
        if len(broken)
        else "No estimator breaks a bound that applies to it."
    )
    second = f"Of {len(checks)} checks, {held} hold and {len(checks) - held - len(broken)} are undecided."
    return Findings("The lower bound", [first, second], blocks)


def _parts(results: Results) -> pd.DataFrame:
    lines = []
    for name, rows in results.parts().items():
        for cell, own in _with_bounds(results, rows).groupby("cell", sort=False):
            errors = own.groupby("method", sort=False)["abs_error"].mean().dropna()
            rounds = float(own["rounds"].mean())
            lines.append(
                {"part": name, **varying_columns(results, cell), "mean rounds": rounds, **errors}
            )
    return pd.DataFrame(lines)


def _floors(results: Results) -> pd.DataFrame:
    lines = []
    for cell, rows in results.cells():
        settings = results.settings(cell)
        runs = results.runs(rows)
        if (
            settings.get("instance") != "gaussian"
            or settings.get("truth") != "instance"
            or runs.empty
        ):
            continue
        summaries = results.run_summaries(runs)
        noise_sd = settings["noise_sd"]
        rounds = float(runs["rounds"].mean())
        floors = pd.Series(
            [bayes_floor(np.array(x["gram"]), noise_sd) for x in summaries], runs["trial"]
        )
        for method, own in rows[(rows["sees"] != "oracle") & (rows["method"] != "forward")].groupby(
            "method", sort=False
        ):
            risks = own.set_index("trial")["abs_error"] ** 2
            if risks.notna().any():
                lines.append(
                    {
                        "demonstrator": settings["demonstrator"],
                        "d": settings["d"],
                        "mean rounds": rounds,
                        "estimator": method,
                        "risk": risks.mean(),
                        "floor": floors.mean(),
                        "floor in T": rounds_floor(
                            settings["d"], rounds, summaries[0]["arm_norm"], noise_sd
                        ),
                        "risk / floor": risks.mean() / floors.mean(),
                        "verdict": floor_verdict(risks / floors),
                    }
                )
    return pd.DataFrame(lines)


def _with_bounds(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """The estimators' errors, with each bound as one more method."""
    rows = rows[rows["method"] != "forward"]
    runs = results.runs(rows)
    bounds = [
        (
            gram_bound(np.array(summary["gram"]), run.noise_sd),
            rounds_bound(run.d, run.rounds, summary["arm_norm"], run.noise_sd),
        )
        for run, summary in zip(runs.itertuples(), results.run_summaries(runs), strict=True)
    ]
    columns = np.reshape(bounds, (-1, 2)).T
    return pd.concat(
        [
            rows,
            *(
                runs.assign(method=name, abs_error=x)
                for name, x in zip(BOUNDS, columns, strict=True)
            ),
        ]
    ).dropna(subset="d")


def _exponents(title: str, rows: pd.DataFrame) -> list[dict[str, Any]]:
    lines = []
    subsets = [(str(d), part, ["rounds"]) for d, part in rows.groupby("d")] + [
        ("all", rows, ["rounds", "d"])
    ]
    for d, part, sizes in subsets:
        pooled = part[part["method"] == "pooled"].groupby("cell")["abs_error"].mean()
        for method, own in part.groupby("method", sort=False):
            if d != "all" and method not in ("pooled", rows["method"].iloc[0]):
                continue
            cells = own.groupby("cell")
            found = exponents(cells[sizes].mean(), [errors for _, errors in cells["abs_error"]])
            agrees = all(
                x.low - 0.1 <= aim <= x.high + 0.1
                for x, aim in zip(found, (-0.5, 0.5), strict=False)
            )
            lines.append(
                {
                    "part": title,
                    "d": d,
                    "of": method,
                    "in T": found[0].text(".2f"),
                    "in d": found[1].text(".2f") if d == "all" else "",
                    "agrees with √(d/T)": None if np.isnan(found[0].low) else agrees,
                    "greatest ratio to pooled": (cells["abs_error"].mean() / pooled).max(),
                }
            )
    return lines


def _regimes(regimes: dict[str, pd.DataFrame]) -> Picture:
    figure, axes = panels(len(regimes), height=2.7)
    methods = [m for m in pd.concat(regimes.values())["method"].unique() if m not in BOUNDS]
    for axis, (title, rows) in zip(axes, regimes.items(), strict=True):
        sizes = sorted(rows["d"].unique()) or [0]
        d = sizes[len(sizes) // 2]
        for method, own in rows[rows["d"] == d].groupby("method", sort=False):
            means = own.groupby("cell")[["rounds", "abs_error"]].mean().sort_values("rounds")
            style = (
                {"color": "grey", "linestyle": BOUNDS[method], "label": method}
                if method in BOUNDS
                else look(method, methods)
            )
            axis.plot(means["rounds"], means["abs_error"], **style)
        axis.set(title=literal(f"{title}, d = {d}"), xlabel="rounds T", xscale="log", yscale="log")
    axes[0].set_ylabel("mean absolute error")
    shared_legend(figure, 3)
    return Picture("regimes", "Errors and bounds against the rounds", figure)
