"""Rows of text, a chunk at a time, from delimited files, Parquet and data frames."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import numpy as np

from irlbench.core import InputError
from irlbench.io.files import require_file

DELIMITERS = (",", ";", "\t", "|")
HEADER_LINES = 50
CHUNK_ROWS, CHUNK_CELLS = 50_000, 500_000
BLOCK_BYTES = 1 << 20
MAX_BYTES = 8 << 30
# What reading a damaged file can raise.
DAMAGE = (EOFError, UnicodeError, gzip.BadGzipFile, zlib.error, csv.Error)

# The cells of the wanted columns, and each row's line.
Chunk = tuple[list[Any], np.ndarray]
# The index of its line, the delimiter, and the columns' names.
Header = tuple[int, str, list[str]]


class Source(NamedTuple):
    """`unit` is "line" or "row". `chunks` takes the positions of the wanted columns."""

    label: str
    unit: str
    delimiter: str
    names: list[str]
    chunks: Callable[[list[int]], Iterator[Chunk]]


def column_key(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]", "", name).lower()


def decompressed(file: io.BufferedReader) -> Any:
    """The file, through gzip if it starts like one."""
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _encoding(path: Path, file: IO[bytes]) -> str:
    """Judged on the first block that is not plain ASCII. The file is rewound."""
    blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES), b"")
    telling = (x for x in islice(blocks, MAX_BYTES // BLOCK_BYTES) if not x.isascii() or b"\0" in x)
    sample = next(telling, b"plain")
    file.seek(0)
    match = charset_normalizer.from_bytes(
        sample[: len(sample) // 2 * 2] if b"\0" in sample else sample,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=0.9,
    )
    found = {encoding for each in match for encoding in each.could_be_from_charset}
    if not found or sample.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is not a text file; save it as CSV in UTF-8")
    return next(name for name in ("utf_8", "cp1252", "utf_16") if name in found)


def find_header(lines: Sequence[str], is_header: Callable[[set[str]], bool]) -> Header | None:
    """The index, delimiter and cells of the first line whose column keys pass the test."""
    for index, line in enumerate(lines[:HEADER_LINES]):
        line = line[:100_000]
        splits = {
            x: next(csv.reader([line], delimiter=x, skipinitialspace=True), []) for x in DELIMITERS
        }
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if is_header(set(map(column_key, cells))):
                return index, delimiter, [cell.strip() for cell in cells]
    return None


@contextmanager
def opened(source: Any, role: str, id_names: Sequence[str]) -> Iterator[Source]:
    """A path or a data frame, whose header names one of `id_names`. `role` names a frame."""
    if not isinstance(source, Path):
        yield _frame_source(source, role)
        return
    if require_file(source).stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GB")
    with source.open("rb") as raw:
        try:
            if raw.peek(4).startswith(b"PAR1"):
                yield _parquet_source(source, raw)
            else:
                yield text_source(source, decompressed(raw), partial(_header, source, id_names))
        except DAMAGE as error:
            raise InputError(f"{source} cannot be read: {error}") from error


@contextmanager
def opened_text(path: Path) -> Iterator[Iterator[str]]:
    """The lines of a text file, which may be compressed."""
    with require_file(path).open("rb") as raw:
        try:
            file = decompressed(raw)
            yield (x.removeprefix("\ufeff") for x in io.TextIOWrapper(file, _encoding(path, file)))
        except DAMAGE as error:
            raise InputError(f"{path} cannot be read: {error}") from error


def _header(path: Path, id_names: Sequence[str], head: Sequence[str]) -> Header:
    header = find_header(head, lambda keys: not keys.isdisjoint(map(column_key, id_names)))
    if header is None:
        first = next((line.strip()[:80] for line in head if line.strip()), "nothing")
        raise InputError(
            f"{path}: found no header with a column `{id_names[0]}` (the file starts with {first!r}). "
            "Name the column of ids with data.columns.arm=<name>, and with data.columns.id=<name> "
            "if the arms' file calls it something else"
        )
    return header


def text_source(path: Path, file: IO[bytes], find: Callable[[Sequence[str]], Header]) -> Source:
    """`find` gives the header from the first lines. Its index is −1 if the names are not in the file."""
    text = io.TextIOWrapper(file, _encoding(path, file), newline="")
    head = [line.removeprefix("\ufeff") for line in islice(text, HEADER_LINES)]
    start, delimiter, names = find(head)
    padded = re.compile(f'" +(?=[{re.escape(delimiter)}\\r\\n]|$)')
    lines = (padded.sub(_unpadded, x) if '" ' in x else x for x in chain(head[start + 1 :], text))
    # Unless strict, one stray quote would swallow all the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)

    def chunks(wanted: list[int]) -> Iterator[Chunk]:
        # Cells go to one flat list: a list kept for each row would busy the garbage collector.
        kept, numbers, width, line = list[str](), list[int](), len(names), start + 2
        try:
            for cells in reader:
                if len(cells) != width:
                    cells = _fitted(cells, width, f"{path}, line {line}")
                if cells != names and "".join(cells).strip():
                    kept += cells
                    numbers.append(line)
                if len(kept) >= CHUNK_CELLS:
                    yield [kept[index::width] for index in wanted], np.array(numbers, np.uint32)
                    kept, numbers = [], []
                line = start + 2 + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: a quote is not closed where its cell ends ({error})"
            ) from error
        if numbers:
            yield [kept[index::width] for index in wanted], np.array(numbers, np.uint32)

    return Source(str(path), "line", delimiter, names, chunks)


def _fitted(cells: list[str], width: int, place: str) -> list[str]:
    if "".join(cells[width:]).strip():
        raise InputError(f"{place}: {len(cells)} cells, but the header has {width}")
    return (cells + [""] * width)[:width]


def _unpadded(match: re.Match[str]) -> str:
    """Spaces after a closing quote, which an odd number of quotes precedes."""
    return '"' if match.string.count('"', 0, match.start()) % 2 else match[0]


def _parquet_source(path: Path, file: IO[bytes]) -> Source:
    import pyarrow
    import pyarrow.parquet

    def frames(names: list[str]) -> Iterator[Any]:
        with _reading(path, pyarrow.ArrowException):
            for batch in parquet.iter_batches(CHUNK_ROWS, columns=names):
                yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)[names]

    with _reading(path, pyarrow.ArrowException):
        parquet = pyarrow.parquet.ParquetFile(file)
    names = [
        "" if name.startswith("__index_level") else name for name in parquet.schema_arrow.names
    ]
    return Source(
        str(path), "row", "", names, lambda wanted: _numbered(frames([names[x] for x in wanted]))
    )


@contextmanager
def _reading(path: Path, fault: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (fault, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _frame_source(frame: Any, role: str) -> Source:
    frame = frame.reset_index(drop=frame.index.name is None or frame.index.name in frame.columns)

    def frames(wanted: list[int]) -> Iterator[Any]:
        return (frame.iloc[x : x + CHUNK_ROWS, wanted] for x in range(0, len(frame), CHUNK_ROWS))

    names = list(map(str, frame.columns))
    return Source(
        f"the frame of {role}", "row", "", names, lambda wanted: _numbered(frames(wanted))
    )


def _numbered(frames: Iterator[Any]) -> Iterator[Chunk]:
    """Rows count from 1. One that is empty in every wanted column is passed over."""
    seen = 0
    for frame in frames:
        filled = frame.notna().any(axis=1).to_numpy()
        rows = (seen + 1 + np.flatnonzero(filled)).astype(np.uint32)
        yield [column[filled] for _, column in frame.items()], rows
        seen += len(frame)
