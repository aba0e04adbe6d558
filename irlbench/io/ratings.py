"""MovieLens ratings: `ratings.csv`, `ratings.dat` or `u.data`, alone, in a folder or in a zip."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Floats, Ints
from irlbench.io.layout import position
from irlbench.io.sources import names_any
from irlbench.io.tables import BadCell, number, read_table
from irlbench.io.text_files import DAMAGE, Header, decoded, decompressed, find_header, text_source

NAMES = ("ratings.csv", "ratings.dat", "u.data", "ratings.csv.gz")
COLUMNS = ("userId", "movieId", "rating")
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
    try:
        with _opened(path) as file:
            source = text_source(path, decoded(path, file), partial(_header, path))
            wanted: dict[str, Any] = {name: position(source, [name]) for name in COLUMNS}
            table = read_table(source, wanted, MAX_ROWS)
    except (zipfile.BadZipFile, *DAMAGE) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    users, movies = (table.parsed(name, _whole, np.int64) for name in COLUMNS[:2])
    return users, movies, table.parsed("rating", lambda cell: number(cell, "," in cell), np.float64)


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
            yield decompressed(file)


def _header(path: Path, lines: Sequence[str]) -> Header:
    header = find_header(lines, lambda cells: all(names_any(cells, [x]) for x in COLUMNS))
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


def _whole(cell: str) -> int:
    value = number(cell, decimal_comma=False)
    if not value.is_integer() or abs(value) > 2**53:
        raise BadCell(f"must be a whole number; got {cell!r}")
    return int(value)
