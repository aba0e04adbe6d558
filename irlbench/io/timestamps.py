"""Timestamps as numbers that sort in time order."""

import re
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from irlbench.io.tables import GROUPED, Table
from irlbench.io.threads import cast

HINT = "state its form as data.time_format='{}', or write data.order=file"
DATE = re.compile(
    r"\d+[-/.](\d+|[A-Za-z]{3})[-/.]\d+(\b|T).*|\d{4}-\d\d|.*\b\d\d?:\d\d\b.*"
    r"|(?=.*\b(19|20)\d\d\b)(?=.*\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)).*"
)
# pandas guesses no format without a year of four digits.
CLOCKS = ("%H:%M:%S.%f", "%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
DAYS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y")
UNGUESSED = [*CLOCKS, *DAYS, *(f"{day} {clock}" for day in DAYS for clock in CLOCKS)]
OFFSET = r":\d\d(?:\.\d+)?\s*(?:Z|[+-]\d\d(?::?\d\d)?)$"
# A date beyond these years stands for never. They are this many microseconds from 1970.
FIRST_YEAR, LAST_YEAR, FARTHEST = 1678, 2261, 9.2e15


class Times(NamedTuple):
    """Each row's time, and its `kind`: a number, or in microseconds an instant, local, or time of day."""

    values: np.ndarray
    kind: str


def read_times(table: Table, name: str, stated: str | None) -> Times:
    """Read a column in one format: the stated one, or one that fits all of it and leaves no doubt."""
    cells = table.cells[name]
    if not stated:
        # Arrow takes whole numbers and ISO 8601 many times faster than pandas does.
        kinds = {
            pa.int64(): "number",
            pa.timestamp("us"): "local",
            pa.timestamp("us", "UTC"): "instant",
        }
        for typed, kind in kinds.items():
            if (found := cast(cells, typed)) is not None:
                values = found.to_numpy().view(np.int64)
                if kind == "number" or -FARTHEST < values.min() <= values.max() < FARTHEST:
                    return Times(values, kind)
    text = pc.utf8_trim(cells, " \t\u00a0\ufeff").to_pandas()
    _refuse_any(table, name, text == "", "is missing; mend it, or write data.order=file")
    if not stated:
        if (numbers := read_numbers(table, name)) is not None:
            return Times(numbers, "number")
        if pd.notna(pd.to_numeric(text[0], errors="coerce")):
            wrong = ~np.isfinite(pd.to_numeric(text, errors="coerce"))
            _refuse_any(table, name, wrong, "is no number, as the first is")
        text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        text = text.str.replace(r"( [+-]\d{4}) [A-Z]{2,5}$", r"\1", regex=True)
        # An offset follows GMT with its usual sign.
        text = text.str.replace(r"\s*(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?$", r" \1", regex=True)
        text = text.str.replace(r"\s*(?:GMT|UTC)$", " +0000", regex=True)
    zoned = text.str.contains(OFFSET).to_numpy(bool)
    parse = partial(pd.to_datetime, errors="coerce", utc=True)
    forms = [stated] if stated else _formats(text)
    forms = [x for x in forms if pd.notna(parse(text[0], format=x))] or forms[:1]
    read = {form: parse(text, format=form) for form in forms}
    form = max(read, key=lambda x: read[x].count())
    times, hint = read[form], HINT.format("%d/%m/%Y %H:%M")
    is_known = stated or pd.notna(times[0])
    problem = f"does not fit the column's form, {form}" if is_known else "is in no usual form"
    _refuse_any(table, name, times.isna(), f"{problem}; {hint}")
    far = ~times.dt.year.between(FIRST_YEAR, LAST_YEAR)
    _refuse_any(table, name, far, f"is not between the years {FIRST_YEAR} and {LAST_YEAR}")
    mixed = "and the first time do not both have an offset from UTC; mend that, or write data.order=file"
    _refuse_any(table, name, zoned != zoned[0], mixed)
    for other, rival in read.items():
        if other != form and rival.notna().all() and (rival.rank() != times.rank()).any():
            hint = HINT.format(f"{form}' or '{other}")
            _refuse_any(table, name, rival != times, f"may have its day or its month first; {hint}")
    kind = "time of day" if (times.dt.year == 1900).all() else "instant" if zoned[0] else "local"
    return Times(times.dt.as_unit("us").astype("int64").to_numpy(), kind)


def read_numbers(table: Table, name: str) -> np.ndarray | None:
    """Give a column's numbers in their order, if it holds them, as in 12, 1.5, 1,200 or trial_12."""
    if (whole := cast(table.cells[name], pa.int64())) is not None:
        return whole.to_numpy()
    if DATE.fullmatch(first := table.cell(name, 0)):
        return None
    if "." in first and not GROUPED.fullmatch(first):
        plain = cast(table.cells[name], pa.float64())
        if plain is not None and np.isfinite(plain.to_numpy()).all():
            return plain.to_numpy()
    codes, cells = table.coded(name)
    prefix = "" if first[:1] in "+-." else re.sub(r"\d.*", "", first)
    fractions = all(re.fullmatch(r".*[.,]\d+", cell) for cell in cells)
    cells = [cell.removeprefix(prefix).replace(",", ".") for cell in cells]
    if not fractions and all(x.isdecimal() or GROUPED.fullmatch(x) for x in cells):
        exact = [int(re.sub(r"\D", "", cell)) for cell in cells]
        if max(exact) < 2**63:
            return np.array(exact)[codes]
        # Beyond 64 bits, only their order matters.
        return 2**62 + np.argsort(np.argsort(np.array(exact, object)))[codes]
    numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy()
    return numbers[codes] if np.isfinite(numbers).all() else None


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
    return [*forms, *(x.replace("%B", "%b") for x in forms if "%B" in x)] or UNGUESSED


def _refuse_any(table: Table, name: str, wrong: Any, problem: str) -> None:
    if wrong.any():
        row = wrong.argmax()
        raise table.error(row, f"{name} {table.cell(name, row)!r} {problem}")
