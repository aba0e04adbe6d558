"""Demonstrations from a user's arms and log, and back to files."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, PhaseLog, StepLog
from irlbench.core.arms import MAX_DIMENSION
from irlbench.core.demonstration import NEEDS_FIXED_ARMS
from irlbench.core.offers import MAX_OFFERS
from irlbench.core.unknowns import UNKNOWN
from irlbench.io.arms import read_arms, read_ids, write_arms
from irlbench.io.layout import Layout
from irlbench.io.log_tables import read_log_table, shows_offers
from irlbench.io.offer_logs import log_features, read_context_log, read_offer_log, write_offer_log
from irlbench.io.phase_logs import read_phase_log, write_phase_log
from irlbench.io.step_logs import read_step_log, write_step_log
from irlbench.io.tables import Table
from irlbench.io.vowpal import is_vowpal, read_vowpal

MAX_GROUPS = 100_000
# The noise level of a log of fixed arms, unless it is stated.
DEFAULT_NOISE = 0.2
GAPS = (
    "the log's round numbers have gaps, the first before {}. If the learner saw rounds that the log "
    "lacks, θ's intervals are wrong"
)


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


def default_noise(arms: Any, log: Any, layout: Layout, learner: Learner) -> float | str:
    """Unknown for the log of a real system."""
    if not learner.takes_offers and not learner.infers_noise:
        return DEFAULT_NOISE
    real = learner.infers_noise or arms is None or layout.context or shows_offers(log, layout)
    return UNKNOWN if real else DEFAULT_NOISE


def read_demonstrations(
    arms: Any, log: Any, layout: Layout, learner: Learner, stated: Collection[str], noise_sd: Any
) -> list[Demonstration]:
    """One for each group, in the order of their names. `stated` lists the learner's given settings."""
    if is_vowpal(log, layout.encoding):
        return [_of_vowpal(arms, log, layout, learner, noise_sd)]
    known = None
    if arms is not None and not layout.context:
        known = arms if isinstance(arms, Arms) else read_arms(arms, layout)
        learner.check_arms(known)
    source = read_log_table(log, layout, arms is not None, not learner.in_phases)
    whole, features = log_features(source)
    changing = bool(layout.context) or "chosen" in whole
    if changing and not learner.takes_offers:
        raise InputError(
            f"{whole.label} has a context or a column `chosen`, and {learner.name} {NEEDS_FIXED_ARMS}"
        )
    ids = known.ids if known is not None else _ids(arms, whole, layout)
    if known is None and not changing:
        known = _plain_arms(whole, ids, learner)
    # Where the ids alone say which arm has which θ, a second spelling makes an arm that never was.
    misspelt = _lookalikes(ids) if arms is None and (layout.context or not changing) else ()
    found = []
    for notes, table in _groups(whole):
        if changing:
            # A group among many has only the offers that it saw, and not the whole catalogue.
            few = notes and not layout.context and len(ids) > MAX_OFFERS
            own_ids, own = _offered(table, known) if few else (ids, known)
            own, steps = _changing(table, own_ids, features, own, bool(layout.context))
            seen = Demonstration(own, steps, learner, noise_sd, recorded=True)
        else:
            assert known is not None
            seen = _demonstration(table, known, layout, learner, stated, noise_sd)
        caveats = source.caveats + misspelt + _gaps(table, "group" in whole)
        found.append(learner.facing(replace(seen, notes={**notes, **seen.notes}, caveats=caveats)))
    peers = tuple(found)
    return [replace(each, peers=peers) for each in found] if len(found) > 1 else found


def _of_vowpal(
    arms: Any, path: Path, layout: Layout, learner: Learner, noise_sd: Any
) -> Demonstration:
    if arms is not None or layout.context or layout.features or layout.categories or layout.columns:
        raise InputError(
            f"{path} brings its own features, so it takes no data.arms and no names of columns"
        )
    known, log, caveats = read_vowpal(path, layout)
    return learner.facing(
        Demonstration(known, log, learner, noise_sd, recorded=True, caveats=caveats)
    )


def _ids(arms: Any, table: Table, layout: Layout) -> tuple[str, ...]:
    """Those of the arms' file, or else all that the log names."""
    if arms is not None:
        return arms.ids if isinstance(arms, Arms) else read_ids(arms, layout)
    codes, ids = table.columns["arm"]
    if "" in ids:
        raise table.error(int((codes == ids.index("")).argmax()), "the arm is missing")
    if len(ids) < 2:
        raise InputError(
            f"{table.label} names only the arm {ids[0]!r}; list all the arms in data.arms, those that "
            "were never pulled included"
        )
    if all(map(str.isdecimal, ids)):
        return tuple(sorted(ids, key=lambda arm: (len(arm), arm)))
    return tuple(sorted(ids))


def _lookalikes(ids: Sequence[str]) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for arm in ids:
        plain = unicodedata.normalize("NFKC", arm).casefold().rstrip(".,;: \0")
        if (other := spellings.setdefault(plain, arm)) != arm:
            return (
                f"{other!r} and {arm!r} are taken as two arms. If they are one, spell them alike; "
                "if not, list the arms in data.arms",
            )
    return ()


def _plain_arms(table: Table, ids: Sequence[str], learner: Learner) -> Arms:
    if learner.in_phases:
        raise InputError(
            f"a log of {learner.name} needs both data.arms and data.log. For another learner's, "
            "name it, or write demonstrator=auto"
        )
    if len(ids) > MAX_DIMENSION:
        raise InputError(
            f"{table.label} has {len(ids)} arms, and without features the limit is {MAX_DIMENSION}; "
            "describe them in data.arms"
        )
    return Arms(np.eye(len(ids)), tuple(ids), tuple(ids))


def _offered(table: Table, arms: Arms | None) -> tuple[tuple[str, ...], Arms | None]:
    if arms is None:
        codes, cells = table.columns["arm"]
        return tuple(sorted(cells[code] for code in np.unique(codes))), None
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


def _gaps(table: Table, grouped: bool) -> tuple[str, ...]:
    """Groups may share one count of the rounds."""
    if "round" not in table or "pulls" in table or grouped:
        return ()
    codes, cells = table.columns["round"]
    if not all(map(str.isdecimal, cells)):
        return ()
    numbers = np.array(cells, dtype=float)[codes]
    distinct = np.unique(numbers)
    steps = np.diff(distinct, prepend=min(distinct[0], 1) - 1)
    # Numbers that mostly leap are ids, and no count.
    if (steps == 1).all() or (steps == 1).mean() < 0.25:
        return ()
    row = int((numbers == distinct[(steps != 1).argmax()]).argmax())
    return (GAPS.format(table.place(row)),)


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
