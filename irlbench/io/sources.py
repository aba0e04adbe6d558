"""A table of any format as rows of cells, a chunk at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

CHUNK_ROWS = 50_000
# A header is sought in this many first lines.
HEADER_LINES = 50

# The cells of the wanted columns, and each row's line. Text is a list or Arrow's, and a frame's a Series.
Chunk = tuple[list[Any], np.ndarray]


class Source(NamedTuple):
    """`unit` is "line" or "row". `chunks` takes the positions of the wanted columns.

    Without a `delimiter`, the format has numbers of its own, which need no decimal mark.
    """

    label: str
    unit: str
    delimiter: str
    names: list[str]
    chunks: Callable[[list[int]], Iterator[Chunk]]


def column_key(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]", "", name).lower()


def names_any(cells: Iterable[str], names: Sequence[str]) -> bool:
    """Whether one of the cells is one of these names."""
    return not set(map(column_key, cells)).isdisjoint(map(column_key, names))


def value_text(value: object) -> str:
    """A column with gaps holds whole numbers as floats, which must match ids all the same."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, np.ndarray | list | tuple | dict):
        return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return str(value)


def is_arrow(cells: object) -> bool:
    """Whether these cells are text that Arrow holds."""
    return hasattr(cells, "dictionary_encode")


def factorised(cells: Any) -> tuple[np.ndarray, Any]:
    """Each cell's index into the distinct values, which are in order of appearance. A missing one's is −1."""
    import pandas as pd

    if is_arrow(cells):
        coded = cells.combine_chunks().dictionary_encode()
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()
    return pd.factorize(np.asarray(cells, dtype=object))


def in_chunks(rows: Iterable[tuple[int, Sequence[object]]]) -> Iterator[Chunk]:
    """From each row's number and its wanted values."""
    rows = iter(rows)
    for chunk in iter(lambda: list(islice(rows, CHUNK_ROWS)), []):
        numbers, values = zip(*chunk, strict=True)
        columns = [list(map(value_text, column)) for column in zip(*values, strict=True)]
        yield columns, np.array(numbers, np.uint32)
