"""Everything that is made from a store's records: the merged files, tables, figures and page."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name

from irlbench.catalog import EXPERIMENTS
from irlbench.core import InputError
from irlbench.report.axes import tidy_sweep
from irlbench.report.comparison import paired_table, summary_table
from irlbench.report.export import export, report_files
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.runs import run_findings
from irlbench.report.style import styled
from irlbench.report.sweep_figure import sweep_picture
from irlbench.report.sweep_rates import shows_rates, slopes_table
from irlbench.report.sweep_table import tests_table, wide_table
from irlbench.store.folder import Store
from irlbench.store.results import Results, load_results, merged_files

# Keys that leave a study's numbers as they are, or that it cannot do without.
NEUTRAL_KEYS = re.compile(
    r"\+*(hydra|report\.|(experiment|workers|keep|replays|recompute|instance\.path)=)|[^=]*$"
)
DEPARTED = "This is not the study's own setting"
Axes = Mapping[str, str | None]


def publish(store: Store, axes: Axes | None = None) -> tuple[Results, Findings]:
    """Write all files. Returns the labelled results, and the findings that are the study's own."""
    with store.locked(), store.as_private():
        results = load_results(store)
        if results.table.empty:
            raise InputError(f"{store.folder} holds no finished trial yet")
        export(store, merged_files(results))
        own, whole = findings_of(results, axes)
        export(store, report_files(results.labelled(), whole))
    return results.labelled(), own


def findings_of(results: Results, axes: Axes | None = None) -> tuple[Findings, Findings]:
    """The study's own, and the whole report's. `axes` win over those that the run was given."""
    results, name = results.labelled(), results.manifest["experiment"]
    asked = {**results.manifest.get("report", {}), **(axes or {})}
    has_truth = results.table["rel_error"].notna().any()
    is_plain = name not in EXPERIMENTS
    with styled():
        sweep, swept = None, list[Table | Picture]()
        if any(asked.values()) or (is_plain and has_truth and results.manifest["is_sweep"]):
            sweep = tidy_sweep(results, **asked)
            swept = [sweep_picture(sweep), wide_table(sweep)]
            swept += [slopes_table(sweep)] if shows_rates(sweep) else []
        if is_plain:
            own = run_findings(results, sweep)
            own = replace(own, title=name or own.title)
        else:
            own = resolve_name(f"irlbench.experiments.{name}:findings")(results)
            own = _with_departures(own, results)
    summary = summary_table(results)
    blocks = [summary, *own.blocks] if is_plain and has_truth else [*own.blocks, summary]
    blocks = [*swept, *blocks, *([tests_table(sweep)] if sweep else []), paired_table(results)]
    return replace(own, blocks=[*own.blocks, *swept]), replace(own, blocks=blocks)


def _with_departures(findings: Findings, results: Results) -> Findings:
    """Each table and figure says so too, since it may travel without the report."""
    words = (word for command in results.manifest["commands"] for word in command["arguments"])
    changed = " ".join(dict.fromkeys(word for word in words if not NEUTRAL_KEYS.match(word)))
    if not changed:
        return findings
    headline = [*findings.headline, f"{DEPARTED}: it was run with {changed}."]
    blocks = [replace(x, note=f"{x.note} {DEPARTED}.".strip()) for x in findings.blocks]
    return replace(findings, headline=headline, blocks=blocks)
