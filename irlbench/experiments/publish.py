"""Everything that is made from a store's records: the merged files, tables, figures and page."""

import re
from dataclasses import replace
from pkgutil import resolve_name

from irlbench.catalog import EXPERIMENTS
from irlbench.core import InputError
from irlbench.core.checks import check_choice
from irlbench.report.comparison import paired_table, summary_table
from irlbench.report.export import export
from irlbench.report.findings import Findings
from irlbench.report.runs import run_findings
from irlbench.report.style import styled
from irlbench.store.folder import Store
from irlbench.store.results import Results, load_results, write_results

# Keys that leave a study's numbers as they are, or that it cannot do without.
NEUTRAL_KEYS = re.compile(r"\+*(hydra|(experiment|workers|keep|replays|instance\.path)=)|-m$")


def publish(store: Store) -> tuple[Results, Findings]:
    """Returns the study's own findings. The files also hold the tables that every run has."""
    name = store.manifest()["experiment"]
    with store.locked(), styled():
        results = load_results(store)
        if results.table.empty:
            raise InputError(f"{store.folder} holds no finished trial yet")
        write_results(results)
        if name is None:
            findings = run_findings(results)
        else:
            check_choice("experiment", name, EXPERIMENTS)
            findings = resolve_name(f"irlbench.experiments.{name}:findings")(results)
            findings = replace(findings, headline=[*findings.headline, *_departures(results)])
        summary, paired = summary_table(results), paired_table(results)
        first = name is None and results.table["rel_error"].notna().any()
        blocks = [summary, *findings.blocks] if first else [*findings.blocks, summary]
        export(results, replace(findings, blocks=[*blocks, paired]))
    return results, findings


def _departures(results: Results) -> list[str]:
    words = (word for command in results.manifest["commands"] for word in command["arguments"])
    changed = " ".join(dict.fromkeys(word for word in words if not NEUTRAL_KEYS.match(word)))
    return [f"This is not the study's own setting: it was run with {changed}."] if changed else []
