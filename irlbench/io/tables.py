"""Delimited text as people save it, with errors that name the file and the line."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.io.files import require_file, written_atomically

DELIMITERS = (",", ";", "\t", "|")
HEADER_LINES = 50
FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True) | dict.fromkeys(
    ["0", "0.0", "false", "no", "n"], False
)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \u00a0\u202f])\d{3}(\1\d{3})*")
# Text that a spreadsheet would run as a formula, or that could be taken for such text escaped.
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+(\.\d+)?$))")


def as_text(value: object) -> object:
    """A leading apostrophe keeps text from running in a spreadsheet. `read_table` removes it."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        written_atomically(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def text_encoding(path: Path, content: bytes) -> str:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.9
    )
    found = {encoding for each in match for encoding in each.could_be_from_charset}
    if not found:
        raise InputError(f"{path} is not a text file; save it as CSV in UTF-8")
    return next(name for name in ("utf_8", "cp1252", "utf_16") if name in found)


def column_key(name: str) -> str:
    return re.sub(r"[\s_\ufeff]", "", name).lower()


def find_header(lines: Sequence[str], required: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The index, delimiter and cells of the first line that names all the required columns."""
    for index, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in DELIMITERS:
            cells = next(
                csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            if set(required) <= set(map(column_key, cells)):
                return index, delimiter, [cell.strip() for cell in cells]
    return None


@dataclass(frozen=True)
class Table:
    """Columns of text, found by name whatever its case."""

    path: Path
    delimiter: str
    names: dict[str, str]
    columns: dict[str, list[str]]
    lines: list[int]

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.columns

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def text(self, name: str) -> list[str]:
        return self.columns[column_key(name)]

    def numbers(self, name: str) -> Floats:
        cells = [cell.replace("−", "-") for cell in self.text(name)]
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        grouped = self.delimiter != ";" and all(GROUPED.fullmatch(cells[row]) for row in commas)
        if commas and (grouped or any("." in cell for cell in cells)):
            problem = f"the comma in {cells[commas[0]]!r} is ambiguous; use a decimal point alone"
            raise self.error(commas[0], problem)
        values = np.array([_number(cell) for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise self.error(row, f"{name} must be a finite number; got {cells[row]!r}")
        return values

    def counts(self, name: str) -> Ints:
        values = []
        for row, cell in enumerate(self.text(name)):
            if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
                raise self.error(row, f"{name} {cell!r} is ambiguous; write it in digits alone")
            digits = re.sub(r"\D", "", cell) if GROUPED.fullmatch(cell) else cell
            whole = re.fullmatch(r"\+?(\d{1,18})([.,]0*)?", digits)
            if whole is None or cell.startswith("-"):
                raise self.error(row, f"{name} must be a whole number, 0 or more; got {cell!r}")
            values.append(int(whole[1]))
        return np.array(values, dtype=np.int64)

    def arm_rows(self, name: str, ids: Sequence[str]) -> Ints:
        """Match by id, as text."""
        row_of = {arm: row for row, arm in enumerate(ids)}
        for row, arm in enumerate(self.text(name)):
            if arm not in row_of:
                raise self.error(row, f"{name} {arm!r} is not in the file of arms")
        return np.array([row_of[arm] for arm in self.text(name)], dtype=np.int64)

    def flags(self, name: str) -> Bools:
        for row, cell in enumerate(self.text(name)):
            if cell.lower() not in FLAGS:
                raise self.error(row, f"{name} must be 1 or 0; got {cell!r}")
        return np.array([FLAGS[cell.lower()] for cell in self.text(name)])


def read_table(path: Path, required: Sequence[str]) -> Table:
    content = require_file(path).read_bytes()
    text = content.decode(text_encoding(path, content)).removeprefix("\ufeff")
    lines = io.StringIO(text, newline="").readlines()
    header = find_header(lines, required)
    if header is None:
        raise InputError(f"{path}: found no header with the column(s) {', '.join(required)}")
    start, delimiter, names = header
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    rows, numbers = [], []
    try:
        for cells in reader:
            cells = [_unescaped(cell.strip()) for cell in cells]
            if any(cells[len(names) :]):
                raise csv.Error(f"{len(cells)} cells, but the header has {len(names)}")
            if any(cells) and cells != names:
                rows.append(cells + [""] * (len(names) - len(cells)))
                numbers.append(start + 1 + reader.line_num)
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1 + reader.line_num}: {error}") from error
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    # A column with no name is an index or padding.
    named = {_unescaped(name): index for index, name in enumerate(names) if name}
    keys = {column_key(name): name for name in named}
    if len(keys) != sum(map(bool, names)):
        raise InputError(f"{path}, line {start + 1}: two columns have the same name")
    columns = {key: [row[named[name]] for row in rows] for key, name in keys.items()}
    return Table(path, delimiter, keys, columns, numbers)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
