"""Columns of a table as features: numbers, however they are written, and categories."""

import json
import logging
import re
from contextlib import suppress
from typing import Any

import numpy as np

from irlbench.core import InputError
from irlbench.core.arms import MAX_DIMENSION
from irlbench.core.arrays import Floats
from irlbench.io.sources import column_key, is_arrow
from irlbench.io.tables import (
    FLAGS,
    GROUPED,
    STATE_THE_MARK,
    BadCell,
    Mark,
    Table,
    cell_text,
    number,
)

logger = logging.getLogger(__name__)
NUMBER_LIKE = re.compile(
    r"[^\w]{0,3}\d[\d.,'\s]*([eE][+-]?\d+)?[^\w]{0,3}|[+-]?(inf|infinity|nan)", re.IGNORECASE
)
DECIMAL = re.compile(r"[+-]?[\d,]*\.\d+([eE][+-]?\d+)?")
# Under the first names any distinct whole numbers are row numbers, and under the second a count is.
INDEX_NAME = re.compile(r"index|level\d|row(id|names?|num(ber)?|nr|index)?")
COUNTER_NAMES = ("#", "id", "idx", "no", "no.", "nr", "nr.", "x.1", "column0", "column1")
MISSING = ("", "na", "n/a", "null", "none", "-", "?")


class Numbers:
    """Turns a chunk's cells into numbers at once, since a log has too many to keep as text."""

    def __init__(self, mark: Mark, optional: bool = False):
        self._mark, self._optional = mark, optional

    def __call__(self, cells: Any) -> Floats:
        import pandas as pd

        cells = cells.to_pylist() if is_arrow(cells) else cells
        if not self._mark.is_comma:
            with suppress(ValueError, TypeError):
                values = np.asarray(cells, dtype=np.float64)
                if np.isfinite(values).all():
                    return values
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            text = "" if pd.isna(cell) else cell_text(cell)
            try:
                if not (self._optional and text.lower() in (*MISSING, "nan")):
                    values[row] = number(text, *self._mark)
            except BadCell as fault:
                raise BadCell(fault.args[0], row) from None
        return values


def count_numbers(table: Table, name: str) -> tuple[int, int]:
    """The cells of a column that look like numbers, and those that are filled."""
    codes, cells = table.columns[name]
    like = [bool(NUMBER_LIKE.fullmatch(x)) or (len(x) > 1 and x.lower() in FLAGS) for x in cells]
    filled = [x.lower() not in MISSING for x in cells]
    return int(np.array(like)[codes].sum()), int(np.array(filled)[codes].sum())


def holds_numbers(table: Table, name: str) -> bool:
    """Mostly numbers, so that a slip in a feature is refused and a title such as 1984 is not."""
    numbers, filled = count_numbers(table, name)
    if not filled:
        logger.warning("%s: the column %r has no values and is ignored", table.label, name)
        return False
    if 2 * numbers >= filled:
        return True
    logger.warning(
        "%s: the column %r holds text and is ignored; data.categories encodes it", table.label, name
    )
    return False


def decimal_mark(table: Table, names: list[str], stated: str | None, sample: Table) -> Mark:
    """One mark serves these columns. 1,234 alone could be either, unless semicolons part the cells.

    The `sample` has the file's other columns too, which may tell what 1.234 means.
    """
    if stated is not None and table.delimiter:
        return Mark(stated == "comma", True)
    cells = [cell for name in names for cell in table.columns[name].values]
    commas = [cell for cell in cells if cell.rfind(",") > cell.rfind(".")]
    if len(commas) > sum(cell.rfind(".") > cell.rfind(",") for cell in cells):
        return Mark(table.delimiter == ";" or not all(map(GROUPED.fullmatch, commas)))
    if table.delimiter and not any(map(_has_decimal_point, cells)):
        _refuse_dotted_thousands(table, names, sample)
    return Mark(False)


def _has_decimal_point(cell: str) -> bool:
    return "." in cell and bool(DECIMAL.fullmatch(cell)) and not GROUPED.fullmatch(cell)


def _refuse_dotted_thousands(table: Table, names: list[str], sample: Table) -> None:
    """Where the file looks as if it came from a place that writes 1.234 for 1234."""
    others = [cell for column in sample.columns.values() for cell in column.values]
    if any(map(_has_decimal_point, others)):
        return
    commas = any(re.fullmatch(r"[+-]?[\d.]+,\d+", x) and not GROUPED.fullmatch(x) for x in others)
    for name in names:
        codes, cells = table.columns[name]
        dotted = [cell for cell in cells if "." in cell and GROUPED.fullmatch(cell)]
        # A program that wrote 2.050 for a fraction would have written 640.000 too.
        mixed = any(x.endswith("0") for x in dotted) and any(
            x.isdecimal() and x != "0" for x in cells
        )
        if dotted and (table.delimiter == ";" or commas or mixed):
            row = int((codes == cells.index(dotted[0])).argmax())
            raise table.error(row, f"{name} {dotted[0]!r} may be in thousands: {STATE_THE_MARK}")


def numbers_rows(table: Table, name: str) -> bool:
    """Whether a column only numbers the rows. One that counts them under another name gets a notice."""
    codes, cells = table.columns[name]
    if len(cells) < max(len(codes), 2) or not all(map(str.isdecimal, cells)):
        return False
    numbers = np.array(cells, dtype=float)
    counts = numbers[0] <= 1 and (np.diff(numbers) == 1).all()
    key = column_key(name)
    if INDEX_NAME.fullmatch(key) or (counts and (name == "X" or key in COUNTER_NAMES)):
        logger.warning("%s: the column %r numbers the rows and is ignored", table.label, name)
        return True
    if counts and len(cells) > 3:
        logger.warning(
            "%s: the column %r counts the rows, and is taken as a feature; data.features picks others",
            table.label,
            name,
        )
    return False


def spread_lists(table: Table, name: str) -> dict[str, Floats]:
    """A feature for each entry, if the column holds lists of numbers in a format that has lists."""
    codes, cells = table.columns[name]
    if table.delimiter or not any(re.match(r"\[-?\d", cell) for cell in cells):
        return {}
    with suppress(ValueError, TypeError):
        values = np.array(list(map(json.loads, cells)), dtype=float)
        if values.ndim == 2 and np.isfinite(values).all():
            return {f"{name}[{index}]": column[codes] for index, column in enumerate(values.T)}
    raise InputError(
        f"{table.label}: the column {name!r} must hold lists of finite numbers, all of one length; "
        "or choose the other columns with data.features=[...]"
    )


def one_hot(table: Table, name: str) -> dict[str, Floats]:
    """A feature for each level."""
    codes, levels = table.columns[name]
    if "" in levels:
        raise table.error(int((codes == levels.index("")).argmax()), f"{name} is missing")
    if len(levels) > MAX_DIMENSION:
        raise InputError(
            f"{table.label}: {name} has {len(levels)} categories; the limit is {MAX_DIMENSION}"
        )
    return {f"{name}={level}": 1.0 * (codes == levels.index(level)) for level in sorted(levels)}
