"""JSON Lines: an object for each row. A nested one gives columns such as `user.age`."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from irlbench.core import InputError
from irlbench.io.files import file_hash
from irlbench.io.sources import Chunk, Source, in_chunks
from irlbench.io.text_files import opened_text

MAX_KEYS = 10_000


def json_source(path: Path, encoding: str | None) -> Source:
    """A key that a row lacks is a missing value."""
    names = list(_keys(path, encoding, file_hash(path)))

    def chunks(wanted: list[int]) -> Iterator[Chunk]:
        rows = _rows(path, encoding)
        return in_chunks((line, [row.get(names[x]) for x in wanted]) for line, row in rows)

    return Source(str(path), "line", "", names, chunks)


@lru_cache(maxsize=4)
def _keys(path: Path, encoding: str | None, content: str) -> tuple[str, ...]:
    keys: dict[str, object] = {}
    for line, row in _rows(path, encoding):
        keys.update(row)
        if len(keys) > MAX_KEYS:
            raise InputError(f"{path}, line {line}: the rows have over {MAX_KEYS:,} distinct keys")
    return tuple(keys)


def _rows(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    with opened_text(path, encoding) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line.removeprefix("\ufeff"))
                if not isinstance(row, dict):
                    raise ValueError(f"it is a {type(row).__name__}")
                yield number, dict(_flattened(row, ""))
            except (ValueError, RecursionError) as fault:
                raise InputError(
                    f"{path}, line {number}: JSON Lines need one whole object on each line ({fault})"
                ) from None


def _flattened(row: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
