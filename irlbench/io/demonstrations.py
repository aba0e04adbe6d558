"""Demonstrations from a user's arms and log, and back to files."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, PhaseLog, StepLog
from irlbench.io.arms import read_arms, write_arms
from irlbench.io.layout import LOG_COLUMNS, REWARD_KEYS, Layout, position
from irlbench.io.phase_logs import read_phase_log, write_phase_log
from irlbench.io.sources import Source, column_key, opened
from irlbench.io.step_logs import read_step_log, write_step_log
from irlbench.io.tables import Table, read_table
from irlbench.io.timestamps import Clock

logger = logging.getLogger(__name__)
MAX_ROWS = 100_000_000
MAX_GROUPS = 100_000


def write_files(folder: Path, demonstration: Demonstration) -> None:
    """`arms.csv` and `log.csv`, in the form that is read back."""
    arms, log = demonstration.arms, demonstration.log
    write_arms(folder / "arms.csv", arms)
    if isinstance(log, PhaseLog):
        write_phase_log(folder / "log.csv", arms, log)
    else:
        write_step_log(folder / "log.csv", arms, log)


def read_demonstrations(
    arms: Any, log: Any, layout: Layout, learner: Learner, stated: Collection[str], noise_sd: float
) -> list[Demonstration]:
    """One for each group, in the order of their names. `stated` lists the learner's given settings."""
    known = arms if isinstance(arms, Arms) else read_arms(arms, layout)
    learner.check_arms(known)
    found = []
    for notes, table in _groups(_log_table(log, layout)):
        demonstration = _demonstration(table, known, layout, learner, stated, noise_sd)
        found.append(replace(demonstration, notes={**notes, **demonstration.notes}))
    return found


def _log_table(source: Any, layout: Layout) -> Table:
    with opened(source, "the log", layout.id_names("arm")) as file:
        wanted: dict[str, Any] = {"arm": position(file, layout.id_names("arm"))}
        for ours in LOG_COLUMNS[1:]:
            index = position(file, [layout.columns.get(ours, ours)], ours in layout.columns)
            if index is not None and (ours != "timestamp" or "phase" not in wanted):
                wanted[ours] = index
        _warn_of_unused(file, wanted)
        table = read_table(file, wanted, MAX_ROWS, {"timestamp": Clock(layout.time_format)})
    if "timestamp" not in table:
        return table
    times = table.columns["timestamp"].codes
    table = replace(table, columns={k: v for k, v in table.columns.items() if k != "timestamp"})
    return (
        table if (times[1:] >= times[:-1]).all() else table.take(np.argsort(times, kind="stable"))
    )


def _warn_of_unused(file: Source, wanted: Mapping[str, int]) -> None:
    """A forgotten column of users or times would merge runs, or leave them out of order."""
    unused = [
        name
        for index, name in enumerate(file.names)
        if index not in wanted.values() and column_key(name) not in ("", *REWARD_KEYS, *LOG_COLUMNS)
    ]
    useful = ["group"] if "phase" in wanted else ["group", "timestamp"]
    keys = [key for key in useful if key not in wanted]
    if unused and keys:
        logger.warning(
            "%s: ignoring the columns %s; if need be, name one as %s",
            file.label,
            ", ".join(unused)[:200],
            " or ".join(f"data.columns.{key}" for key in keys),
        )


def _groups(table: Table) -> Iterator[tuple[dict[str, str], Table]]:
    if "group" not in table:
        yield {}, table
        return
    codes, names = table.columns["group"]
    if "" in names:
        raise table.error(int((codes == names.index("")).argmax()), "the group is missing")
    if len(names) > MAX_GROUPS:
        raise InputError(f"{table.label} has {len(names)} groups; the limit is {MAX_GROUPS:,}")
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    for code in sorted(range(len(names)), key=names.__getitem__):
        yield {"group": names[code]}, table.take(rows[code])


def _demonstration(
    table: Table,
    arms: Arms,
    layout: Layout,
    learner: Learner,
    stated: Collection[str],
    noise_sd: float,
) -> Demonstration:
    log: PhaseLog | StepLog
    notes: dict[str, Any] = {}
    if not learner.in_phases:
        if "phase" in table and "eliminated" in table:
            raise InputError(
                f"{table.label} has phases and eliminations, which {learner.name} has not"
            )
        log = read_step_log(table, arms, learner.shows_pairs)
    elif "phase" in table:
        log, notes = read_phase_log(table, arms, learner, layout.repair)
        if "eliminated" in table and "pulls" not in table:
            # Pulls that the schedule itself supplied say nothing of it.
            stated = learner.inferred
    elif "eliminated" in table or "leader" in table:
        need = "a column `phase`" if "eliminated" in table else "demonstrator=lingape"
        raise InputError(f"{table.label} has decisions, which need {need}")
    else:
        log = learner.split_into_phases(read_step_log(table, arms, False), arms)
    marked = bool(table.flags("cut_short").any()) if "cut_short" in table else None
    learner, log, ranges = learner.as_recorded(log, arms, stated, marked)
    return Demonstration(arms, log, learner, noise_sd, recorded=True, notes=notes | ranges)
