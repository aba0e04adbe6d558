"""Text files, plain or compressed, and the delimited tables in them."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, product
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import numpy as np

from irlbench.core import InputError
from irlbench.io.files import require_file
from irlbench.io.sources import HEADER_LINES, Chunk, Source

DELIMITERS = (",", ";", "\t", "|")
# The others cannot be told from these with any certainty, so they must be stated.
ENCODINGS = ["utf_8", "cp1252", "utf_16"]
# Almost any bytes are valid Windows-1252, but its languages have no such run of accented letters.
ANOTHER_SCRIPT = re.compile(rb"([\x80-\xff])(?!\1\1\1)[\x80-\xff]{3}")
CHUNK_CELLS = 500_000
BLOCK_BYTES = 1 << 20
MAX_BYTES = 8 << 30
# What reading a damaged file can raise.
DAMAGE = (EOFError, UnicodeError, gzip.BadGzipFile, zlib.error, csv.Error)
NAME_THE_ENCODING = (
    "if it is text, name its encoding, as in data.encoding=cp1251, or save it as CSV in UTF-8"
)

# The index of its line, the delimiter, and the columns' names.
Header = tuple[int, str, list[str]]


def decompressed(file: io.BufferedReader) -> Any:
    """The file, through gzip if it starts like one."""
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def decoded(path: Path, file: IO[bytes], encoding: str | None = None) -> Iterator[str]:
    """Its lines, with their ends. Unless stated, the encoding is that of the first block that tells."""
    if encoding is None:
        blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES), b"")
        telling = (
            x for x in islice(blocks, MAX_BYTES // BLOCK_BYTES) if not x.isascii() or b"\0" in x
        )
        sample = next(telling, b"plain")
        file.seek(0)
        # A line of UTF-16 ends between the two bytes of its last character.
        sample = sample[: len(sample) // 2 * 2] if b"\0" in sample else sample
        matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=0.9)
        # The library's own favourite can be Windows-1252 for a few letters of valid UTF-8.
        fitting = [name for each in matches for name in each.could_be_from_charset]
        encoding = min(fitting, key=ENCODINGS.index, default=None)
        if encoding is None or (encoding == "cp1252" and ANOTHER_SCRIPT.search(sample)):
            raise InputError(f"{path} is not a text file in a usual encoding; {NAME_THE_ENCODING}")
    return io.TextIOWrapper(file, encoding, newline="")


@contextmanager
def opened_text(path: Path, encoding: str | None = None) -> Iterator[Iterator[str]]:
    """The lines of a text file, which may be compressed."""
    with require_file(path).open("rb") as raw:
        try:
            lines = decoded(path, decompressed(raw), encoding)
            yield chain((x.removeprefix("\ufeff") for x in islice(lines, 1)), lines)
        except DAMAGE as error:
            advice = f"; {NAME_THE_ENCODING}" if isinstance(error, UnicodeError) else ""
            raise InputError(f"{path} cannot be read: {error}{advice}") from error


def find_header(lines: Sequence[str], is_header: Callable[[list[str]], bool]) -> Header | None:
    """The first line whose cells pass the test, under one of the delimiters."""
    for (index, line), delimiter in product(enumerate(lines), DELIMITERS):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        if is_header(cells):
            return index, delimiter, [cell.strip() for cell in cells]
    return None


def text_source(path: Path, text: Iterator[str], find: Callable[[Sequence[str]], Header]) -> Source:
    """`find` gives the header from the first lines. Its index is −1 if the names are not in the file."""
    head = [line.removeprefix("\ufeff") for line in islice(text, HEADER_LINES)]
    start, delimiter, names = find(head)
    rest, width = chain(head[start + 1 :], text), len(names)

    def chunks(wanted: list[int]) -> Iterator[Chunk]:
        line, most = start + 2, max(CHUNK_CELLS // width, 1)
        for block in iter(lambda: list(islice(rest, most)), []):
            columns, used = None, len(block)
            if len(block) == most:
                from irlbench.io.plain_blocks import plain_columns

                columns = plain_columns(block, delimiter, names, wanted)
            if columns is None:
                rows = _Rows(path, delimiter, names, line)
                cells, numbers, used = rows.read(chain(block, rest), len(block))
                columns = [cells[index::width] for index in wanted]
            else:
                numbers = np.arange(line, line + used, dtype=np.uint32)
            if len(numbers):
                yield columns, numbers
            line += used

    return Source(str(path), "line", delimiter, names, chunks)


class _Rows(NamedTuple):
    """The rows of a table from its line `first` on."""

    path: Path
    delimiter: str
    names: list[str]
    first: int

    def read(self, text: Iterator[str], least: int) -> tuple[list[str], np.ndarray, int]:
        """The cells of whole rows, each row's line, and how many lines that took."""
        padded, width = re.compile(f'" +(?=[{re.escape(self.delimiter)}\\r\\n]|$)'), len(self.names)
        lines = (padded.sub(_unpadded, x) if '" ' in x else x for x in text)
        if width == 1:
            # That is how a lone missing value is written, where a blank line is mere spacing.
            lines = ("\ufeff" if x.rstrip() == '""' else x for x in lines)
        # Unless strict, one stray quote would swallow all the rows after it.
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        # Cells go to one flat list: a list kept for each row would busy the garbage collector.
        kept, numbers, line = list[str](), list[int](), self.first
        try:
            for cells in reader:
                if len(cells) != width:
                    cells = _fitted(cells, width, f"{self.path}, line {line}")
                if cells != self.names and "".join(cells).strip():
                    kept += cells
                    numbers.append(line)
                if reader.line_num >= least:
                    break
                line = self.first + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line}: a quote is not closed where its cell ends ({error})"
            ) from error
        return kept, np.array(numbers, np.uint32), reader.line_num


def _fitted(cells: list[str], width: int, place: str) -> list[str]:
    if "".join(cells[width:]).strip():
        raise InputError(f"{place}: {len(cells)} cells, but the header has {width}")
    return (cells + [""] * width)[:width]


def _unpadded(match: re.Match[str]) -> str:
    """Spaces after a closing quote, which an odd number of quotes precedes."""
    return '"' if match.string.count('"', 0, match.start()) % 2 else match[0]
