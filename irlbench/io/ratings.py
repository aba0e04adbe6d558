"""MovieLens ratings: `ratings.csv`, `ratings.dat` or `u.data`, alone, in a folder or in a zip."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO

import numpy as np
import pyarrow as pa

from irlbench.core import InputError
from irlbench.core.arrays import Floats, Ints
from irlbench.io.delimited import Header, delimited_parts, find_header
from irlbench.io.features import Mark, number
from irlbench.io.layout import column_key
from irlbench.io.opening import data_rows
from irlbench.io.reading import Reading
from irlbench.io.tables import Table
from irlbench.io.text_files import decoded
from irlbench.io.threads import cast, in_threads

NAMES = ("ratings.csv", "ratings.dat", "u.data", "ratings.csv.gz")
COLUMNS = ("userId", "movieId", "rating")
KEYS = set(map(column_key, COLUMNS))
# The columns of the files that have no header. Single colons part "::" into one more, empty cell.
POSITIONAL = {":": ["userId", "", "movieId", "", "rating"], "\t": list(COLUMNS)}
MAX_ROWS = 100_000_000
WHERE_TO_GET_IT = (
    "Download a data set from https://grouplens.org/datasets/movielens/ "
    "(ml-latest-small.zip is 1 MB) and pass instance.path=<the zip or its folder>"
)


def find_ratings(location: str | Path | None) -> Path:
    """The ratings file, or the zip that holds it."""
    if location is None:
        raise InputError(f"instance.path is not set. {WHERE_TO_GET_IT}")
    path = Path(str(location)).expanduser()
    if path.is_file():
        return path
    if not path.is_dir():
        raise InputError(f"instance.path={path} does not exist. {WHERE_TO_GET_IT}")
    return Path(_only_ratings(path, map(str, [*path.glob("*"), *path.glob("*/*")])))


def read_ratings(path: Path) -> tuple[Ints, Ints, Floats]:
    """User ids, movie ids and ratings."""
    parts: list[list[np.ndarray]] = []
    try:
        with _opened(path) as file, decoded(path, file) as text:
            for values in in_threads(
                _values, delimited_parts(str(path), text, partial(_header, path))
            ):
                parts.append(values)
                if sum(len(each[0]) for each in parts) > MAX_ROWS:
                    raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not any(len(each[0]) for each in parts):
        raise InputError(f"{path} has no rows below its header")
    users, movies, ratings = map(np.concatenate, zip(*parts, strict=True))
    return users, movies, ratings


def _only_ratings(place: Path, names: Iterable[str]) -> str:
    found = [name for name in names if PurePath(name).name.lower() in NAMES]
    if not found:
        raise InputError(f"{place} holds none of {', '.join(NAMES)}. {WHERE_TO_GET_IT}")
    if len(found) > 1:
        raise InputError(f"{place} holds several sets of ratings; choose one of {sorted(found)}")
    return found[0]


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield archive.open(_only_ratings(path, archive.namelist()))
    else:
        with path.open("rb") as file:
            yield file


def _header(path: Path, lines: Sequence[str]) -> Header:
    header = find_header(lines, lambda cells: set(map(column_key, cells)) >= KEYS)
    if header is not None:
        return header
    first = next((line for line in lines if line.strip()), "")
    for delimiter, names in POSITIONAL.items():
        cells = first.split(delimiter)
        if len(cells) >= len(names) and cells[0].strip().isdigit():
            return -1, delimiter, names + [""] * (len(cells) - len(names))
    raise InputError(
        f"{path} is in no MovieLens layout: expected a header with userId, movieId and rating, "
        "or rows of user, movie and rating separated by '::' or by tabs"
    )


def _values(part: Table) -> list[np.ndarray]:
    table = data_rows(part, ["rating"]).pick({x: Reading(part).take([x], x) for x in COLUMNS})
    columns = []
    for name, kind in zip(COLUMNS, (pa.int64(), pa.int64(), pa.float64()), strict=True):
        plain = cast(table.cells[name], kind)
        if plain is not None and np.isfinite(plain.to_numpy()).all():
            columns.append(plain.to_numpy())
        elif name == "rating":
            columns.append(table.parsed(name, lambda cell: number(cell, Mark("," in cell)), float))
        else:
            columns.append(table.counts(name))
    return columns
