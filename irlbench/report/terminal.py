"""The results as tables in the terminal."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from irlbench.catalog import EXPERIMENTS
from irlbench.report.findings import Findings
from irlbench.report.findings import Table as FoundTable
from irlbench.report.own_log import has_common_part, scale_sentence
from irlbench.report.summary import cell_title, learner_summary, run_name, summarise, warnings
from irlbench.store.results import Results

# θ is printed for this many groups; the files have all.
MOST_GROUPS = 5
MOST_SUSPECTS = 10
MOST_LINES = 24


def show_results(results: Results, findings: Findings) -> None:
    """The tables, the warnings, and where the files are."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    if results.manifest["experiment"] not in EXPERIMENTS:
        _show_cells(console, results)
        for table in findings.tables:
            if table.name in ("learners", "settings", "population", "reading", "sweep"):
                is_whole = table.name in ("reading", "sweep")
                _show_table(console, table, None if is_whole else MOST_LINES)
                if is_whole:
                    console.print(table.note, soft_wrap=True)
    else:
        _show_findings(console, findings)
    for warning in warnings(results):
        Console(stderr=True).out(f"warning: {warning}", highlight=False)
    if (results.table["status"] == "failed").any():
        console.out(f"Tracebacks: {results.folder / 'irlbench.log'}")
    console.out(f"Report: {results.folder / 'report.html'}")
    console.out(f"Results: {results.folder / 'results.csv'}")
    studied = results.table[results.table["method"].isin(results.studied)]
    kept = studied["posterior"].dropna()
    if len(kept):
        console.out(f"Posterior, for arviz.from_netcdf: {results.folder / kept.iloc[0]}")


def _show_cells(console: Console, results: Results) -> None:
    header = [
        "estimator",
        "sees",
        "ok",
        "mean error",
        "median",
        "direction error",
        "max R̂",
        "min ESS",
        "s/trial",
    ]
    for cell, lines in summarise(results).groupby("cell", sort=False):
        console.print(f"\n{cell_title(results, cell)}", style="bold", soft_wrap=True)
        if sentence := learner_summary(results, cell):
            console.print(sentence, soft_wrap=True)
        console.print(_table(header, [_cells(line) for line in lines.itertuples()]))
        if "data.log" in results.settings(cell):
            _show_theta(console, results, cell)
            _show_suspects(console, results, cell)


def _show_findings(console: Console, findings: Findings) -> None:
    for table in findings.tables:
        _show_table(console, table)
    for sentence in findings.headline:
        console.print(sentence, soft_wrap=True)


def _show_table(console: Console, table: FoundTable, most: int | None = None) -> None:
    rows = [
        [Text(text, style="bold" if bold else "") for text, bold in row]
        for row in table.cells(most)
    ]
    console.print(f"\n{table.title}", style="bold")
    console.print(_table(list(table.frame.columns), rows, table.numeric()))


def _cells(line: Any) -> list[str]:
    name = f"{line.method} (approx.)" if line.approximate else line.method
    name += "" if pd.isna(line.settings) else f" {line.settings}"
    numbers = zip(
        (line.mean, line.median, line.direction, line.r_hat, line.ess_bulk, line.seconds),
        (".4f", ".4f", ".4f", ".3f", ".0f", ".2f"),
        strict=True,
    )
    ok = f"{line.trials - line.not_ok}/{line.trials}"
    return [name, line.sees, ok, *("" if pd.isna(x) else format(x, spec) for x, spec in numbers)]


def _show_theta(console: Console, results: Results, cell: str) -> None:
    estimates = results.estimates.dropna(subset="mean")
    estimates = estimates[(estimates["cell"] == cell) & estimates["method"].isin(results.studied)]
    for (trial, method), rows in estimates[estimates["trial"] < MOST_GROUPS].groupby(
        ["trial", "method"], sort=False
    ):
        own = results.row(trial, method, cell)
        if name := run_name(own):
            console.print(f"group {name}" if own["group"] else name, style="bold")
        row = results.records[own.name]["row"]
        names = {"mean": f"θ by {method}"}
        if not row.get("scale_known", True):
            names = {"direction": f"θ's direction by {method}"}
        elif "difference" in rows and rows["difference"].notna().all() and has_common_part(rows):
            names = {"difference": "θ less its common part"} | names
        wider = "wider_direction" if "direction" in names else "wider"
        if wider in rows and rows[wider].notna().all():
            names[wider] = "under a wider model (approx.)"
        header, columns = ["feature"], [rows["feature"].tolist()]
        for key, name in names.items():
            ends = rows[["low", "high"] if key == "mean" else [f"{key}_low", f"{key}_high"]]
            header += [name, "90% interval"]
            columns.append([f"{value:.4g}" for value in rows[key]])
            columns.append(
                [
                    "" if pd.isna(low) else f"{low:.4g} to {high:.4g}"
                    for low, high in ends.to_numpy()
                ]
            )
        console.print(_table(header, list(zip(*columns, strict=True))))
        if sentence := scale_sentence(row):
            console.print(sentence, soft_wrap=True)
        if row["detail"]:
            console.print(f"Note: {row['detail']}.", soft_wrap=True)


def _show_suspects(console: Console, results: Results, cell: str) -> None:
    rows = [row for x in results.records_of(results.rows(cell)) for row in x.get("suspects", [])]
    if rows:
        more = "; and more in the report" if len(rows) > MOST_SUSPECTS else ""
        console.print(f"Set aside: {'; '.join(rows[:MOST_SUSPECTS])}{more}", soft_wrap=True)


def _table(
    header: Sequence[str], rows: Sequence[Sequence[str | Text]], numeric: Sequence[bool] = ()
) -> Table:
    """Without its empty columns. Unless `numeric` says, all but the first hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    filled = [index for index in range(len(header)) if any(row[index] for row in rows)]
    for index in filled:
        is_number = numeric[index] if numeric else index > 0
        table.add_column(header[index], justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(row[index] for index in filled))
    return table
