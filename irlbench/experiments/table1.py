"""Table 1 of Guha et al.: the error on three balls, by dimension."""

from irlbench.experiments.beside_published import beside_published
from irlbench.experiments.published import TABLE_1
from irlbench.report.findings import Findings
from irlbench.store.results import Results


def findings(results: Results) -> Findings:
    """Our errors beside the published ones."""
    return beside_published(results, "table1", "Table 1 of Guha et al., rerun", TABLE_1)
