"""CSV that a spreadsheet opens as text and numbers, and never as formulas."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from irlbench.io.files import written_atomically

# Text that a spreadsheet would run as a formula, or that could be taken for such text escaped.
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+(\.\d+)?$))")
ROWS_AT_ONCE = 500_000


def as_text(value: object) -> object:
    """A leading apostrophe keeps text from running in a spreadsheet. `unescaped` removes it."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def unescaped(cell: str) -> str:
    """The text that `as_text` was given."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In UTF-8, whole or not at all."""
    with (
        written_atomically(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def write_coded_table(
    path: Path, columns: Mapping[str, tuple[np.ndarray, Sequence[object]]]
) -> None:
    """For many rows of few values: each column is indices into a list. A `.gz` is compressed."""
    cells = [np.array([_cell(x) for x in values], dtype=object) for _, values in columns.values()]
    codes = [indices for indices, _ in columns.values()]
    with (
        written_atomically(path) as temporary,
        temporary.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix == ".gz" else raw as file,
    ):
        file.write(f"{','.join(columns)}\n".encode())
        for start in range(0, len(codes[0]), ROWS_AT_ONCE):
            parts = (
                x[rows[start : start + ROWS_AT_ONCE]] for x, rows in zip(cells, codes, strict=True)
            )
            file.write(("\n".join(map(",".join, zip(*parts, strict=True))) + "\n").encode())


def _cell(value: object) -> str:
    text = io.StringIO()
    csv.writer(text).writerow([as_text(value), ""])
    return text.getvalue().removesuffix(",\r\n")
