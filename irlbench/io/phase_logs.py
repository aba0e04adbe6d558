"""Logs with a row for each arm that is pulled or eliminated in a phase."""

from pathlib import Path

import numpy as np

from irlbench.core import Arms, InputError, PhaseLog
from irlbench.core.arrays import Bools, Ints
from irlbench.io.tables import Table, read_table, write_table
from irlbench.policies.phased_elimination import MAX_LOGGED_PHASES, PhasedElimination


def write_phase_log(path: Path, arms: Arms, log: PhaseLog) -> None:
    columns = {"pulls": log.pulls}
    if log.eliminated is not None:
        columns["eliminated"] = log.eliminated.astype(np.int64)
    phases, rows = np.nonzero(np.any(list(columns.values()), axis=0))
    cells = {name: values[phases, rows] for name, values in columns.items()}
    if log.cut_short:
        cells["cut_short"] = (phases == log.phases - 1).astype(np.int64)
    lines = zip(phases + 1, (arms.ids[row] for row in rows), *cells.values(), strict=True)
    write_table(path, ["phase", "arm", *cells], lines)


def read_phase_log(path: Path, arms: Arms, learner: PhasedElimination) -> PhaseLog:
    table = read_table(path, ["phase", "arm"])
    if "pulls" not in table and "eliminated" not in table:
        raise InputError(f"{path} needs a column `pulls`, a column `eliminated`, or both")
    phases, rows = table.counts("phase") - 1, table.arm_rows("arm", arms.ids)
    _check_places(table, phases, rows)
    shape = (phases.max() + 1, len(arms))
    pulls, eliminated = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=bool)
    if "pulls" in table:
        pulls[phases, rows] = table.counts("pulls")
    if "eliminated" in table:
        eliminated[phases, rows] = table.flags("eliminated")
    active = np.cumsum(eliminated, axis=0) - eliminated == 0
    for row in np.flatnonzero((((pulls > 0) | eliminated) & ~active)[phases, rows])[:1]:
        raise table.error(row, f"arm {arms.ids[rows[row]]!r} was eliminated in an earlier phase")
    if eliminated.any(axis=0).all():
        raise InputError(f"{path}: every arm is eliminated, but a phase's best arm always survives")
    if "pulls" not in table:
        pulls = np.array(
            [learner.pulls(phase, arms.vectors, alive) for phase, alive in enumerate(active, 1)]
        )
    for phase in np.flatnonzero(~pulls.any(axis=1))[:1]:
        raise InputError(f"{path}: phase {phase + 1} has no pulls")
    cut_short = _is_cut_short(table, phases, pulls, eliminated, arms, learner)
    return PhaseLog(pulls, eliminated if "eliminated" in table else None, cut_short)


def _check_places(table: Table, phases: Ints, rows: Ints) -> None:
    for row in np.flatnonzero((phases < 0) | (phases >= MAX_LOGGED_PHASES))[:1]:
        raise table.error(row, f"phases count from 1 to {MAX_LOGGED_PHASES}; got {phases[row] + 1}")
    _, first = np.unique(rows * MAX_LOGGED_PHASES + phases, return_index=True)
    for row in np.setdiff1d(np.arange(len(rows)), first)[:1]:
        raise table.error(row, f"arm {table.text('arm')[row]!r} has two rows in this phase")


def _is_cut_short(
    table: Table,
    phases: Ints,
    pulls: Ints,
    eliminated: Bools,
    arms: Arms,
    learner: PhasedElimination,
) -> bool:
    """Without a column that says so, a last phase is trusted only if it shows that it finished."""
    if "cut_short" in table:
        marked = table.flags("cut_short")
        for row in np.flatnonzero(marked & ((phases < len(pulls) - 1) | eliminated[-1].any()))[:1]:
            raise table.error(row, "only a last phase with no eliminations can be cut short")
        return bool(marked.any())
    rounding = pulls[-1].sum() - learner.budget(len(pulls), len(arms), arms.d)
    return not (eliminated[-1].any() or -1e-6 <= rounding <= np.count_nonzero(pulls[-1]))
