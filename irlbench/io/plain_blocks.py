"""Lines of a long table that hold nothing unusual, which Arrow splits many times faster than `csv`."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def plain_columns(
    lines: Sequence[str], delimiter: str, names: Sequence[str], wanted: Sequence[int]
) -> list[Any] | None:
    """The wanted columns as Arrow's text, if each line is one whole row and none is to be skipped."""
    text, keys = "".join(lines).encode(), [str(index) for index in range(len(names))]
    quotes = text.count(b'"') if b'"' in text else 0
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=keys),
            csv.ParseOptions(delimiter=delimiter, quote_char=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                include_columns=keys if quotes else list(dict.fromkeys(keys[x] for x in wanted)),
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for key, cells in columns.items() if quotes else ():
        quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
        quoted = pc.and_(quoted, pc.greater(pc.binary_length(cells), 1))
        quotes -= 2 * pc.sum(quoted).as_py()
        columns[key] = pc.if_else(quoted, pc.utf8_slice_codeunits(cells, 1, -1), cells)
    # A blank row, or the header once more, shows in any one column.
    distinct = pc.utf8_trim_whitespace(pc.unique(columns[keys[wanted[0]]]))
    skipped = pc.any(pc.is_in(distinct, pa.array(["", names[wanted[0]]]))).as_py()
    if quotes or skipped or len(table) != len(lines):
        return None
    return [columns[keys[index]] for index in wanted]
