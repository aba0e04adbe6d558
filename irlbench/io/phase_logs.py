"""Logs with a row for each arm that is pulled or eliminated in a phase."""

from pathlib import Path

import numpy as np

from irlbench.core import Arms, InputError, Learner, PhaseLog
from irlbench.core.arrays import Bools, Ints
from irlbench.core.logs import MAX_LOGGED_PHASES
from irlbench.io.tables import Table
from irlbench.io.writing import write_table


def write_phase_log(path: Path, arms: Arms, log: PhaseLog) -> None:
    """In the form that `read_phase_log` takes."""
    columns = {"pulls": log.pulls}
    if log.eliminated is not None:
        columns["eliminated"] = log.eliminated.astype(np.int64)
    phases, rows = np.nonzero(np.any(list(columns.values()), axis=0))
    cells = {name: values[phases, rows] for name, values in columns.items()}
    # With no schedule to go by, only a fallen arm shows that the last phase was finished.
    if log.eliminated is None or not log.eliminated[-1].any():
        cells["cut_short"] = ((phases == log.phases - 1) & log.cut_short).astype(np.int64)
    lines = zip(phases + 1, (arms.ids[row] for row in rows), *cells.values(), strict=True)
    write_table(path, ["phase", "arm", *cells], lines)


def read_phase_log(
    table: Table, arms: Arms, learner: Learner, repair: bool
) -> tuple[PhaseLog, dict[str, str]]:
    """The log, and a note of the rows that were repaired."""
    if "pulls" not in table and "eliminated" not in table:
        return _from_single_pulls(table, arms), {}
    phases, rows = _phases(table), table.arm_rows("arm", arms.rows).astype(np.int64)
    _check_places(table, phases, rows)
    shape = (phases.max() + 1, len(arms))
    pulls, eliminated = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=bool)
    if "pulls" in table:
        pulls[phases, rows] = table.counts("pulls")
    if "eliminated" in table:
        eliminated[phases, rows] = table.flags("eliminated")
    if learner.pulls_fallen_arms:
        # The rows of a fallen arm that is pulled again may still have the mark.
        eliminated &= np.cumsum(eliminated, axis=0) == 1
    appears = eliminated | (False if learner.pulls_fallen_arms else pulls > 0)
    premature = eliminated & (np.cumsum(appears[::-1], axis=0)[::-1] > appears)
    if not repair:
        _check_none_returns(
            table, phases, rows, appears & (np.cumsum(eliminated, axis=0) > eliminated)
        )
    eliminated &= ~premature
    if eliminated.any(axis=0).all():
        raise InputError(
            f"{table.label}: every arm is eliminated, but a phase's best arm always survives"
        )
    if "pulls" not in table:
        active = np.cumsum(eliminated, axis=0) - eliminated == 0
        pulls = np.array(
            [learner.pulls(phase, arms.vectors, alive) for phase, alive in enumerate(active, 1)]
        )
    _check_each_has_pulls(table, pulls)
    cut_short = _is_marked_short(table, phases, eliminated)
    repaired = [table.place(row) for row in np.flatnonzero(premature[phases, rows])]
    notes = {"repaired": ", ".join(repaired)} if repaired else {}
    return PhaseLog(pulls, eliminated if "eliminated" in table else None, cut_short), notes


def _from_single_pulls(table: Table, arms: Arms) -> PhaseLog:
    """With neither counts nor eliminations, each row is one pull."""
    phases = _phases(table)
    pulls = np.zeros((phases.max() + 1, len(arms)), dtype=np.int64)
    np.add.at(pulls, (phases, table.arm_rows("arm", arms.rows)), 1)
    _check_each_has_pulls(table, pulls)
    return PhaseLog(pulls)


def _phases(table: Table) -> Ints:
    phases = table.counts("phase") - 1
    wrong = (phases < 0) | (phases >= MAX_LOGGED_PHASES)
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(row, f"phases count from 1 to {MAX_LOGGED_PHASES}; got {phases[row] + 1}")
    return phases


def _check_each_has_pulls(table: Table, pulls: Ints) -> None:
    empty = np.flatnonzero(~pulls.any(axis=1))
    if len(empty):
        raise InputError(f"{table.label}: phase {empty[0] + 1} has no pulls")


def _check_none_returns(table: Table, phases: Ints, rows: Ints, returns: Bools) -> None:
    if returns[phases, rows].any():
        row = int(returns[phases, rows].argmax())
        problem = f"arm {table.cell('arm', row)!r} was eliminated in an earlier phase"
        raise table.error(
            row,
            f"{problem}. If the learner pulls such arms, write demonstrator=elimination; "
            "if a few rows are wrong, try estimator=tolerant",
        )


def _check_places(table: Table, phases: Ints, rows: Ints) -> None:
    _, first = np.unique(rows * MAX_LOGGED_PHASES + phases, return_index=True)
    if len(first) < len(rows):
        row = int(np.setdiff1d(np.arange(len(rows)), first)[0])
        raise table.error(row, f"arm {table.cell('arm', row)!r} has two rows in this phase")


def _is_marked_short(table: Table, phases: Ints, eliminated: Bools) -> bool:
    marked = (
        table.flags("cut_short", "no") if "cut_short" in table else np.zeros(len(table), dtype=bool)
    )
    wrong = marked & ((phases < len(eliminated) - 1) | eliminated[-1].any())
    if wrong.any():
        raise table.error(
            int(wrong.argmax()), "only a last phase with no eliminations can be cut short"
        )
    return bool(marked.any())
