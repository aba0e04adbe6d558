"""Excel's workbooks (xlsx)."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from irlbench.core import InputError
from irlbench.io.sources import (
    HEADER_LINES,
    Chunk,
    Source,
    column_key,
    in_chunks,
    names_any,
    value_text,
)

# What openpyxl raises on a damaged file. An XML error is a `SyntaxError`.
DAMAGE = (BadZipFile, EOFError, KeyError, OSError, SyntaxError, TypeError, ValueError, zlib.error)


@contextmanager
def workbook_source(path: Path, role: str, id_names: Sequence[str]) -> Iterator[Source]:
    """The only sheet with a column of ids, or else the one that is called `arms` or `log`."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings():
        # It warns of each feature of a workbook that it passes over.
        warnings.filterwarnings("ignore", module="openpyxl")
        with _reading(path):
            sheets = load_workbook(file, read_only=True, data_only=True).worksheets
            headers = {x: header for x in sheets if (header := _header(x, id_names)) is not None}
        sheet = _chosen(path, list(headers), role.removeprefix("the "), id_names)
        start, names = headers[sheet]

        def rows(wanted: list[int]) -> Iterator[tuple[int, list[Any]]]:
            with _reading(path):
                cells = sheet.iter_rows(min_row=start + 1, max_col=len(names), values_only=True)
                for number, row in enumerate(cells, start + 1):
                    if any(value_text(cell).strip() for cell in row) and list(row) != names:
                        yield number, [row[index] for index in wanted]

        def chunks(wanted: list[int]) -> Iterator[Chunk]:
            return in_chunks(rows(wanted))

        yield Source(str(path), "row", "", names, chunks)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({error}); save it as one, or as CSV"
        ) from error


def _header(sheet: Any, id_names: Sequence[str]) -> tuple[int, list[str]] | None:
    """Its row and its cells."""
    # Some programs record a wrong size for the sheet.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(max_row=HEADER_LINES, values_only=True), 1):
        cells = [value_text(cell).strip() for cell in row]
        if names_any(cells, id_names):
            return number, cells
    return None


def _chosen(path: Path, sheets: list[Any], name: str, id_names: Sequence[str]) -> Any:
    if not sheets:
        raise InputError(
            f"{path}: no sheet has a header with a column `{id_names[0]}`. Name the column of ids "
            "with data.columns.arm=<name>"
        )
    named = [sheet for sheet in sheets if column_key(sheet.title) == name]
    found = named or [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(found) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in found)
        raise InputError(f"{path}: each of the sheets {titles} could be meant; call one `{name}`")
    return found[0]
