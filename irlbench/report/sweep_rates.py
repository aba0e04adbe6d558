"""A sweep over the phases or the horizon: how fast the error falls with T, beside √(d/T)."""

import pandas as pd

from irlbench.evaluation.statistics import Interval, exponents
from irlbench.report.axes import Sweep
from irlbench.report.findings import Table

LENGTHS = ("demonstrator.phases", "demonstrator.horizon")
ERRORS = ("rel_error", "abs_error", "direction_error")
BOUND = "(σ/4ρ)√(d/T)"
NOTE = (
    "Slopes of the log mean error on the log mean rounds T, with 95% bootstrap intervals. The lower "
    f"bound {BOUND}, with ρ the greatest norm of an arm, has the slope −0.5."
)


def shows_rates(sweep: Sweep) -> bool:
    """Whether it has an error against the length of the runs."""
    return sweep.x in LENGTHS and sweep.y in ERRORS and sweep.is_numeric and len(sweep.levels) > 1


def slope(rows: pd.DataFrame) -> Interval:
    """Fit that of one series in one panel."""
    points = rows.dropna(subset="value").groupby("level")
    if points.ngroups < 2:
        return Interval(*[float("nan")] * 3)
    return exponents(points["rounds"].mean(), [values for _, values in points["value"]])[0]


def slopes_table(sweep: Sweep) -> Table:
    """A row for each panel and method."""
    lines = [
        {key: own[f"={key}"].iloc[0] for key in sweep.panels}
        | {"method": name}
        | dict(zip(("slope", "low", "high"), slope(own), strict=True))
        for (_, name), own in sweep.rows.groupby(["panel", "series"], sort=False)
    ]
    return Table("sweep_slopes", f"Slopes of the {sweep.result} in T", pd.DataFrame(lines), NOTE)
