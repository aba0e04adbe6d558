"""A user's table as a frame of text, whose errors name the file and the line."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from irlbench.core import InputError
from irlbench.core.arrays import Bools, Ints
from irlbench.io.threads import in_threads
from irlbench.io.writing import unescaped

FLAGS = dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "y", "t"], True) | dict.fromkeys(
    ["0", "0.0", "0,0", "false", "no", "n", "f"], False
)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \u00a0\u202f])\d{3}(\1\d{3})*")


class BadCell(ValueError):
    """A parser raises this to say what is wrong with a cell."""


@dataclass(frozen=True, eq=False)
class Table:
    """Arrow's `cells`, all of them text, and each row's place in its source, counted in `unit`.

    Only a text file has a `delimiter`. `notes` say what opening it decided. `arrays` are values
    that were parsed already, with a row for each of the table's.
    """

    label: str
    unit: str
    cells: Any
    lines: np.ndarray
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        """The names of the columns, in order."""
        return self.cells.column_names

    def place(self, row: Any) -> str:
        """Name a row's place, such as `line 7`."""
        return f"{self.unit} {self.lines[row]}"

    def error(self, row: Any, problem: str) -> InputError:
        """Make a refusal that names the file and the row's place."""
        return InputError(f"{self.label}, {self.place(row)}: {problem}")

    def pick(self, positions: Mapping[str, int]) -> "Table":
        """Keep the columns at these positions, under these names."""
        cells = self.cells.select(list(positions.values())).rename_columns(list(positions))
        return replace(self, cells=cells)

    def without(self, *names: str) -> "Table":
        """Leave out these columns, where it has them."""
        return replace(self, cells=self.cells.drop_columns([x for x in names if x in self]))

    def take(self, rows: np.ndarray | slice) -> "Table":
        """Keep these rows, in this order."""
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.take(rows)
        arrays = {name: values[rows] for name, values in self.arrays.items()}
        return replace(self, cells=cells, lines=self.lines[rows], arrays=arrays)

    def cell(self, name: str, row: Any) -> str:
        """Give one cell's text."""
        return clean(self.cells[name][int(row)].as_py())

    def coded(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Give each row's index into the column's distinct values, and those, as they first appear."""
        known: dict[str, int] = {}
        codes = self.parsed(name, lambda cell: known.setdefault(cell, len(known)), np.int32)
        return codes, list(known)

    def compact(self, names: Sequence[str]) -> "Table":
        """Hold these columns as codes, which are quick to sort and to split."""
        cells = self.cells
        encoded = in_threads(lambda x: self.cells[x].dictionary_encode().combine_chunks(), names)
        for name, column in zip(names, encoded, strict=True):
            cells = cells.set_column(self.names.index(name), name, column)
        return replace(self, cells=cells)

    def parsed(self, name: str, parse: Callable[[str], Any], dtype: Any) -> np.ndarray:
        """Parse each distinct value once. `parse` raises `BadCell` for one that it refuses."""
        column = self.cells[name].dictionary_encode()
        encoded = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        present, indices = encoded.indices.unique(), encoded.indices.to_numpy()
        values = np.empty(len(encoded.dictionary), dtype)
        cells = encoded.dictionary.take(present).to_pylist()
        for code, cell in zip(present.to_pylist(), cells, strict=True):
            try:
                values[code] = parse(clean(cell))
            except BadCell as problem:
                raise self.error((indices == code).argmax(), f"{name} {problem}") from None
        return values[indices]

    def counts(self, name: str) -> Ints:
        """Read a column of whole numbers, 0 or more."""
        return self.parsed(name, _count, np.int64)

    def flags(self, name: str, blank: str = "") -> Bools:
        """Read a column of yes and no, however spelt. A blank cell stands for `blank`."""
        return self.parsed(name, lambda cell: _flag(cell or blank), bool)

    def arm_rows(self, name: str, rows: Mapping[str, int], optional: bool = False) -> np.ndarray:
        """Match ids with arms, as text. If `optional`, a blank cell is −1."""

        def find(arm: str) -> int:
            if arm not in rows and (arm or not optional):
                raise BadCell(f"{arm!r} is not among the arms" if arm else "is missing")
            return rows.get(arm, -1)

        return self.parsed(name, find, np.int32)


def joined(parts: Iterable[Table], most_rows: int, limit: str = "") -> Table:
    """Join the parts of a table. It is refused as soon as it passes the limit."""
    kept, count = [], 0
    for part in parts:
        kept.append(part)
        if (count := count + len(part)) > most_rows:
            raise InputError(f"{part.label} has more than the limit of {most_rows:,} rows{limit}")
    cells = pa.concat_tables(part.cells for part in kept)
    return replace(kept[0], cells=cells, lines=np.concatenate([part.lines for part in kept]))


def clean(cell: str) -> str:
    """Remove the padding and the marks that programs add to text."""
    text = unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
    return unescaped(text.removeprefix("\ufeff").strip().rstrip("\0"))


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
