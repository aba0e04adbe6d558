"""Text files, plain or compressed."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import chardet

from irlbench.core import InputError
from irlbench.io.files import require_file

COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
# Others cannot be told from these with any certainty, so they must be stated.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# Almost any bytes are valid Windows-1252, but its languages have no such run of accented letters.
ANOTHER_SCRIPT = re.compile(rb"([\x80-\xff])(?!\1\1\1)[\x80-\xff]{3}")
BLOCK_BYTES = 1 << 16
MAX_BYTES = 8 << 30
DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)
NAME_THE_ENCODING = (
    "if it is text, name its encoding, as in data.encoding=cp1251, or save it as CSV in UTF-8"
)


@contextmanager
def opened_text(path: Path, encoding: str | None = None) -> Iterator[io.TextIOWrapper]:
    """Open a text file, which may be compressed."""
    with require_file(path).open("rb") as file, decoded(path, file, encoding) as text:
        yield text


def first_lines(path: Path, encoding: str | None) -> list[str]:
    """Give the first lines that are not blank, faithful enough to tell the file's format."""
    with opened_text(path, "ascii") as text:
        start = bytes(text.buffer.read(1 << 20))
    lines = start.decode(encoding or _encoding(path, io.BytesIO(start)), "replace").splitlines()
    return [*filter(None, (line.lstrip("\ufeff").strip() for line in lines[:200]))]


@contextmanager
def decoded(path: Path, file: Any, encoding: str | None = None) -> Iterator[io.TextIOWrapper]:
    """Turn an open file's bytes into text, and any damage into a refusal that names `path`."""
    for start, module in COMPRESSIONS.items():
        file = module.open(file) if file.peek(8).startswith(start) else file
    try:
        yield io.TextIOWrapper(file, encoding or _encoding(path, file))
    except (UnicodeError, *DAMAGE) as error:
        advice = f"; {NAME_THE_ENCODING}" if isinstance(error, UnicodeError) else ""
        raise InputError(f"{path} cannot be read: {error}{advice}") from error


def _encoding(path: Path, file: IO[bytes]) -> str:
    """Only a block that is not plain ASCII can tell."""
    blocks = islice(iter(lambda: file.read(BLOCK_BYTES), b""), MAX_BYTES // BLOCK_BYTES)
    sample = next((x for x in blocks if not x.isascii() or b"\0" in x), None)
    sample = sample + file.read(BLOCK_BYTES) if sample else b""
    file.seek(0)
    found = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    if found is None or (found == "Windows-1252" and ANOTHER_SCRIPT.search(sample)):
        raise InputError(f"{path} is not a text file in a usual encoding; {NAME_THE_ENCODING}")
    return found
