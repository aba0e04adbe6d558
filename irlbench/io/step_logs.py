"""Logs with a row for each round, or for each run of equal rounds."""

from pathlib import Path

import numpy as np

from irlbench.core import Arms, InputError, StepLog
from irlbench.core.logs import MAX_ROUNDS, row_type
from irlbench.io.offer_logs import propensities
from irlbench.io.slates import history_columns, shown_rows, with_history
from irlbench.io.tables import Table
from irlbench.io.writing import write_table

# A log of more rows than this is written as log.csv.gz.
MOST_PLAIN_ROWS = 1_000_000


def write_step_log(path: Path, arms: Arms, log: StepLog) -> None:
    """Each run of equal rounds is one row."""
    shown = {"arm": log.pulled}
    if log.pairs is not None:
        shown |= {"leader": log.pairs[:, 0], "challenger": log.pairs[:, 1]}
    history = history_columns(log)
    changes = [x[1:] != x[:-1] for x in (shown | history).values()]
    starts = np.flatnonzero(np.append(True, np.any(changes, axis=0)))
    ids = np.array([*arms.ids, ""], dtype=object)
    columns = {name: ids[x[starts]] for name, x in shown.items()}
    columns |= {name: x[starts] for name, x in history.items()}
    columns["pulls"] = np.diff(starts, append=log.rounds)
    if log.cut_short:
        columns["cut_short"] = (starts == starts[-1]).astype(np.int8)
    path = path.with_suffix(".csv.gz") if len(starts) > MOST_PLAIN_ROWS else path
    write_table(path, list(columns), zip(*(x.tolist() for x in columns.values()), strict=True))


def read_step_log(table: Table, arms: Arms, shows_pairs: bool) -> StepLog:
    """Leaders and challengers are read only for a learner that has them."""
    table = table.take(shown_rows(table)) if "position" in table else table
    repeats = table.counts("pulls") if "pulls" in table else 1
    rounds = float(np.sum(repeats, dtype=float)) if "pulls" in table else len(table)
    if not 0 < rounds <= MAX_ROUNDS:
        raise InputError(
            f"{table.label} has {rounds:.0f} rounds; it needs from 1 to {MAX_ROUNDS:,}"
        )

    def by_round(name: str, optional: bool = False) -> np.ndarray:
        return np.repeat(
            table.arm_rows(name, arms.rows, optional).astype(row_type(len(arms))), repeats
        )

    if ("leader" in table) != ("challenger" in table):
        raise InputError(f"{table.label} needs both `leader` and `challenger`, or neither")
    pairs = None
    if "leader" in table and shows_pairs:
        pairs = np.column_stack([by_round(name, True) for name in ("leader", "challenger")])
    logged = propensities(table)
    logged = None if logged is None else np.repeat(logged, repeats)
    return with_history(
        StepLog(by_round("arm"), len(arms), pairs, propensities=logged), table, arms
    )
