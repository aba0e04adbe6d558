"""Columns of a table as features: numbers, however they are written, and categories."""

import logging
import re
from contextlib import suppress
from typing import Any

import numpy as np

from irlbench.core import InputError
from irlbench.core.arms import MAX_DIMENSION
from irlbench.core.arrays import Floats
from irlbench.io.tables import FLAGS, GROUPED, BadCell, Table, cell_text, number

logger = logging.getLogger(__name__)
NUMBER_LIKE = re.compile(
    r"[^\w]{0,3}\d[\d.,'\s]*([eE][+-]?\d+)?[^\w]{0,3}|[+-]?(inf|infinity|nan)", re.IGNORECASE
)
MISSING = ("", "na", "n/a", "null", "none", "-", "?")


class Numbers:
    """Turns a chunk's cells into numbers at once, since a log has too many to keep as text."""

    def __init__(self, decimal_comma: bool, optional: bool = False):
        self._comma, self._optional = decimal_comma, optional

    def __call__(self, cells: Any) -> Floats:
        import pandas as pd

        if not self._comma:
            with suppress(ValueError, TypeError):
                values = np.asarray(cells, dtype=np.float64)
                if np.isfinite(values).all():
                    return values
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            text = "" if pd.isna(cell) else cell_text(cell)
            try:
                if not (self._optional and text.lower() in (*MISSING, "nan")):
                    values[row] = number(text, self._comma)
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


def has_decimal_comma(table: Table, names: list[str]) -> bool:
    """One mark serves the whole file. 1,234 alone could be either, unless semicolons part the cells."""
    cells = [cell for name in names for cell in table.columns[name].values]
    commas = [cell for cell in cells if cell.rfind(",") > cell.rfind(".")]
    if len(commas) <= sum(cell.rfind(".") > cell.rfind(",") for cell in cells):
        return False
    return table.delimiter == ";" or not all(map(GROUPED.fullmatch, commas))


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
