"""A user's table as columns of text, whose errors name the file and the line."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.io.sources import Chunk, Source, factorised, value_text
from irlbench.io.writing import unescaped

FLAGS = dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "y", "t"], True) | dict.fromkeys(
    ["0", "0.0", "0,0", "false", "no", "n", "f"], False
)
ROWS_SAMPLED = 2000
STATE_THE_MARK = (
    "write one decimal mark throughout, and state it as data.decimal=point or data.decimal=comma"
)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \u00a0\u202f])\d{3}(\1\d{3})*")


class Column(NamedTuple):
    """Each row's index into the column's distinct values, so that each is parsed once."""

    codes: np.ndarray
    values: list[str]


class Mark(NamedTuple):
    """A file's decimal mark, and whether the user stated it."""

    is_comma: bool
    stated: bool = False


class BadCell(ValueError):
    """Raised by a parser, with the problem and perhaps the cell's position in its chunk."""


@dataclass(frozen=True, eq=False)
class Table:
    """`lines` has each row's place in its source, which counts in `unit`."""

    label: str
    unit: str
    delimiter: str
    columns: Mapping[str, Column]
    lines: np.ndarray

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: Any) -> str:
        """Such as `line 7`."""
        return f"{self.unit} {self.lines[row]}"

    def error(self, row: int, problem: str) -> InputError:
        """A refusal that names the file and the row's place."""
        return InputError(f"{self.label}, {self.place(row)}: {problem}")

    def take(self, rows: np.ndarray) -> "Table":
        """These rows, in this order."""
        columns = {name: Column(x.codes[rows], x.values) for name, x in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def cell(self, name: str, row: int) -> str:
        """One cell's text."""
        return self.columns[name].values[self.columns[name].codes[row]]

    def parsed(self, name: str, parse: Callable[[str], Any], dtype: Any) -> np.ndarray:
        """`parse` raises `BadCell` for a value that it refuses."""
        codes, cells = self.columns[name]
        if len(codes) < len(cells):  # a group's few rows, among the values of a whole file
            present, codes = np.unique(codes, return_inverse=True)
            cells = [cells[code] for code in present]
        values = np.zeros(len(cells), dtype=dtype)
        for code in np.flatnonzero(np.bincount(codes)):
            try:
                values[code] = parse(cells[code])
            except BadCell as problem:
                raise self.error(int((codes == code).argmax()), f"{name} {problem}") from None
        return values[codes]

    def numbers(self, name: str, mark: Mark) -> Floats:
        """A column of finite numbers."""
        return self.parsed(name, lambda cell: number(cell, *mark), np.float64)

    def counts(self, name: str) -> Ints:
        """A column of whole numbers, 0 or more."""
        return self.parsed(name, _count, np.int64)

    def flags(self, name: str) -> Bools:
        """A column of yes and no, however spelt."""
        return self.parsed(name, _flag, bool)

    def arm_rows(self, name: str, rows: Mapping[str, int], optional: bool = False) -> np.ndarray:
        """Match by id, as text. If `optional`, an empty cell is −1."""

        def find(arm: str) -> int:
            if arm not in rows and (arm or not optional):
                raise BadCell(f"{arm!r} is not among the arms" if arm else "is missing")
            return rows.get(arm, -1)

        return self.parsed(name, find, np.int32)


def read_table(
    source: Source,
    wanted: Mapping[str, int],
    most_rows: int,
    converters: Mapping[str, Any] | None = None,
) -> Table:
    """`wanted` gives each column's position. A converter turns a chunk's cells into its codes."""
    converters, lines, count = converters or {}, [], 0
    known: dict[str, dict[str, int]] = {name: {} for name in wanted}
    parts: dict[str, list[np.ndarray]] = {name: [] for name in wanted}
    for columns, numbers in source.chunks(list(wanted.values())):
        if (count := count + len(numbers)) > most_rows:
            raise InputError(f"{source.label} has more than the limit of {most_rows:,} rows")
        lines.append(numbers)
        for name, cells in zip(wanted, columns, strict=True):
            if name in converters:
                try:
                    parts[name].append(converters[name](cells))
                except BadCell as fault:
                    place = f"{source.label}, {source.unit} {numbers[fault.args[1]]}"
                    raise InputError(f"{place}: {name} {fault.args[0]}") from None
                continue
            codes, distinct = factorised(cells)
            texts = list(map(cell_text, distinct))
            if (codes < 0).any():  # a missing value has the code −1
                texts.append("")
            renumbered = [known[name].setdefault(text, len(known[name])) for text in texts]
            parts[name].append(np.array(renumbered, dtype=np.int32)[codes])
    if count == 0:
        raise InputError(f"{source.label} has no rows below its header")
    merged = {name: Column(np.concatenate(parts.pop(name)), list(known[name])) for name in wanted}
    return Table(source.label, source.unit, source.delimiter, merged, np.concatenate(lines))


def number(cell: str, decimal_comma: bool, stated: bool = False) -> float:
    """A feature may be a flag, too. If the decimal mark was `stated`, the other one groups digits."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    mark, other = (",", ".") if decimal_comma else (".", ",")
    whole, marked, fraction = text.partition(mark)
    # Grouping is beyond doubt beside a decimal mark, or when it is made with spaces.
    if GROUPED.fullmatch(whole) and (marked or stated or other not in whole):
        text = re.sub(r"[^\d+-]", "", whole) + marked + fraction
    if other in text and re.fullmatch(r"[\d.,eE+-]+", text):
        raise BadCell(f"{cell!r} is ambiguous: {STATE_THE_MARK}")
    try:
        value = float(text.replace(",", ".").replace("_", "?"))
    except ValueError:
        value = float(FLAGS[cell.lower()]) if len(cell) > 1 and cell.lower() in FLAGS else np.nan
    if not np.isfinite(value):
        raise BadCell(f"must be a finite number; got {cell!r}" if cell else "is missing")
    return value


def cell_text(value: object) -> str:
    """Without the padding and the marks that programs add."""
    text = unicodedata.normalize("NFC", value_text(value)).replace("\u00a0", " ")
    return unescaped(text.removeprefix("\ufeff").strip())


def sample_table(source: Source, columns: Mapping[str, int]) -> Table:
    """Of the first rows, by which to judge what a column holds."""

    def first_rows(wanted: list[int]) -> Iterator[Chunk]:
        for cells, lines in islice(source.chunks(wanted), 1):
            yield [column[:ROWS_SAMPLED] for column in cells], lines[:ROWS_SAMPLED]

    return read_table(source._replace(chunks=first_rows), columns, ROWS_SAMPLED)


def _count(cell: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
        raise BadCell(f"{cell!r} is ambiguous; write it in digits alone")
    digits = re.sub(r"\D", "", cell) if GROUPED.fullmatch(cell) else cell
    if re.fullmatch(r"\d+([.,]\d+)?[eE]\+?\d\d?", cell):
        digits = format(Decimal(cell.replace(",", ".")), "f")
    whole = re.fullmatch(r"\+?(\d{1,18})([.,]0*)?", digits)
    if whole is None or cell.startswith("-"):
        raise BadCell(f"must be a whole number, 0 or more; got {cell!r}")
    return int(whole[1])


def _flag(cell: str) -> bool:
    if cell.lower() not in FLAGS:
        raise BadCell(f"must be 1 or 0; got {cell!r}")
    return FLAGS[cell.lower()]
