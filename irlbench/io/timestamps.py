"""Timestamps as numbers that sort in time order."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from irlbench.io.tables import Table
from irlbench.io.threads import cast

HINT = "state its form as data.time_format='{}', or write data.order=file"
TIMES_OF_DAY = ("%H:%M:%S.%f", "%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
OFFSET = r":\d\d(?:\.\d+)?\s*(?:Z|[+-]\d\d(?::?\d\d)?)$"
# Nanoseconds since 1970 fit into 64 bits between these years.
FIRST_YEAR, LAST_YEAR = 1678, 2261


class Times(NamedTuple):
    """Each row's time, and its `kind`: number, instant, local, or time of day."""

    values: np.ndarray
    kind: str


def read_times(table: Table, name: str, stated: str | None) -> Times:
    """Read a column in one format: the stated one, or one that fits all of it and leaves no doubt."""
    cells = table.cells[name]
    if not stated:
        # Arrow takes whole numbers and ISO 8601 many times faster than pandas does.
        kinds = {
            pa.int64(): "number",
            pa.timestamp("ns"): "local",
            pa.timestamp("ns", "UTC"): "instant",
        }
        for typed, kind in kinds.items():
            if (values := cast(cells, typed)) is not None:
                return Times(values.to_numpy().view(np.int64), kind)
    text = pc.utf8_trim(cells, " \t\u00a0\ufeff").to_pandas()
    if not stated:
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if pd.notna(numbers[0]):
            _refuse_any(table, name, ~np.isfinite(numbers), "is no number, as the first is")
            return Times(numbers.to_numpy(), "number")
        # An offset follows GMT with its usual sign.
        text = text.str.replace(r"\s*(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?$", r" \1", regex=True)
        text = text.str.replace(r"\s*(?:GMT|UTC)$", " +0000", regex=True)
    zoned = text.str.contains(OFFSET).to_numpy(bool)
    read = {
        form: pd.to_datetime(text, format=form, errors="coerce", utc=True)
        for form in ([stated] if stated else _formats(text))
    }
    form = max(read, key=lambda x: (pd.notna(read[x][0]), read[x].count()))
    times, hint = read[form], HINT.format("%d/%m/%Y %H:%M")
    _refuse_any(table, name, times.isna(), f"does not fit the column's form, {form}; {hint}")
    far = ~times.dt.year.between(FIRST_YEAR, LAST_YEAR)
    _refuse_any(table, name, far, f"is not between the years {FIRST_YEAR} and {LAST_YEAR}")
    mixed = "and the first time do not both have an offset from UTC; mend that, or write data.order=file"
    _refuse_any(table, name, zoned != zoned[0], mixed)
    for other, rival in read.items():
        if other != form and rival.notna().all() and (rival.rank() != times.rank()).any():
            hint = HINT.format(f"{form}' or '{other}")
            _refuse_any(table, name, rival != times, f"may have its day or its month first; {hint}")
    kind = "time of day" if (times.dt.year == 1900).all() else "instant" if zoned[0] else "local"
    return Times(times.dt.as_unit("ns").astype("int64").to_numpy(), kind)


def _formats(text: Any) -> list[str]:
    """pandas guesses from one value, and fails on some, so it is shown several."""
    if pd.notna(pd.to_datetime(text[0], format="ISO8601", errors="coerce", utc=True)):
        return ["ISO8601"]
    shown = text.iloc[np.linspace(0, len(text) - 1, 20).astype(int)].unique()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a guess against `dayfirst`, or of a zone's name
        guesses = (
            guess_datetime_format(cell.replace(" 12:", " 11:").replace("PM", "AM"), dayfirst=first)
            for cell in shown
            for first in (True, False)
        )
        forms = [x for x in dict.fromkeys(guesses) if x and not x.startswith(("%Y/%d", "%Y.%d"))]
    return [*forms, *(x.replace("%B", "%b") for x in forms if "%B" in x)] or list(TIMES_OF_DAY)


def _refuse_any(table: Table, name: str, wrong: Any, problem: str) -> None:
    if wrong.any():
        row = wrong.argmax()
        raise table.error(row, f"{name} {table.cell(name, row)!r} {problem}")
