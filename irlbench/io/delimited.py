"""CSV and its kin, which Arrow reads a block of lines at a time."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from irlbench.core import InputError
from irlbench.io.tables import Table, clean
from irlbench.io.text_files import MAX_BYTES
from irlbench.io.threads import in_threads

DELIMITERS = (",", ";", "\t", "|")
HEADER_LINES = 50
BLOCK_SIZE = 1 << 22
MOST_LINES_IN_A_CELL = 1000

# The index of its line, or −1 if the names are not in the file; the delimiter; and the names.
Header = tuple[int, str, list[str]]


def find_header(lines: Sequence[str], is_header: Callable[[list[str]], bool]) -> Header | None:
    """Find the first line whose cells pass the test, under one of the delimiters."""
    for (index, line), delimiter in product(enumerate(lines), DELIMITERS):
        if line.count(delimiter) < 20_000 and line.count('"') % 2 == 0:
            data = _unpadded(line.strip("\n").encode(), delimiter) + b"\n"
            cells, wider = _read(data, delimiter, 1)
            cells = _read(data, delimiter, wider[0].actual_columns)[0] if wider else cells
            if is_header(names := [clean(column[0].as_py() or "") for column in cells.columns]):
                return index, delimiter, names
    return None


def delimited_parts(
    label: str, text: TextIO, find: Callable[[Sequence[str]], Header]
) -> Iterator[Table]:
    """Read the table below the header that `find` sees in the first lines."""
    head = [line.removeprefix("\ufeff") for line in islice(text, HEADER_LINES)]
    start, delimiter, names = find(head)
    notes = {
        f"is read as {text.encoding}": not text.encoding.lower().startswith("utf"),
        f"has its header on line {start + 1}": start > 0,
    }
    said = tuple(note for note in notes if notes[note])

    def part(block: tuple[bytes, range]) -> Table:
        cells, lines = _rows(label, _unpadded(block[0], delimiter), delimiter, len(names), block[1])
        table = Table(label, "line", cells.rename_columns(names), lines, delimiter, said)
        # With one column, a blank line is spacing, and only "" is a missing value.
        return table.take(np.flatnonzero(cells[0].is_valid())) if cells[0].null_count else table

    return in_threads(part, _blocks(label, text, "".join(head[start + 1 :]), start + 2))


def _blocks(label: str, text: TextIO, start: str, first: int) -> Iterator[tuple[bytes, range]]:
    """Give each block in UTF-8, with its lines. It ends with a line, and outside any quotes."""
    for _ in range(MAX_BYTES // BLOCK_SIZE + 1):
        # Small pieces are decoded and encoded again while they are in the processor's cache.
        pieces = islice(iter(lambda: text.read(BLOCK_SIZE // 64 + 1), ""), 64)
        block = b"".join(
            [start.encode(), *map(str.encode, pieces), text.readline(BLOCK_SIZE).encode()]
        )
        if not block:
            return
        if b'"' in block and block.count(b'"') % 2:
            for line in islice(text, MOST_LINES_IN_A_CELL):
                block += line.encode()
                if line.count('"') % 2:
                    break
        block, start = block if block.endswith(b"\n") else block + b"\n", ""
        count = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        yield block, range(first, first := first + int(count))
    raise InputError(f"{label} is larger than the limit of {MAX_BYTES >> 30} GB")


def _unpadded(data: bytes, delimiter: str) -> bytes:
    """Arrow takes a quote for one only at the very start of a cell."""
    if b'"' not in data or (b' "' not in data and b'" ' not in data):
        return data
    return re.sub(f'(?<![^{delimiter}\n]) *("(?:[^"]|"")*+") *'.encode(), rb"\1", data)


def _read(data: bytes, delimiter: str, width: int) -> tuple[Any, list[Any]]:
    """Give the rows that have `width` cells, and the others."""
    uneven: list[Any] = []

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    keys = [str(index) for index in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=[" " * count for count in range(10)],
            strings_can_be_null=width == 1,
            quoted_strings_can_be_null=False,
        ),
    )
    return cells, uneven


def _rows(
    label: str, block: bytes, delimiter: str, width: int, own: range
) -> tuple[Any, np.ndarray]:
    """Give the cells, and the line on which each row starts."""
    cells, uneven = _read(block, delimiter, width)
    if uneven:
        # Rows that lack their last cells, or have more, are read again with as many as the widest.
        widest = max(width, *(row.actual_columns for row in uneven))
        filled = (f"{x.text}{delimiter * (widest - x.actual_columns)}\n" for x in uneven)
        again, _ = _read("".join(filled).encode(), delimiter, widest)
        places = np.array([row.number - 1 for row in uneven])
        others = np.delete(np.arange(len(cells) + len(uneven)), places)
        cells = pa.concat_tables([cells, again], promote_options="default")
        cells = cells.take(np.argsort(np.append(others, places[: len(again)]), kind="stable"))
    lines = np.arange(own.start, own.stop, dtype=np.uint32)
    last = block[block.rfind(b"\n", 0, -1) + 1 :]
    if b'"' in block and (len(cells) != len(own) or last.count(b'"') % 2):
        lines = _lines_of_quoted(label, block.decode(), delimiter, own.start)
    for column in cells.columns[width:]:
        if (row := pc.index(pc.match_substring_regex(column, r"\S"), True).as_py()) >= 0:
            count = sum(x[row].is_valid for x in cells.columns)
            raise InputError(
                f"{label}, line {lines[row]}: {count} cells, but the header has {width}"
            )
    return cells.select(range(width)), lines


def _lines_of_quoted(label: str, block: str, delimiter: str, first: int) -> np.ndarray:
    """Arrow does not count the lines within a cell, and lets a stray quote swallow rows."""
    rows, starts = csv.reader(io.StringIO(block), delimiter=delimiter, strict=True), [first]
    try:
        starts.extend(first + rows.line_num for _ in rows)
    except csv.Error:
        problem = "a quote is not closed where its cell ends"
        raise InputError(f"{label}, line {starts[-1]}: {problem}") from None
    return np.array(starts[:-1], np.uint32)
