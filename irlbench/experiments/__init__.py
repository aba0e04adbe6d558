"""The named studies. Each reads stored results, and its grid is under `conf/experiment`."""

from importlib import import_module

from irlbench.io.results import Results
from irlbench.report.findings import Findings
from irlbench.report.style import styled


def study(results: Results) -> Findings:
    name = results.manifest["experiment"]
    if name is None:
        return Findings("irlbench")
    with styled():
        findings: Findings = import_module(f"irlbench.experiments.{name}").findings(results)
    return findings
