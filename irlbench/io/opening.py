"""The one way from a user's file or frame to a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from irlbench.core import InputError
from irlbench.io.delimited import Header, delimited_parts, find_header
from irlbench.io.files import require_file
from irlbench.io.frames import frame_parts, json_parts, parquet_parts, workbook_parts
from irlbench.io.layout import column_key
from irlbench.io.tables import Table
from irlbench.io.text_files import MAX_BYTES, first_lines, opened_text
from irlbench.io.threads import in_threads

PARQUET, WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    source: Any, role: str, id_names: Sequence[str], encoding: str | None
) -> tuple[Table, Iterator[Table]]:
    """Give the first part of a table, and all its parts, each of which is read when it is reached.

    `source` is a path or a data frame, whose header has one of `id_names`. `role` is arms or log.
    """
    keys = [column_key(name) for name in id_names]
    parts = filter(
        len, in_threads(partial(data_rows, id_keys=keys), _parts(source, role, id_names, encoding))
    )
    if (first := next(parts, None)) is None:
        label = source if isinstance(source, Path) else f"the frame of the {role}"
        raise InputError(f"{label} has no rows below its header")
    return first, chain([first], parts)


def _parts(source: Any, role: str, ids: Sequence[str], encoding: str | None) -> Iterator[Table]:
    def is_header(cells: list[str]) -> bool:
        return not set(map(column_key, cells)).isdisjoint(map(column_key, ids))

    def header(head: Sequence[str]) -> Header:
        if found := find_header(head, is_header):
            return found
        first = next((line.strip()[:80] for line in head if line.strip()), "nothing")
        raise InputError(
            f"{source}: found no header with a column `{ids[0]}` (the file starts with {first!r}). "
            "Name the column of ids with data.columns.arm=<name>, and with data.columns.id=<name> "
            "if the arms' file calls it something else"
        )

    if not isinstance(source, Path):
        yield from frame_parts(source, f"the {role}")
        return
    if require_file(source).stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GB")
    with source.open("rb") as file:
        start = file.read(4)
    if start == PARQUET:
        yield from parquet_parts(source)
    elif start in WORKBOOKS:
        yield from workbook_parts(source, role, is_header)
    # A note in braces above a table's header has no quoted key.
    elif found := re.match(r'(\[\s*)?\{\s*"', "".join(first_lines(source, encoding)[:3])):
        yield from json_parts(source, encoding, bool(found[1]))
    else:
        with opened_text(source, encoding) as text:
            yield from delimited_parts(str(source), text, header)


def data_rows(table: Table, id_keys: Sequence[str]) -> Table:
    """Leave out blank rows and repeats of the header. The column of ids shows where they may be."""
    header = [column_key(name) for name in table.names]
    at = next((header.index(key) for key in id_keys if key in header), None)
    if at is None:
        return table
    ids = table.cells[at].combine_chunks().dictionary_encode()
    table = replace(table, cells=table.cells.set_column(at, table.names[at], ids))
    distinct = ids.dictionary
    keys = pc.utf8_lower(pc.replace_substring_regex(distinct, "[\\s_\ufeff\u00a0]", ""))
    suspects = distinct.filter(pc.is_in(keys, value_set=pc.cast(["", *header], keys.type)))
    if len(suspects) == 0:
        return table
    kept = ~pc.is_in(table.cells[at], value_set=suspects).to_numpy()
    rows = np.flatnonzero(~kept)
    columns = (map(column_key, column.to_pylist()) for column in table.take(rows).cells.columns)
    for row, *cells in zip(rows, *columns, strict=True):
        kept[row] = cells != header and (any(cells) or len(header) == 1)
        if kept[row] and header[at] in cells and len(set(cells) & set(header) - {""}) > 1:
            raise table.error(row, "this is a second header, whose columns differ from the first's")
    return table.take(np.flatnonzero(kept))
