"""CSV that a spreadsheet opens as text and numbers, and never as formulas."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from irlbench.io.files import written_atomically

# Text that a spreadsheet would run as a formula, or that could be taken for such text escaped.
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+(\.\d+)?$))")


def as_text(value: object) -> object:
    """A leading apostrophe keeps text from running in a spreadsheet. `unescaped` removes it."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def unescaped(cell: str) -> str:
    """The text that `as_text` was given."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in UTF-8, whole or not at all. A `.gz` is compressed."""
    with (
        written_atomically(path) as temporary,
        temporary.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix == ".gz" else raw as file,
        io.TextIOWrapper(file, "utf-8", newline="") as text,
    ):
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
