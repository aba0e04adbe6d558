"""MovieLens ratings: `ratings.csv`, `ratings.dat` or `u.data`, alone, in a folder or in a zip."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Floats, Ints
from irlbench.io.sources import (
    DAMAGE,
    HEADER_LINES,
    column_key,
    decompressed,
    find_header,
    text_encoding,
)

NAMES = ("ratings.csv", "ratings.dat", "u.data", "ratings.csv.gz")
COLUMNS = ("userid", "movieid", "rating")
CHUNK_ROWS = 1_000_000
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
    import pandas as pd

    chunks = []
    try:
        with _opened(path) as file:
            encoding = text_encoding(path, file)
            head = file.read(65_536)
            lines = io.StringIO(head.decode(encoding, errors="replace"), newline="").readlines()
            options = _layout(path, [line.removeprefix("\ufeff") for line in lines[:HEADER_LINES]])
            file.seek(0)
            for frame in pd.read_csv(
                file,
                header=None,
                index_col=False,
                encoding=encoding,
                encoding_errors="replace",
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=CHUNK_ROWS,
                **options,
            ):
                frame = frame[options["usecols"]].dropna(how="all")
                chunks.append(_numbers(path, frame, options["skiprows"]))
    except (zipfile.BadZipFile, *DAMAGE, pd.errors.ParserError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not sum(len(chunk[0]) for chunk in chunks):
        raise InputError(f"{path} holds no ratings")
    users, movies, ratings = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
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
            yield decompressed(file)


def _layout(path: Path, lines: list[str]) -> dict[str, Any]:
    header = find_header(lines, lambda keys: keys >= set(COLUMNS))
    if header is not None:
        index, delimiter, names = header
        keys = [column_key(name) for name in names]
        columns = [keys.index(key) for key in COLUMNS]
        return {
            "sep": delimiter,
            "skiprows": index + 1,
            "usecols": columns,
            "names": range(len(keys)),
        }
    first = next((line for line in lines if line.strip()), "")
    # Splitting "::" on single colons keeps pandas on its fast parser.
    for delimiter, columns in ((":", [0, 2, 4]), ("\t", [0, 1, 2])):
        cells = first.split(delimiter)
        if len(cells) > columns[-1] and cells[0].strip().isdigit():
            return {"sep": delimiter, "skiprows": 0, "usecols": columns, "names": range(len(cells))}
    raise InputError(
        f"{path} is in no MovieLens layout: expected a header with userId, movieId and rating, "
        "or rows of user, movie and rating separated by '::' or by tabs"
    )


def _numbers(path: Path, frame: Any, skipped: int) -> list[np.ndarray]:
    import pandas as pd

    columns = []
    for name, (_, cells) in zip(("user id", "movie id", "rating"), frame.items(), strict=True):
        is_id = name != "rating"
        has_text = not pd.api.types.is_numeric_dtype(cells)
        decimals = cells.str.replace(",", ".") if has_text and not is_id else cells
        values = pd.to_numeric(decimals, errors="coerce").to_numpy(dtype=np.float64)
        bad = ~np.isfinite(values) | (is_id & (values != np.floor(values)))
        if bad.any():
            line, kind = skipped + 1 + cells.index[bad.argmax()], "whole" if is_id else "finite"
            found = cells.iloc[bad.argmax()]
            raise InputError(
                f"{path}, line {line}: the {name} must be a {kind} number; got {found}"
            )
        columns.append(values.astype(np.int64) if is_id else values)
    return columns
