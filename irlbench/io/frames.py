"""Formats whose values have types, as frames of text: data frames, Parquet, JSON and workbooks."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from irlbench.core import InputError
from irlbench.io.delimited import HEADER_LINES
from irlbench.io.layout import column_key
from irlbench.io.tables import Table, clean
from irlbench.io.text_files import opened_text

PART_ROWS = 50_000
MAX_KEYS = 10_000


def frame_parts(frame: Any, role: str) -> Iterator[Table]:
    """Read a data frame. Each named level of its index is a column too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if len(set(levels)) < len(levels):
        raise InputError(f"the frame of {role} has two levels of its index with one name")
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.reset_index(names="", allow_duplicates=True)  # it may tell of another order
    frame = frame.reset_index(levels) if levels else frame
    for start in range(0, len(frame), PART_ROWS):
        part = frame.iloc[start : start + PART_ROWS]
        rows = np.arange(start, start + len(part)) + 1
        yield _table(f"the frame of {role}", "row", part.items(), rows)


def parquet_parts(path: Path) -> Iterator[Table]:
    """Read Parquet. A struct gives columns such as `user.age`."""
    with path.open("rb") as file:
        try:
            parquet, start = pyarrow.parquet.ParquetFile(file), 0
            index = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            # pandas stores an index that counts as its three numbers, and not as a column.
            counters = {
                x["name"]: range(x["start"], x["stop"], x["step"])
                for x in index
                if isinstance(x, dict) and x["name"] not in (None, *parquet.schema_arrow.names)
            }
            for batch in parquet.iter_batches(PART_ROWS):
                part, rows = pa.table(batch), np.arange(start, start + len(batch))
                for _ in range(10):
                    part = part.flatten()
                columns = list(zip(part.column_names, part.columns, strict=True))
                for name, count in counters.items():
                    if len(count) == parquet.metadata.num_rows:
                        columns.append((name, count.start + count.step * rows))
                yield _table(str(path), "row", columns, rows + 1)
                start += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def json_parts(path: Path, encoding: str | None, is_array: bool) -> Iterator[Table]:
    """Read JSON Lines, or an array of objects. A key that a row lacks is a missing value."""
    names: dict[str, None] = {}
    for _, row in _json_rows(path, encoding, is_array):
        names.update(dict.fromkeys(row))
        if len(names) > MAX_KEYS:
            raise InputError(f"{path} has more than the limit of {MAX_KEYS:,} keys")
    rows = _json_rows(path, encoding, is_array)
    for part in iter(lambda: list(islice(rows, PART_ROWS)), []):
        columns = [(name, [row.get(name) for _, row in part]) for name in names]
        yield _table(str(path), "row" if is_array else "line", columns, [x for x, _ in part])


def workbook_parts(
    path: Path, role: str, is_header: Callable[[list[str]], bool]
) -> Iterator[Table]:
    """Read the only sheet that has the header, or else the one that is called `arms` or `log`."""
    found = []
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for about in book.sheets_metadata:
                sheet = book.get_sheet_by_name(about.name)
                head = sheet.to_python(skip_empty_area=False, nrows=HEADER_LINES)
                starts = [x for x, row in enumerate(head) if is_header(list(map(_text, row)))]
                rank = column_key(about.name) == role, about.visible == SheetVisibleEnum.Visible
                found += [(rank, sheet, start) for start in starts[:1]]
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({error}); save it as one, or as CSV"
        ) from error
    found = [each for each in found if each[0] == max(rank for rank, _, _ in found)]
    if len(found) > 1:
        titles = ", ".join(repr(sheet.name) for _, sheet, _ in found)
        raise InputError(f"{path}: each of the sheets {titles} could be meant; call one `{role}`")
    if not found:
        raise InputError(
            f"{path}: no sheet has a header with the column of ids; name it with data.columns.arm"
        )
    _, sheet, start = found[0]
    cells = np.array(sheet.to_python(skip_empty_area=False), dtype=object)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if start < top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    rows = start + 1 + np.flatnonzero((cells[start + 1 :] != "").any(axis=1))
    columns = zip(map(_text, cells[start]), cells[rows].T.tolist(), strict=True)
    yield _table(str(path), "row", columns, rows + 1, f"is read from its sheet {sheet.name!r}")


def _json_rows(path: Path, encoding: str | None, is_array: bool) -> Iterator[tuple[int, Any]]:
    with opened_text(path, encoding) as text:
        for number, line in enumerate([text.read()] if is_array else text, 1):
            if line := line.lstrip("\ufeff").strip():
                try:
                    value = json.loads(line)
                    for place, row in enumerate(value, 1) if is_array else [(number, value)]:
                        yield place, dict(_flattened(row))
                except (ValueError, RecursionError, AttributeError) as error:
                    number += getattr(error, "lineno", 1) - 1
                    need = "JSON Lines, or a JSON array, must have an object for each row"
                    raise InputError(f"{path}, line {number}: {need} ({error})") from None


def _flattened(row: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(
    label: str, unit: str, columns: Iterable[tuple[Any, Any]], rows: Any, *notes: str
) -> Table:
    named = [(clean(_text(str(name))), _column_text(values)) for name, values in columns]
    cells = pa.table([text for _, text in named], [name for name, _ in named])
    return Table(label, unit, cells, np.asarray(rows, np.uint32), notes=notes)


def _column_text(values: Sequence[Any]) -> Any:
    """Arrow converts the common types at once. Whole floats lose their point, to match ids."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        typed = (
            values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
        )
        if pa.types.is_floating(kind := typed.type):
            typed = typed.cast(pa.float64())
            whole = pc.and_(pc.equal(typed, pc.floor(typed)), pc.less(pc.abs(typed), 2.0**53))
            digits = typed.cast(pa.int64(), safe=False).cast(pa.string())
            typed = pc.if_else(whole, digits, typed.cast(pa.string()))
        elif pa.types.is_timestamp(kind) and kind.tz:
            typed = typed.cast(pa.timestamp(kind.unit, "UTC"))
        elif pa.types.is_boolean(kind):
            typed = pc.if_else(typed, "True", "False")
        if not (pa.types.is_decimal(kind) or isinstance(kind, pa.BaseExtensionType)):
            return typed.cast(pa.string()).fill_null("")
    listed = values.to_pylist() if isinstance(values, pa.ChunkedArray) else values
    return pa.array(map(_text, listed), pa.string())


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple | dict):
        return json.dumps(value, skipkeys=True, default=lambda x: getattr(x, "tolist", x.__str__)())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.isna(value):
        return ""
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(UTC))
    if isinstance(value, float | Decimal):
        return re.sub(r"\.0+$", "", str(value))
    return str(value).encode(errors="replace").decode()
