"""Logs with a context in each round, or with a row for each offer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from irlbench.core import Arms, InputError, Offers, StepLog
from irlbench.core.arrays import Floats, Ints
from irlbench.core.offers import check_offers
from irlbench.io.features import one_hot
from irlbench.io.log_tables import FEATURE, LogTable
from irlbench.io.tables import Table
from irlbench.io.writing import write_table

# A feature that is zero on all but the chosen rows, in this many rounds, is taken for an outcome.
TELLING_ROUNDS = 10


def log_features(found: LogTable) -> tuple[Table, list[str]]:
    """The table with a column of numbers for every feature, categories included, and their names."""
    table, names = found.table, list(found.numbers)
    columns = dict(table.columns)
    for name in found.categories:
        own = replace(table, columns={name: columns.pop(FEATURE + name)})
        for level, values in one_hot(own, name).items():
            columns[FEATURE + level] = own.columns[name]._replace(codes=values, values=[])
            names.append(level)
    return replace(table, columns=columns), names


def read_context_log(table: Table, ids: Sequence[str], context: Sequence[str]) -> StepLog:
    """A row for each round."""
    if "pulls" in table and (table.counts("pulls") != 1).any():
        raise InputError(
            f"{table.label} has a context, so it needs a row for each round, and no `pulls`"
        )
    offers = Offers.per_arm(_matrix(table, context), len(ids), context)
    return StepLog(_rows(table, ids), len(ids), None, False, offers, propensities(table))


def read_offer_log(
    table: Table, ids: Sequence[str], features: Sequence[str], arms: Arms | None, per_arm: bool
) -> StepLog:
    """The features are the `arms`' if there are any. If `per_arm`, each arm has its own θ for them."""
    if "round" not in table:
        raise InputError(f"{table.label} has a column `chosen`, so it needs a column `round` too")
    rounds, rows, chosen = _round_numbers(table), _rows(table, ids), table.flags("chosen")
    _check_rounds(table, rounds, rows, chosen, len(ids))
    values = _matrix(table, features) if arms is None else arms.vectors[rows]
    for name, column in zip(features, values.T, strict=False):
        only_if_chosen = (~chosen).any() and not column[~chosen].any()
        if only_if_chosen and "=" not in name and np.count_nonzero(column) >= TELLING_ROUNDS:
            raise InputError(
                f"{table.label}: {name} is 0 on every row that was not chosen, so it looks like an "
                "outcome, which is never used; name the features in data.features=[...]"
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
    picks = np.flatnonzero(chosen)[np.argsort(rounds[chosen])]
    logged = propensities(table, chosen)
    if logged is not None:
        chances[rounds, slots] = logged
    complete = logged is not None and np.isfinite(logged).all() and _sum_to_one(chances)
    offers = Offers(
        vectors, offered, tuple(features) if per_arm else (), chances if complete else None
    )
    return StepLog(
        rows[picks], len(ids), None, False, offers, None if logged is None else logged[picks]
    )


def propensities(table: Table, pulled: np.ndarray | bool = True) -> Floats | None:
    """Each row's, or NaN. That of a row that was `pulled` cannot be 0."""
    if "propensity" not in table or np.isnan(values := table.columns["propensity"].codes).all():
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
    names = offers.context or arms.features
    logged = [] if log.propensities is None else ["propensity"]
    every_offer = not offers.context or bool((offers.arms < 0).any()) or offers.chances is not None

    def rows() -> Iterator[list[object]]:
        for number, pulled in enumerate(log.pulled):
            for slot, arm in enumerate(offers.arms[number].tolist()):
                if arm != pulled and (arm < 0 or not every_offer):
                    continue
                vector = offers.vectors[number, slot].reshape(-1, len(names))[
                    slot if offers.context else 0
                ]
                flag = [int(arm == pulled)] if every_offer else []
                row = [number + 1, arms.ids[arm], *flag, *vector.tolist()]
                if offers.chances is not None:
                    row.append(offers.chances[number, slot])
                elif log.propensities is not None:
                    row.append(log.propensities[number] if arm == pulled else None)
                yield row

    ours = ["round", "arm", "chosen"] if every_offer else ["round", "arm"]
    write_table(path, [*ours, *names, *logged], rows())


def _rows(table: Table, ids: Sequence[str]) -> np.ndarray:
    return table.arm_rows("arm", {arm: row for row, arm in enumerate(ids)})


def _matrix(table: Table, names: Sequence[str]) -> Floats:
    if not names:
        raise InputError(
            f"{table.label} has no column of numbers to describe the offers; give their features "
            "in data.arms, or name them in data.categories"
        )
    return np.column_stack([table.columns[FEATURE + name].codes for name in names])


def _round_numbers(table: Table) -> Ints:
    """From 0, in the order of their first rows."""
    import pandas as pd

    codes, cells = table.columns["round"]
    if "" in cells and (missing := codes == cells.index("")).any():
        raise table.error(int(missing.argmax()), "the round is missing")
    return np.asarray(pd.factorize(codes)[0], dtype=np.int64)


def _check_rounds(table: Table, rounds: Ints, rows: Ints, chosen: np.ndarray, n_arms: int) -> None:
    picks = np.bincount(rounds, chosen)
    if (picks != 1).any():
        number = int((picks != 1).argmax())
        own = np.flatnonzero((rounds == number) & (chosen | (picks[number] == 0)))
        row, fault = (
            (own[1], "a second chosen offer") if picks[number] else (own[0], "no chosen offer")
        )
        raise table.error(
            row, f"round {table.cell('round', row)} has {fault}, and needs exactly one"
        )
    repeated = np.ones(len(rows), dtype=bool)
    repeated[np.unique(rounds * n_arms + rows, return_index=True)[1]] = False
    if repeated.any():
        row = int(repeated.argmax())
        raise table.error(
            row, f"round {table.cell('round', row)} offers {table.cell('arm', row)!r} twice"
        )


def _sum_to_one(chances: Floats) -> bool:
    return bool(np.allclose(np.nansum(chances, axis=1), 1, atol=0.02))
