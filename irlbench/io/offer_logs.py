"""Logs with a context in each round, or with a row for each offer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from irlbench.core import Arms, InputError, Offers, StepLog
from irlbench.core.arrays import Floats
from irlbench.core.offers import check_offers
from irlbench.io.slates import has_slates, history_columns, shown_rows, with_history
from irlbench.io.tables import Table
from irlbench.io.writing import write_table


def available_offers(table: Table) -> Table:
    """Keep the offers that could be chosen, with the array `chosen`, in which a blank is a no."""
    if "chosen" not in table:
        return table
    table = replace(table, arrays={"chosen": table.flags("chosen", blank="no")})
    if "available" not in table:
        return table
    try:
        available = table.flags("available")
    except InputError as error:
        raise InputError(f"{error}. If it is a feature, name it in data.features") from None
    if (wrong := table.arrays["chosen"] & ~available).any() or not available.any():
        raise table.error(wrong.argmax(), "a chosen offer must be available")
    return table.take(np.flatnonzero(available))


def check_rounds(table: Table) -> None:
    """Refuse a log unless each round has one chosen offer or a slate, and some round has another too."""
    rounds, chosen = table.arrays["round"], table.arrays["chosen"]
    picks = np.bincount(rounds, chosen)
    picks = np.minimum(picks, 1) if has_slates(table) else picks
    if (picks != 1).any():
        number = (picks != 1).argmax()
        own = np.flatnonzero((rounds == number) & (chosen | (picks[number] == 0)))
        row, fault = (own[1], "a second") if picks[number] else (own[0], "no")
        slates = "Slates must show in the first rows, by `position` or in most rounds. " * bool(
            picks[number]
        )
        raise table.error(
            row,
            f"round {table.cell('round', row)} has {fault} chosen offer. {slates}If the log has "
            "several runs, name the column that tells them apart as data.columns.group",
        )
    for key in (key for key in ("pdrop", "skip_learn") if key in table):
        is_blank = table.parsed(key, lambda cell: not cell, bool)
        if (lost := chosen & is_blank & np.isin(rounds, rounds[~chosen & ~is_blank])).any():
            raise table.error(lost.argmax(), f"{key} must be on the chosen offer's row too")
    if chosen.all() and not has_slates(table):
        raise InputError(
            f"{table.label}: no round shows a choice, since each has only its chosen offer. Add the "
            "other offers, or write data.columns.chosen=null to read the rows as pulls"
        )


def read_context_log(table: Table, ids: Sequence[str], context: Sequence[str]) -> StepLog:
    """A row for each round."""
    if "pulls" in table and (table.counts("pulls") != 1).any():
        raise InputError(
            f"{table.label} has a context, so it needs a row for each round, and no `pulls`"
        )
    table = table.take(shown_rows(table))
    offers = Offers.per_arm(_matrix(table), len(ids), context)
    log = StepLog(_rows(table, ids), len(ids), None, False, offers, propensities(table))
    return with_history(log, table)


def read_offer_log(
    table: Table, ids: Sequence[str], features: Sequence[str], arms: Arms | None, per_arm: bool
) -> StepLog:
    """The features are the `arms`' if there are any. If `per_arm`, each arm has its own θ for them."""
    rounds, chosen = table.arrays["round"] - table.arrays["round"][0], table.arrays["chosen"]
    rows = _rows(table, ids)
    if (repeated := pd.Index(rounds * len(ids) + rows).duplicated()).any():
        row = repeated.argmax()
        raise table.error(
            row, f"round {table.cell('round', row)} offers {table.cell('arm', row)!r} twice"
        )
    values = _matrix(table) if arms is None else arms.vectors[rows]
    for name, column in zip(features, values.T, strict=False):
        if "=" not in name and np.count_nonzero(column) >= 10 and not column[~chosen].any():
            raise InputError(
                f"{table.label}: {name} is 0 on every row that was not chosen, so it looks like an "
                "outcome, which is never used; leave it out of data.features"
            )
    order = np.argsort(rounds, kind="stable")
    slots = np.empty(len(rows), dtype=np.int64)
    slots[order] = np.arange(len(rows)) - np.searchsorted(rounds[order], rounds[order])
    slots = rows if per_arm else slots
    shape = (int(rounds.max()) + 1, len(ids) if per_arm else int(slots.max()) + 1)
    check_offers(*shape, values.shape[1] * (len(ids) if per_arm else 1))
    vectors, offered, chances = (
        np.zeros((*shape, values.shape[1])),
        np.full(shape, -1),
        np.full(shape, np.nan),
    )
    vectors[rounds, slots], offered[rounds, slots] = values, rows
    if per_arm:
        vectors = np.einsum("ka,tkc->tkac", np.eye(len(ids)), vectors).reshape(*shape, -1)
    picks = shown_rows(table)
    logged = propensities(table, chosen)
    if logged is not None:
        chances[rounds, slots] = logged
    complete = logged is not None and np.isfinite(logged).all() and _sum_to_one(chances)
    offers = Offers(
        vectors, offered, tuple(features) if per_arm else (), chances if complete else None
    )
    offers = offers.take(rounds[picks]) if has_slates(table) else offers
    log = StepLog(
        rows[picks], len(ids), None, False, offers, None if logged is None else logged[picks]
    )
    return with_history(log, table.take(picks))


def propensities(table: Table, pulled: np.ndarray | bool = True) -> Floats | None:
    """Each row's, or NaN. That of a row that was `pulled` cannot be 0."""
    if "propensity" not in table or np.isnan(values := table.arrays["propensity"]).all():
        return None
    wrong = (values < 0) | (values > 1 + 1e-6) | (pulled & (values == 0))
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(
            row, f"a pull's propensity must be above 0 and at most 1; got {values[row]:g}"
        )
    return np.minimum(values, 1.0)


def write_offer_log(path: Path, arms: Arms, log: StepLog) -> None:
    """In the form that is read back: with `data.context`, if each arm has its own model."""
    offers = log.offers
    assert offers is not None
    if log.positions is not None:
        offers = offers.of_whole_slates(log.slots, log.positions)
    names = offers.context or arms.features
    chosen = offers.arms == log.pulled[:, None]
    # A slate's first row has all its offers, and takes the choices of the others.
    heads = np.arange(log.rounds) - (0 if log.positions is None else log.positions)
    places = np.zeros(chosen.shape, dtype=int)
    places[heads, log.slots] = 1 + np.arange(log.rounds) - heads
    chosen, is_head = places > 0, (heads == np.arange(log.rounds))[:, None]
    is_uneven = bool((offers.arms < 0).any()) or log.has_unordered_slates
    every_offer = not offers.context or is_uneven or offers.chances is not None
    rounds, slots = np.nonzero(is_head & (offers.arms >= 0 if every_offer else chosen))
    blocks = offers.vectors.reshape(*chosen.shape, -1, len(names))
    ids = np.array(arms.ids, dtype=object)[offers.arms[rounds, slots]]
    columns = [("round", log.round_numbers[rounds]), ("arm", ids)]
    columns += [("chosen", 1 * chosen[rounds, slots])] if every_offer else []
    if log.positions is not None and not log.has_unordered_slates:
        columns.append(("position", places[rounds, slots]))
    columns += [(name, values[rounds]) for name, values in history_columns(log).items()]
    columns += zip(names, blocks[rounds, slots, slots if offers.context else 0].T, strict=True)
    if offers.chances is not None:
        columns.append(("propensity", offers.chances[rounds, slots]))
    elif log.propensities is not None:
        own = log.propensities[rounds].astype(object)
        own[~chosen[rounds, slots]] = None
        columns.append(("propensity", own))
    write_table(path, [name for name, _ in columns], zip(*(x for _, x in columns), strict=True))


def _rows(table: Table, ids: Sequence[str]) -> np.ndarray:
    return table.arm_rows("arm", {arm: row for row, arm in enumerate(ids)})


def _matrix(table: Table) -> Floats:
    if "features" not in table.arrays:
        raise InputError(
            f"{table.label} has no column of numbers to describe the offers; give their features "
            "in data.arms, or name them in data.categories"
        )
    return table.arrays["features"]


def _sum_to_one(chances: Floats) -> bool:
    return bool(np.allclose(np.nansum(chances, axis=1), 1, atol=0.02))
