"""Open a user's table, in whatever format it has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from irlbench.core import InputError
from irlbench.io.files import require_file
from irlbench.io.frames import frame_source, parquet_source
from irlbench.io.json_lines import json_source
from irlbench.io.sources import HEADER_LINES, Source, names_any
from irlbench.io.text_files import MAX_BYTES, Header, find_header, opened_text, text_source
from irlbench.io.workbooks import workbook_source

PARQUET, ZIP, OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def opened(
    source: Any, role: str, id_names: Sequence[str], encoding: str | None
) -> Iterator[Source]:
    """A path or a data frame, whose header names one of `id_names`. `role` is "arms" or "the log"."""
    if not isinstance(source, Path):
        yield frame_source(source, role)
        return
    if require_file(source).stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GB")
    with source.open("rb") as raw:
        start = raw.read(4)
    if start == OLD_EXCEL:
        raise InputError(f"{source} is an old or encrypted workbook; save it as xlsx or CSV")
    if start in (PARQUET, ZIP):
        with (
            parquet_source(source)
            if start == PARQUET
            else workbook_source(source, role, id_names) as file
        ):
            yield file
        return
    with opened_text(source, encoding) as lines:
        head = list(islice(lines, HEADER_LINES))
        filled = [line.strip() for line in head if line.strip()]
        # A table may have a note in braces above its header.
        if filled and all(line.startswith("{") for line in filled[:2]):
            yield json_source(source, encoding)
        else:
            yield text_source(source, chain(head, lines), partial(_header, source, id_names))


def _header(path: Path, id_names: Sequence[str], head: Sequence[str]) -> Header:
    header = find_header(head, lambda cells: names_any(cells, id_names))
    if header is None:
        first = next((line.strip()[:80] for line in head if line.strip()), "nothing")
        raise InputError(
            f"{path}: found no header with a column `{id_names[0]}` (the file starts with {first!r}). "
            "Name the column of ids with data.columns.arm=<name>, and with data.columns.id=<name> "
            "if the arms' file calls it something else"
        )
    return header
