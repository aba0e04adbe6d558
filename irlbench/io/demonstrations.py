"""Demonstrations from a user's arms and log, and back to files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, PhaseLog, StepLog
from irlbench.core.arms import MAX_FIXED_DIMENSION
from irlbench.core.demonstration import Session
from irlbench.core.offers import MAX_OFFERS
from irlbench.core.settings import DEFAULT_NOISE
from irlbench.io.arms import list_arms, write_arms
from irlbench.io.ids import logged_ids
from irlbench.io.layout import Layout
from irlbench.io.log_tables import LogTable, SizeCheck, read_log_table
from irlbench.io.offer_logs import read_context_log, read_offer_log, write_offer_log
from irlbench.io.phase_logs import read_phase_log, write_phase_log
from irlbench.io.reading import reading_table
from irlbench.io.step_logs import read_step_log, write_step_log
from irlbench.io.tables import Table
from irlbench.io.vowpal import read_vowpal
from irlbench.io.vowpal_formats import is_vowpal


def write_files(folder: Path, demonstration: Demonstration) -> None:
    """`log.csv` and, if the arms never change, `arms.csv`, in the form that is read back."""
    arms, log = demonstration.arms, demonstration.log
    if isinstance(log, PhaseLog):
        write_phase_log(folder / "log.csv", arms, log)
    elif log.offers is None:
        write_step_log(folder / "log.csv", arms, log)
    else:
        write_offer_log(folder / "log.csv", arms, log)
    if demonstration.offers is None:
        write_arms(folder / "arms.csv", arms)


def read_demonstrations(
    arms: Any,
    log: Any,
    layout: Layout,
    learner: Learner,
    stated: Collection[str],
    noise_sd: Any,
    check_size: SizeCheck | None = None,
) -> list[Demonstration]:
    """Read one for each group, in the order of their names. `stated` lists the given settings."""
    stated = [*stated] if noise_sd is None else [*stated, "noise_sd"]
    noise_sd = DEFAULT_NOISE if noise_sd is None else noise_sd
    if is_vowpal(log, layout.encoding):
        if arms is not None:
            raise InputError(f"{log} brings its own features, so it takes no data.arms")
        own, steps, about = read_vowpal(log, layout)
        seen = Demonstration(own, steps, learner, noise_sd, recorded=True, **about)
        return [seen.stating_only(stated)]
    if layout.interactions:
        raise InputError("data.interactions is only for Vowpal Wabbit's logs")
    listed = None if arms is None else list_arms(arms, layout)
    known = listed.arms if listed else None
    if known is not None:
        learner.check_arms(known)
    source = read_log_table(log, layout, learner, listed, check_size)
    changing = source.per_arm or "chosen" in source.table
    ids = listed.ids if listed else logged_ids(source.table)
    if known is None and not changing:
        known = _plain_arms(source.table, ids, learner)
    files = {"arms": listed.reading} if listed and listed.reading else {}
    files["log"] = source.reading
    reading = reading_table(
        [row for role, file in files.items() for row in file.rows(role)],
        [f"The {role} file {note}." for role, file in files.items() for note in file.notes],
    )
    found = []
    for notes, table in _groups(source):
        if changing:
            # A group among many has only the offers that it saw, and not the whole catalogue.
            few = notes.keys() == {"group"} and not source.per_arm and len(ids) > MAX_OFFERS
            own_ids, offered = _offered(table, known) if few else (ids, known)
            own, steps = _changing(table, own_ids, source.features, offered, source.per_arm)
            seen = Demonstration(own, steps, learner, noise_sd, recorded=True)
        else:
            assert known is not None
            seen = _demonstration(table, known, layout, learner, stated, noise_sd)
        if seen.offers is None and seen.arms.d > MAX_FIXED_DIMENSION:
            raise InputError(
                f"the arms have {seen.arms.d} features, and arms that never change may have from 1 to "
                f"{MAX_FIXED_DIMENSION}; choose with data.features=[...] and data.categories=[...]"
            )
        seen = replace(seen, notes={**notes, **seen.notes}, caveats=source.caveats, reading=reading)
        found.append(seen)
    found = [each.stating_only(stated) for each in _with_sessions(found)]
    peers = tuple(found)
    return [replace(each, peers=peers) for each in found] if len(found) > 1 else found


def _plain_arms(table: Table, ids: Sequence[str], learner: Learner) -> Arms:
    if learner.in_phases:
        raise InputError(
            f"a log of {learner.name} needs both data.arms and data.log. For another learner's, "
            "name it, or write demonstrator=auto"
        )
    if len(ids) > MAX_FIXED_DIMENSION:
        raise InputError(
            f"{table.label} has {len(ids)} arms, and without features the limit is {MAX_FIXED_DIMENSION}; "
            "describe them in data.arms"
        )
    return Arms(np.eye(len(ids)), tuple(ids), tuple(ids))


def _offered(table: Table, arms: Arms | None) -> tuple[tuple[str, ...], Arms | None]:
    if arms is None:
        return tuple(sorted(table.coded("arm")[1])), None
    rows = np.unique(table.arm_rows("arm", arms.rows))
    ids = tuple(arms.ids[row] for row in rows)
    return ids, Arms(arms.vectors[rows], ids, arms.features)


def _changing(
    table: Table, ids: Sequence[str], features: Sequence[str], arms: Arms | None, per_arm: bool
) -> tuple[Arms, StepLog]:
    """Offers that are the same in every round are fixed arms, which have the better routes."""
    if "chosen" in table:
        log = read_offer_log(table, ids, features, arms, per_arm)
    else:
        log = read_context_log(table, ids, features)
    offers = log.offers
    assert offers is not None
    own = offers.mean_arms(ids, features if arms is None else arms.features)
    if not per_arm and (offers.arms == np.arange(len(ids))[: offers.arms.shape[1]]).all():
        same = offers.arms.shape[1] == len(ids) and (offers.vectors == offers.vectors[0]).all()
        if same and offers.chances is None:
            return replace(own, vectors=offers.vectors[0]), replace(log, offers=None)
    return own, log


def _groups(source: LogTable) -> Iterator[tuple[dict[str, str], Table]]:
    table, runs = source.table, source.runs
    starts = np.searchsorted(table.arrays["group"], np.arange(len(runs) + 1))
    for code in sorted(range(len(runs)), key=lambda code: runs[code].get("group", "")):
        yield runs[code], table.take(slice(*starts[code : code + 2]))


def _with_sessions(found: list[Demonstration]) -> Iterator[Demonstration]:
    """Tell each session of its group's others. They get one prior."""
    for _, runs in groupby(found, lambda each: each.notes.get("group")):
        own = list(runs)
        sessions = tuple(Session(x.arms, x.step_log) for x in own if "session" in x.notes)
        yield from (replace(x, sessions=sessions, prior=own[0].prior) for x in own)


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
    if "phase" not in table or ("eliminated" in table and "pulls" not in table):
        learner = learner.with_schedule()
    if not learner.in_phases:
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
    marked = bool(table.flags("cut_short", "no").any()) if "cut_short" in table else None
    learner, log, ranges = learner.as_recorded(log, arms, stated, marked)
    return Demonstration(arms, log, learner, noise_sd, recorded=True, notes=notes | ranges)
