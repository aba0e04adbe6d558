"""The file of arms: an id and its features on each row."""

from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import Arms, InputError
from irlbench.core.arms import MAX_ARMS, MAX_DIMENSION
from irlbench.core.arrays import Floats
from irlbench.io.features import decimal_mark, holds_numbers, numbers_rows, one_hot, spread_lists
from irlbench.io.layout import REWARD_KEYS, Layout, is_index, position
from irlbench.io.opening import opened
from irlbench.io.sources import Source, column_key
from irlbench.io.tables import Table, read_table, sample_table
from irlbench.io.writing import unescaped, write_table

MAX_COLUMNS = 1000
TOTALS = ("total", "totals", "sum", "grand total")


def write_arms(path: Path, arms: Arms) -> None:
    """In the form that `read_arms` takes."""
    rows = ([name, *vector] for name, vector in zip(arms.ids, arms.vectors.tolist(), strict=True))
    write_table(path, ["arm", *arms.features], rows)


def read_arms(source: Any, layout: Layout) -> Arms:
    """Unless `features` picks them, every column of numbers is a feature."""
    id_names = layout.id_names("id", "arm")
    with opened(source, "arms", id_names, layout.encoding) as file:
        table = sample = read_table(file, _wanted(file, id_names, layout), MAX_ARMS)
    if layout.features is not None and table.delimiter:
        with opened(source, "arms", id_names, layout.encoding) as file:
            sample = sample_table(file, {str(x): x for x in range(len(file.names))[:MAX_COLUMNS]})
    ids = _ids(table)
    names = [name for name in table.columns if name != "arm" and name not in layout.categories]
    lists = {name: found for name in names if (found := spread_lists(table, name))}
    if layout.features is None:
        names = [
            x
            for x in names
            if x in lists or (holds_numbers(table, x) and not numbers_rows(table, x))
        ]
    mark = decimal_mark(table, [x for x in names if x not in lists], layout.decimal, sample)
    columns: dict[str, Floats] = {}
    for name in names:
        columns |= lists.get(name) or {name: table.numbers(name, mark)}
    for name in layout.categories:
        columns |= one_hot(table, name)
    if not 1 <= len(columns) <= MAX_DIMENSION:
        raise InputError(
            f"{table.label} gives {len(columns)} features, and irlbench takes from 1 to "
            f"{MAX_DIMENSION}; choose with data.features=[...] and data.categories=[...]"
        )
    return Arms(np.column_stack(list(columns.values())), ids, tuple(columns))


def read_ids(source: Any, layout: Layout) -> tuple[str, ...]:
    """The ids alone, for a log that brings its own features."""
    id_names = layout.id_names("id", "arm")
    with opened(source, "arms", id_names, layout.encoding) as file:
        return _ids(read_table(file, {"arm": position(file, id_names) or 0}, MAX_ARMS))


def _wanted(file: Source, id_names: list[str], layout: Layout) -> dict[str, Any]:
    wanted = {"arm": position(file, id_names)}
    picked = {
        name: position(file, [name]) for name in (*(layout.features or ()), *layout.categories)
    }
    if layout.features is None:
        for index, name in enumerate(file.names):
            skipped = column_key(name) in REWARD_KEYS or is_index(name)
            if not skipped and index not in (wanted["arm"], *picked.values()):
                wanted[unescaped(name)] = position(file, [name])
    if len(wanted) > MAX_COLUMNS:
        raise InputError(
            f"{file.label} has over {MAX_COLUMNS} columns; choose with data.features=[...]"
        )
    return wanted | picked


def _ids(table: Table) -> tuple[str, ...]:
    codes, ids = table.columns["arm"]
    if "" in ids:
        raise table.error(int((codes == ids.index("")).argmax()), "the arm has no id")
    # Codes are given in order of first appearance, so the first one out of step is a repeat.
    repeats = codes != np.arange(len(codes))
    if repeats.any():
        row = int(repeats.argmax())
        raise table.error(row, f"arm {ids[codes[row]]!r} is already on {table.place(codes[row])}")
    if ids[-1].lower().rstrip(":") in TOTALS:
        raise table.error(
            len(ids) - 1,
            f"{ids[-1]!r} looks like a row of totals; remove it, or move it up if it is an arm",
        )
    return tuple(ids)
