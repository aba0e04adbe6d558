"""A log's rows in time order, with its features as numbers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from irlbench.core import InputError, Learner
from irlbench.core.arrays import Floats
from irlbench.core.offers import MAX_ENTRIES, check_offers
from irlbench.io import features as parsing
from irlbench.io.arms import Listed
from irlbench.io.ids import coded_ids, one_hot, refuse_false_arms
from irlbench.io.layout import OUTCOMES, Layout, column_key
from irlbench.io.log_columns import Columns, log_columns
from irlbench.io.offer_columns import may_be_left_out, refuse_doubtful, why_left_out
from irlbench.io.offer_logs import available_offers, check_rounds
from irlbench.io.opening import open_table
from irlbench.io.order import in_order, refuse_another_order
from irlbench.io.reading import Reading
from irlbench.io.tables import Table, joined

MAX_ROWS, MAX_GROUPS = 100_000_000, 100_000
# Columns that are not used are described from so many first rows.
ROWS_SAMPLED = 2000
# This starts the name of a feature's column, so that the feature may have any name.
FEATURE = "the feature "
NUMERIC = ("round", "timestamp", "order", "propensity")
UNUSED = (
    "the log's columns {} hold numbers and were not used. If the learner saw them, θ is wrong: "
    "name them in data.context"
)

# It is given the rounds, the offers in one and the features, and may refuse them.
SizeCheck = Callable[[int, int, int], None]


class LogTable(NamedTuple):
    """The rows, by group and then in time. `per_arm` is as in `Columns`.

    The table's arrays are `group`, which indexes `groups`, and, where the log has them, `round`,
    `chosen`, `propensity` and the matrix `features`.
    """

    table: Table
    groups: list[str]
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
    if check_size and "chosen" in columns.ours and not {"group", "available"} & set(columns.ours):
        parts = _checked(parts, reading, columns, listed, check_size)
    table = available_offers(_whole(reading, columns, parts))
    if listed is None and (columns.per_arm or "chosen" not in table):
        refuse_false_arms(table, start)
    groups, codes = [""], np.zeros(len(table), np.int8)
    if "group" in table:
        codes, groups = coded_ids(table, "group")
    if len(groups) > MAX_GROUPS:
        raise InputError(f"{table.label} has {len(groups)} groups; the limit is {MAX_GROUPS:,}")
    table = replace(table, arrays={**table.arrays, "group": codes})
    counts = columns.ours.get("round") != columns.ours.get("timestamp")
    table, by, caveats = in_order(table, layout, counts)
    # Long numbers may be ids that were sorted, and then say nothing of the order.
    has_ids = by == "round" and re.fullmatch(r"\d{10,}", table.cell("round", 0))
    if (by == "file" or has_ids) and "phase" not in table and layout.order is None:
        groups_seen = reading.start.pick({"": columns.ours.get("group", 0)}).coded("")[0]
        for index, name in enumerate(start.names):
            if index not in reading.taken:
                unused = reading.start.pick({name: index})
                refuse_another_order(unused, name, groups_seen * ("group" in table), layout)
    if "phase" not in table:
        column = by != "file" and start.names[columns.ours[by]]
        reading.notes.append(
            f"is ordered by {column}" if column else "is taken in the order of its rows"
        )
    if "chosen" in table:
        check_rounds(table)
    arrays, features = _numbers(table, reading, columns, layout)
    table = replace(table, arrays={**table.arrays, **arrays})
    table = table.without(*set(table.names) - set(columns.ours))
    caveats += _describe_unused(reading, columns, learner)
    return LogTable(table, groups, features, columns.per_arm, reading, caveats)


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
    count = _least_features(reading, columns)
    limit = f", which with {count} features is {MAX_ENTRIES:,} numbers" if count else ""
    most = MAX_ENTRIES // count if count else MAX_ROWS
    table = joined((part.pick(wanted) for part in parts), most, limit)
    return table.compact([name for name in columns.ours if name not in NUMERIC])


def _least_features(reading: Reading, columns: Columns) -> int:
    """From the first rows, without the columns that may yet be left out."""
    plain = (
        not (
            may_be_left_out(name)
            or parsing.why_not_numbers(reading.start.pick({name: index}), name)
        )
        for index, name in columns.others.items()
        if columns.open and reading.start.pick({name: index}).coded(name)[1].count("") == 0
    )
    return len(columns.numbers) + len(columns.categories) + sum(plain)


def _checked(
    parts: Iterator[Table],
    reading: Reading,
    columns: Columns,
    listed: Listed | None,
    check: SizeCheck,
) -> Iterator[Table]:
    """Tell `check` how large a log of offers is at least, as it is read."""
    d = listed.arms.d if listed and listed.arms else _least_features(reading, columns)
    width = np.bincount(reading.start.pick(columns.ours).coded("round")[0]).max()
    rounds = 0
    for part in parts:
        rounds += int(np.count_nonzero(part.pick(columns.ours).flags("chosen", blank="no")))
        check(rounds, int(width), max(d, 1))
        yield part


def _numbers(
    table: Table, reading: Reading, columns: Columns, layout: Layout
) -> tuple[dict[str, Floats], list[str]]:
    """Give the arrays `features` and `propensity`, and the names of the features."""
    unsettled = {}
    for index, name in columns.others.items() if columns.open else ():
        if reason := reading.reasons.get(index) or parsing.why_not_numbers(table, FEATURE + name):
            reading.reasons[index] = reason
        else:
            unsettled[FEATURE + name] = index
    names = [FEATURE + name for name in columns.numbers] + list(unsettled)
    logged = ["propensity"] if "propensity" in table else []
    mark = parsing.decimal_mark(table, names + logged, layout.decimal, reading.start)
    reading.notes += ["has decimal commas"] * mark.is_comma
    arrays = {name: parsing.numbers(table, name, mark, optional=True) for name in logged}
    found: dict[str, Floats] = {}
    for name in names:
        if name in unsettled and not parsing.holds_lists(table, name):
            values = parsing.numbers(table, name, mark, optional=True)
            choices = table.arrays["round"], table.arrays["chosen"]
            if reason := why_left_out(name.removeprefix(FEATURE), values, *choices):
                reading.reasons[unsettled.pop(name)] = reason
                continue
            if np.isfinite(values).all():
                found[name] = values
                continue
        found |= parsing.number_features(table, name, mark)
    found = {name.removeprefix(FEATURE): values for name, values in found.items()}
    if unsettled:
        refuse_doubtful(table.label, found, table.arrays["round"], table.arrays["chosen"])
        reading.taken |= dict.fromkeys(unsettled.values(), "feature")
    for name in columns.categories:
        found |= one_hot(table.pick({name: table.names.index(FEATURE + name)}), name)
    if found:
        check_offers(len(table), 1, len(found))
        arrays["features"] = np.array(list(found.values())).T
    return arrays, list(found)


def _describe_unused(reading: Reading, columns: Columns, learner: Learner) -> tuple[str, ...]:
    """Give the reason for each column that has none yet, and a caveat if the learner may have seen it."""
    numeric = []
    for index, name in columns.others.items():
        if index in reading.taken or index in reading.reasons:
            continue
        reading.reasons[index] = "no key names it, such as data.context or data.columns.group"
        column = reading.start.pick({name: index})
        if column_key(name) in OUTCOMES:
            reading.reasons[index] = "outcomes are never used"
        elif not (
            learner.in_phases
            or column_key(name) == "phase"
            or parsing.why_not_numbers(column, name)
        ):
            codes, cells = column.coded(name)
            rises = (
                all(map(str.isdecimal, cells))
                and (np.diff(np.array(cells, float)[codes]) >= 0).all()
            )
            numeric += [name] if len(cells) > 1 and not rises else []
    return (UNUSED.format(", ".join(numeric)[:200]),) if numeric else ()
