"""A log's features as numbers, and the reason for each column that is left out."""

import numpy as np

from irlbench.core import Learner
from irlbench.core.arrays import Floats
from irlbench.core.caveats import Caveat
from irlbench.core.offers import check_offers
from irlbench.io import features as parsing
from irlbench.io.ids import one_hot
from irlbench.io.layout import OUTCOMES, Layout, column_key
from irlbench.io.log_columns import Columns
from irlbench.io.offer_columns import may_be_left_out, refuse_doubtful, why_left_out
from irlbench.io.reading import Reading
from irlbench.io.tables import Table

# This starts the name of a feature's column, so that the feature may have any name.
FEATURE = "the feature "
UNUSED = (
    "the log's columns {} hold numbers and were not used. If the learner saw them, θ is wrong: "
    "name them in data.context"
)


def least_features(reading: Reading, columns: Columns) -> int:
    """Count the features in the first rows, without the columns that may yet be left out."""
    plain = (
        not (
            may_be_left_out(name)
            or parsing.why_not_numbers(reading.start.pick({name: index}), name)
        )
        for index, name in columns.others.items()
        if columns.open and reading.start.pick({name: index}).coded(name)[1].count("") == 0
    )
    return len(columns.numbers) + len(columns.categories) + sum(plain)


def read_features(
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


def describe_unused(reading: Reading, columns: Columns, learner: Learner) -> tuple[str, ...]:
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
    return (Caveat("unused_columns", UNUSED.format(", ".join(numeric)[:200])),) if numeric else ()
