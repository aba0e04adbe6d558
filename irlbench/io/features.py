"""Columns of text as features: numbers, however they are written, lists of them, and categories."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from irlbench.core.arrays import Floats
from irlbench.io.tables import FLAGS, GROUPED, BadCell, Table
from irlbench.io.threads import cast

NUMBER_LIKE = re.compile(
    r"(?!\d\d?\.\d\d?\.\d)\W{0,3}\d[\d.,'\s]*(e[+-]?\d+)?\W{0,3}|[+-]?(inf|infinity|nan)|true|false|yes|no"
    r"|[\[({]\s*[+-]?\d([\d.,\se+-]|null)*[\])}]",
    re.IGNORECASE,
)
DECIMAL = re.compile(r"[+-]?[\d,]*\.\d+([eE][+-]?\d+)?")
MISSING = {
    *(
        "",
        "na",
        "n/a",
        "<na>",
        "nan",
        "nat",
        "null",
        "nil",
        "none",
        "undefined",
        "\\n",
        "-",
        "?",
        ".",
    ),
    *("[]", "#n/a", "#value!", "#null!", "#ref!", "#div/0!"),
}
# A column that starts with so many numbers holds numbers, whatever follows.
SURELY_NUMBERS = 2000
STATE_THE_MARK = (
    "write one decimal mark throughout, and state it as data.decimal=point or data.decimal=comma"
)


class Mark(NamedTuple):
    """A file's decimal mark, and whether the user stated it."""

    is_comma: bool
    stated: bool = False


def why_not_numbers(table: Table, name: str) -> str | None:
    """Most of a feature's cells are numbers, so a slip in one is refused, and a title 1984 is not."""
    if _plain_numbers(table.cells[name][:SURELY_NUMBERS]) is not None:
        return None
    codes, cells = table.coded(name)
    if _are_flags(cells):
        return None
    counts, filled = np.bincount(codes), np.array([x.lower() not in MISSING for x in cells])
    if not filled.any():
        return "it has no values"
    like = filled & [bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells]
    if 2 * counts[like].sum() < counts[filled].sum():
        return "it holds text, which data.categories can encode"
    return None


def decimal_mark(table: Table, names: Sequence[str], stated: str | None, start: Table) -> Mark:
    """Find the one mark that serves these columns. Alone, 1,234 and 1.234 could each mean two things.

    `start` has the file's first rows, with all its columns, which may settle that.
    """
    if stated is not None and table.delimiter:
        return Mark(stated == "comma", True)
    sample = [cell.strip() for column in start.cells[:2000].columns for cell in column.to_pylist()]
    has_points = any(map(_has_decimal_point, sample)) or not table.delimiter
    judged = table.take(slice(2000)) if has_points else table
    columns = {name: judged.coded(name) for name in names}
    cells = [
        x for _, values in columns.values() for x in values if not x.startswith(("[", "(", "{"))
    ]
    commas = [cell for cell in cells if cell.rfind(",") > cell.rfind(".")]
    if len(commas) > sum(cell.rfind(".") > cell.rfind(",") for cell in cells):
        return Mark(table.delimiter == ";" or not all(map(GROUPED.fullmatch, commas)))
    if has_points or any(map(_has_decimal_point, cells)):
        return Mark(False)
    has_commas = any(re.fullmatch(r"-?[\d.]+,\d+", x) and not GROUPED.fullmatch(x) for x in sample)
    for name, (codes, cells) in columns.items():
        dotted = [cell for cell in cells if "." in cell and GROUPED.fullmatch(cell)]
        # A program that wrote 2.050 for a fraction would have written 640.000 too.
        bare = any(cell.isdecimal() and cell != "0" for cell in cells)
        mixed = bare and any(cell.endswith("0") for cell in dotted)
        if dotted and (table.delimiter == ";" or has_commas or mixed):
            row = (codes == cells.index(dotted[0])).argmax()
            raise table.error(row, f"{name} {dotted[0]!r} may be in thousands: {STATE_THE_MARK}")
    return Mark(False)


def numbers(table: Table, name: str, mark: Mark, optional: bool = False) -> Floats:
    """Read a column of finite numbers. If `optional`, a missing one is NaN."""
    values = None if mark.is_comma else _plain_numbers(table.cells[name])
    if values is not None:
        return values
    if _are_flags(table.take(slice(SURELY_NUMBERS)).coded(name)[1]):
        return 1.0 * table.flags(name)
    return table.parsed(
        name, lambda x: np.nan if optional and x.lower() in MISSING else number(x, mark), float
    )


def number(cell: str, mark: Mark) -> float:
    """Read a number, or a flag. If the decimal mark was stated, the other one groups digits."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    point, other = (",", ".") if mark.is_comma else (".", ",")
    whole, marked, fraction = text.partition(point)
    # Grouping is beyond doubt beside a decimal mark, or when it is made with spaces.
    if GROUPED.fullmatch(whole) and (marked or mark.stated or other not in whole):
        text = re.sub(r"[^\d+-]", "", whole) + marked + fraction
    if other in text and re.fullmatch(r"[\d.,eE+-]+", text):
        raise BadCell(f"{cell!r} is ambiguous: {STATE_THE_MARK}")
    try:
        value = float(text.replace(",", ".").replace("_", "?"))
    except ValueError:
        value = float(FLAGS[cell.lower()]) if len(cell) > 1 and cell.lower() in FLAGS else np.nan
    if not np.isfinite(value):
        problem = f"must be a finite number, unless it is in data.categories; got {cell!r}"
        raise BadCell(problem if cell else "is missing")
    return value


def holds_lists(table: Table, name: str) -> bool:
    """Tell whether a column holds lists."""
    # Accountants put a negative number in round brackets.
    return any(re.match(r"[\[{]|\(.*, ", table.cell(name, row)) for row in (0, -1))


def number_features(table: Table, name: str, mark: Mark) -> dict[str, Floats]:
    """Give a column's feature or, if it holds lists, one for each entry."""
    if not holds_lists(table, name):
        return {name: numbers(table, name, mark)}
    lists = pc.utf8_trim(table.cells[name], "[](){} ")
    lists = pc.split_pattern_regex(lists, r"\s*,\s*" if "," in table.cell(name, 0) else r"\s+")
    sizes = pc.list_value_length(lists).to_numpy()
    values = _plain_numbers(pc.list_flatten(lists))
    if values is None or (sizes != sizes[0]).any():
        raise table.error(
            (sizes != sizes[0]).argmax(),
            f"{name} must hold lists of finite numbers, all of one length; or choose the other "
            "columns with data.features=[...]",
        )
    return {f"{name}[{x}]": column for x, column in enumerate(values.reshape(len(sizes), -1).T)}


def _are_flags(cells: list[str]) -> bool:
    """A lone letter is a flag only beside its opposite."""
    return {cell.lower() for cell in cells} in ({"t", "f"}, {"y", "n"})


def _plain_numbers(column: Any) -> Floats | None:
    values = cast(column, pa.float64())
    return array if values is not None and np.isfinite(array := values.to_numpy()).all() else None


def _has_decimal_point(cell: str) -> bool:
    return "." in cell and bool(DECIMAL.fullmatch(cell)) and not GROUPED.fullmatch(cell)
