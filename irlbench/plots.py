"""The report's figures and tables, from Python. Each takes `load`'s results, or their folder."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from irlbench.core import InputError
from irlbench.stored import load

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from irlbench.report.axes import Sweep
    from irlbench.report.findings import Table
    from irlbench.store.results import Results


def plot_sweep(
    results: "Results | str | PathLike[str]",
    x: str | None = None,
    y: str | None = None,
    panels: str | None = None,
    methods: Sequence[str] = (),
) -> "Figure":
    """The mean of the column `y` against the swept key `x`, with a line and a band for each method.

    `panels`, and every other swept key, part the figure. What is not given is chosen as in the report.
    `methods` picks estimators or labels to show, in place of all.
    """
    from irlbench.report.style import styled
    from irlbench.report.sweep_figure import sweep_picture

    with styled():
        return sweep_picture(_sweep(_labelled(results), x, y, panels, methods)).figure


def sweep_table(
    results: "Results | str | PathLike[str]",
    x: str | None = None,
    y: str | None = None,
    panels: str | None = None,
    methods: Sequence[str] = (),
) -> "Table":
    """The means of `plot_sweep` as methods by values, with the best in bold and paired tests."""
    from irlbench.report.sweep_table import wide_table

    return wide_table(_sweep(_labelled(results), x, y, panels, methods))


def plot_estimates(
    results: "Results | str | PathLike[str]", trial: int = 0, cell: str | None = None
) -> "Figure":
    """Each method's θ in one trial, by feature, with 90% intervals. The default cell is the first."""
    from irlbench.report.run_figures import estimates_picture
    from irlbench.report.style import styled

    results = _labelled(results)
    rows, cell = results.estimates, cell or results.table["cell"].iloc[0]
    with styled():
        own = rows[(rows["cell"] == cell) & (rows["trial"] == trial)]
        pictures = estimates_picture(own, results.studied[0])
    if not pictures:
        raise InputError(f"trial {trial} of cell {cell} has no estimate")
    return pictures[0].figure


def figures(results: "Results | str | PathLike[str]") -> dict[str, "Figure"]:
    """Every figure of the report, by name."""
    return {picture.name: picture.figure for picture in _report(results).pictures}


def tables(results: "Results | str | PathLike[str]") -> dict[str, "Table"]:
    """Every table of the report, by name."""
    return {table.name: table for table in _report(results).tables}


def _sweep(
    results: "Results", x: str | None, y: str | None, panels: str | None, methods: Sequence[str]
) -> "Sweep":
    from irlbench.report.axes import tidy_sweep

    sweep = tidy_sweep(results, x, y, panels)
    return sweep.only([methods] if isinstance(methods, str) else methods) if methods else sweep


def _report(results: "Results | str | PathLike[str]") -> Any:
    from irlbench.experiments.publish import findings_of

    return findings_of(_labelled(results))[1]


def _labelled(results: "Results | str | PathLike[str]") -> "Results":
    from irlbench.store.results import Results

    results = load(results) if isinstance(results, str | PathLike) else results
    if not isinstance(results, Results):
        raise InputError(
            f"this needs what `load` gives, or a folder, and not a {type(results).__name__}; "
            "to leave out a sweep's lines, pass `methods`"
        )
    if results.table.empty:
        raise InputError(f"{results.folder} holds no finished trial yet")
    return results.labelled()
