"""A log's rows in time order, with its features as numbers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlbench.core import InputError, Learner
from irlbench.core.offers import MAX_ENTRIES
from irlbench.io import features as parsing
from irlbench.io.arms import Listed
from irlbench.io.ids import coded_ids, refuse_false_arms
from irlbench.io.layout import Layout
from irlbench.io.log_columns import Columns, log_columns
from irlbench.io.log_features import FEATURE, describe_unused, least_features, read_features
from irlbench.io.offer_logs import available_offers, check_rounds
from irlbench.io.opening import open_table
from irlbench.io.order import in_order, refuse_another_order
from irlbench.io.reading import Reading
from irlbench.io.tables import Table, joined

MAX_ROWS, MAX_GROUPS = 100_000_000, 100_000
# Columns that are not used are described from so many first rows.
ROWS_SAMPLED = 2000
NUMERIC = ("round", "timestamp", "order", "propensity")

# It is given the rounds, the offers in one and the features, and may refuse them.
SizeCheck = Callable[[int, int, int], None]


class LogTable(NamedTuple):
    """The rows, by group and then in time. `per_arm` is as in `Columns`.

    The table's arrays are `group`, which indexes the names of the `runs`, and, where the log has
    them, `round`, `chosen`, `propensity` and the matrix `features`.
    """

    table: Table
    runs: list[dict[str, str]]
    features: list[str]
    per_arm: bool
    reading: Reading
    caveats: tuple[str, ...]


def read_log_table(
    source: Any,
    layout: Layout,
    learner: Learner,
    listed: Listed | None,
    check_size: SizeCheck | None,
) -> LogTable:
    """Read a log, whose arms may be `listed` in a file of their own."""
    start, parts = open_table(source, "log", layout.id_names("arm"), layout.encoding)
    reading = Reading(start.take(slice(ROWS_SAMPLED)))
    columns = log_columns(reading, layout, learner, bool(listed and listed.arms))
    if (
        check_size
        and "chosen" in columns.ours
        and not (columns.runs or "available" in columns.ours)
    ):
        parts = _checked(parts, reading, columns, check_size)
    table = available_offers(_whole(reading, columns, parts))
    if listed is None and (columns.per_arm or "chosen" not in table):
        refuse_false_arms(table, start)
    codes, runs = _runs(table, columns)
    table = replace(table, arrays={**table.arrays, "group": codes})
    counts = columns.ours.get("round") != columns.ours.get("timestamp")
    table, by, caveats = in_order(table, layout, counts, columns.per_arm or "chosen" in table)
    # Long numbers may be ids that were sorted, and then say nothing of the order.
    has_ids = by == "round" and re.fullmatch(r"\d{10,}", table.cell("round", 0))
    if (by == "file" or has_ids) and "phase" not in table and layout.order is None:
        _require_file_order(reading, columns, layout)
    if "phase" not in table:
        column = by != "file" and start.names[columns.ours[by]]
        reading.notes.append(
            f"is ordered by {column}" if column else "is taken in the order of its rows"
        )
    if "number" in table.arrays:
        reading.notes.append("lacks rounds, which its column `round` is taken to count")
    if columns.has_unordered_slates:
        reading.notes.append("has several chosen offers a round, taken for slates with no order")
        table = replace(table, arrays={**table.arrays, "unordered": table.arrays["chosen"]})
    if "chosen" in table:
        check_rounds(table)
    arrays, features = read_features(table, reading, columns, layout)
    table = replace(table, arrays={**table.arrays, **arrays})
    table = table.without(*set(table.names) - set(columns.ours))
    caveats += describe_unused(reading, columns, learner)
    return LogTable(table, runs, features, columns.per_arm, reading, caveats)


def _runs(table: Table, columns: Columns) -> tuple[np.ndarray, list[dict[str, str]]]:
    """Give each row's run, and each run's `group` and `session`, in the order of their first rows."""
    if not columns.runs:
        return np.zeros(len(table), np.int8), [{}]
    codes, ids = np.zeros(len(table), np.int64), {x: coded_ids(table, x) for x in columns.runs}
    for own, names in ids.values():
        codes = pd.factorize(codes * len(names) + own)[0]
    if (count := codes.max() + 1) > MAX_GROUPS:
        raise InputError(f"{table.label} has {count} groups; the limit is {MAX_GROUPS:,}")
    runs = []
    for row in np.unique(codes, return_index=True)[1]:
        cells = {key: names[own[row]] for key, (own, names) in ids.items()}
        runs.append({"group": cells.pop("group", "")})
        runs[-1] |= {"session": "/".join(cells.values())} if cells else {}
    return codes, runs


def _require_file_order(reading: Reading, columns: Columns, layout: Layout) -> None:
    start, groups = reading.start, _runs(reading.start.pick(columns.ours), columns)[0]
    for index, name in enumerate(start.names):
        if index not in reading.taken:
            refuse_another_order(start.pick({name: index}), name, groups, layout)


def _whole(reading: Reading, columns: Columns, parts: Iterator[Table]) -> Table:
    """Hold only the columns that may be used. The first rows show which limit applies."""
    stated = columns.numbers | columns.categories
    wanted = columns.ours | {FEATURE + name: index for name, index in stated.items()}
    for index, name in columns.others.items() if columns.open else ():
        reason = parsing.why_not_numbers(reading.start.pick({name: index}), name)
        if reason and reading.start.names.count(name) > 1:
            reading.reasons[index] = reason
        else:
            wanted[f"{FEATURE}{name}"] = reading.find([name]) or index
    count = least_features(reading, columns)
    limit = f", which with {count} features is {MAX_ENTRIES:,} numbers" if count else ""
    most = MAX_ENTRIES // count if count else MAX_ROWS
    table = joined((part.pick(wanted) for part in parts), most, limit)
    return table.compact([name for name in columns.ours if name not in NUMERIC])


def _checked(
    parts: Iterator[Table], reading: Reading, columns: Columns, check: SizeCheck
) -> Iterator[Table]:
    """Tell `check` how large a log of changing offers is at least, as it is read."""

    def rounds_in(part: Table) -> int:
        return int(np.count_nonzero(part.pick(columns.ours).flags("chosen", blank="no")))

    start, d, rounds = reading.start, least_features(reading, columns), 0
    width = round(len(start) / max(rounds_in(start), 1))
    described = (*columns.numbers.values(), *(columns.others if columns.open else ()))
    changes = d and any(len(start.pick({"": x}).coded("")[1]) > width for x in described)
    for part in parts:
        if changes:
            check(rounds := rounds + rounds_in(part), width, d)
        yield part
