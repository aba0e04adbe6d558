"""Data frames, and Parquet files, which are read as such."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import InputError
from irlbench.io.sources import CHUNK_ROWS, Chunk, Source, value_text


def frame_source(frame: Any, role: str) -> Source:
    """Each named level of the index is a column too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame

    def chunks(wanted: list[int]) -> Iterator[Chunk]:
        parts = (frame.iloc[x : x + CHUNK_ROWS] for x in range(0, len(frame), CHUNK_ROWS))
        return _numbered(parts, wanted)

    return Source(f"the frame of {role}", "row", "", list(map(str, frame.columns)), chunks)


@contextmanager
def parquet_source(path: Path) -> Iterator[Source]:
    """Only the wanted columns are read."""
    import pyarrow
    import pyarrow.parquet

    def chunks(wanted: list[int]) -> Iterator[Chunk]:
        own = [stored[index] for index in wanted]
        parts = (
            batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)[own]
            for batch in parquet.iter_batches(CHUNK_ROWS, columns=list(dict.fromkeys(own)))
        )
        return _numbered(parts, list(range(len(own))))

    try:
        with pyarrow.parquet.ParquetFile(path) as parquet:
            stored = parquet.schema_arrow.names
            names = ["" if name.startswith("__index_level") else name for name in stored]
            yield Source(str(path), "row", "", names, chunks)
    except PermissionError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _numbered(frames: Iterator[Any], wanted: list[int]) -> Iterator[Chunk]:
    """Rows count from 1. One that is empty in several columns, and in all, is mere spacing."""
    seen = 0
    for frame in frames:
        filled = frame.notna().any(axis=1).to_numpy() | (frame.shape[1] == 1)
        rows = (seen + 1 + np.flatnonzero(filled)).astype(np.uint32)
        yield [_flat(frame.iloc[filled, index]) for index in wanted], rows
        seen += len(frame)


def _flat(column: Any) -> Any:
    """Lists and the like become text."""
    from pandas.api.types import infer_dtype

    if column.dtype.kind != "O" or infer_dtype(column) not in (
        "mixed",
        "mixed-integer",
        "unknown-array",
    ):
        return column
    return column.astype(object).map(value_text, na_action="ignore")
