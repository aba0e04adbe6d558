"""The file of arms: an id and its features on each row."""

from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import Arms, InputError
from irlbench.core.arms import MAX_ARMS, MAX_DIMENSION
from irlbench.io.features import has_decimal_comma, holds_numbers, one_hot
from irlbench.io.layout import REWARD_KEYS, Layout, position
from irlbench.io.sources import Source, column_key, opened
from irlbench.io.tables import Table, read_table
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
    with opened(source, "arms", id_names) as file:
        table = read_table(file, _wanted(file, id_names, layout), MAX_ARMS)
    ids = _ids(table)
    names = [name for name in table.columns if name != "arm" and name not in layout.categories]
    if layout.features is None:
        names = [name for name in names if holds_numbers(table, name)]
    comma = has_decimal_comma(table, names)
    columns = {name: table.numbers(name, comma) for name in names}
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
    with opened(source, "arms", id_names) as file:
        return _ids(read_table(file, {"arm": position(file, id_names) or 0}, MAX_ARMS))


def _wanted(file: Source, id_names: list[str], layout: Layout) -> dict[str, Any]:
    wanted = {"arm": position(file, id_names)}
    picked = {
        name: position(file, [name]) for name in (*(layout.features or ()), *layout.categories)
    }
    if layout.features is None:
        # A column with no name is an index or padding.
        for index, name in enumerate(file.names):
            skipped = column_key(name) in ("", *REWARD_KEYS) or name.startswith("Unnamed: ")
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
