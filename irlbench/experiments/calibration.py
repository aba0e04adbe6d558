"""Is each posterior as sure as it should be, and no surer?"""

import numpy as np
import pandas as pd

from irlbench.evaluation.calibration import (
    FAMILY_LEVEL,
    LEAST_TRIALS,
    LEVELS,
    RANK_DRAWS,
    Calibration,
    assess,
)
from irlbench.report.findings import Findings, Picture, Table
from irlbench.report.style import BAND, COLOURS, literal, panels
from irlbench.report.summary import cell_title, varying_columns
from irlbench.store.results import Results

NOTE = (
    f"The rank test has a family-wise level of {FAMILY_LEVEL:.0%}, and passes nothing on fewer "
    f"than {LEAST_TRIALS} trials. Coverage is pooled over the features. Unconverged trials count."
)


def findings(results: Results) -> Findings:
    """Each estimator's coverage, ranks and verdict."""
    lines, headline, pictures = [], [], []
    estimators = results.table[results.table["sees"] != "rewards"]
    for (cell, method), rows in estimators.groupby(["cell", "method"], sort=False):
        subject = f"{method} at {cell_title(results, cell)}"
        records = [results.records[index].get("calibration") for index in rows.index]
        line = {
            **varying_columns(results, cell),
            "estimator": method,
            "trials": len(rows),
            "not ok": int((rows["status"] != "ok").sum()),
        }
        if not any(records):
            headline.append(f"{subject} cannot be checked: it needs draws, and truth=prior.")
            lines.append(line | {"mean error": rows["rel_error"].mean(), "verdict": "not checked"})
            continue
        found = assess([record for record in records if record])
        # Trials that gave no draws may be the very ones on which the estimator is wrong.
        verdict = found.verdict if all(records) or found.rejected else "incomplete"
        lines.append(
            {
                **line,
                **{
                    f"covers {level:.0%}": share
                    for level, share in zip(LEVELS, found.coverage, strict=True)
                },
                "s.e. at 90%": found.coverage_error[1],
                "mean error": rows["rel_error"].mean(),
                "verdict": verdict,
            }
        )
        rejected = ", ".join(found.rejected)
        failing = f" The ranks of {rejected} are not uniform." if rejected else ""
        headline.append(
            f"{subject}: {verdict}. Its 90% intervals cover {found.coverage[1]:.1%} over "
            f"{found.trials} prior draws.{failing}"
        )
        pictures.append(_ranks(f"ranks-{cell}-{method}", subject, found))
    table = Table("calibration", "Calibration", pd.DataFrame(lines), NOTE)
    return Findings("Simulation-based calibration", headline, [table, *pictures])


def _ranks(name: str, subject: str, found: Calibration) -> Picture:
    figure, axes = panels(len(found.ecdf), columns=4, height=1.7, sharey=True)
    uniform = np.arange(1, RANK_DRAWS + 1) / (RANK_DRAWS + 1)
    for axis, (quantity, counts) in zip(axes, found.ecdf.items(), strict=True):
        low, high, ours = (x / found.trials - uniform for x in (found.low, found.high, counts))
        rejected = quantity in found.rejected
        axis.fill_between(uniform, low, high, color=BAND, linewidth=0)
        axis.plot(uniform, ours, color=COLOURS[rejected])
        axis.set_title(literal(f"{quantity} (rejected)" if rejected else quantity))
    figure.supxlabel("rank of the truth among the draws, as a share", fontsize=9)
    figure.supylabel("ECDF less uniform", fontsize=9)
    note = "A right posterior keeps every line inside its grey band 99 times in 100."
    return Picture(name, f"Ranks of {subject}", figure, note)
