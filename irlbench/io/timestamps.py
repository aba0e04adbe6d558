"""Timestamps as numbers that sort in time order."""

import warnings
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from irlbench.io.sources import is_arrow
from irlbench.io.tables import BadCell, Table

NUMBERS, ISO = "numbers", "ISO8601"
HINT = "state the form as data.time_format='{}'"
# Nanoseconds since 1970 fit into 64 bits between these years.
FIRST_YEAR, LAST_YEAR = 1678, 2261
HOUR = 3600 * 10**9
# A file with more steps back than this was never in order, so its order tells nothing.
MOST_STEPS_BACK = 0.25
MOST_HOURS_TRIED = 200


class Clock:
    """Reads numbers, or dates in a stated format or in the only one that fits the first chunk.

    Dates with no offset from UTC may be in local time.
    """

    def __init__(self, time_format: str | None):
        self._format, self._is_stated, self._origin = time_format, bool(time_format), 0
        self.is_local = False

    def __call__(self, cells: Any) -> np.ndarray:
        import pandas as pd

        if is_arrow(cells) and self._format == ISO:
            import pyarrow

            # Arrow is far faster, but takes only the commonest forms.
            with suppress(pyarrow.ArrowInvalid):
                times = cells.cast(pyarrow.timestamp("ns", None if self.is_local else "UTC"))
                return np.asarray(times.cast("int64"))
        is_text = isinstance(cells, list) or is_arrow(cells)
        values = pd.Series(cells.to_pandas() if is_arrow(cells) else cells).reset_index(drop=True)
        if values.empty:
            return np.zeros(0, dtype=np.int64)
        if is_text:
            values = values.str.strip()
        if not self._format:
            first = str(values.iloc[0])
            numeric = pd.notna(pd.to_numeric(first.replace(",", "."), errors="coerce"))
            self._format = NUMBERS if numeric else _date_format(values)
            self._origin = int(first) if first.isdigit() else 0
        if self._format != NUMBERS:
            times = self._whole(values, _dates(values, self._format))
            self.is_local = pd.to_datetime(values[:1], format=self._format).dt.tz is None
            if (far := ~times.dt.year.between(FIRST_YEAR, LAST_YEAR)).any():
                row = int(far.argmax())
                raise BadCell(
                    f"{values.iloc[row]!r} is not between the years {FIRST_YEAR} and {LAST_YEAR}",
                    row,
                )
            return times.dt.as_unit("ns").astype("int64").to_numpy()
        text = values.str.replace(",", ".") if is_text else values
        times = pd.to_numeric(text, errors="coerce")
        # Counted from the first, nanoseconds since 1970 keep their order as floats.
        times = (times.astype("Int64") if times.dtype.kind == "u" else times) - self._origin
        return self._whole(values, times).to_numpy(float)

    def _whole(self, values: Any, times: Any) -> Any:
        if not times.isna().any():
            return times
        row = int(times.isna().argmax())
        hint = "" if self._is_stated else f"; {HINT.format('%d/%m/%Y %H:%M')}"
        raise BadCell(
            f"{values.iloc[row]!r} does not fit the column's form, {self._format}{hint}", row
        )


def _dates(values: Any, form: str) -> Any:
    import pandas as pd

    return pd.to_datetime(values, format=form, errors="coerce", utc=True)


def _date_format(values: Any) -> str:
    """Day first or month first is never guessed: the dates must rule one out."""
    from pandas.tseries.api import guess_datetime_format

    if _dates(values[:1], ISO).notna().all():
        return ISO
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of a guess against `dayfirst`
        guesses = (guess_datetime_format(str(values.iloc[0]), dayfirst=x) for x in (True, False))
        forms = list(dict.fromkeys(filter(None, guesses))) or [ISO]
    if "%b" in forms[0].lower():  # a month's name, in full or in short, leaves no doubt
        return "mixed"
    read = {form: _dates(values, form).count() for form in forms}
    if len(forms) > 1 and min(read.values()) == len(values):
        hint = HINT.format("' or '".join(forms))
        raise BadCell(f"{values.iloc[0]!r} may have its day or its month first; {hint}", 0)
    return max(forms, key=read.__getitem__)


def steady_times(table: Table) -> np.ndarray:
    """Local times, with an hour added after each place where the file shows the clocks going back."""
    times = table.columns["timestamp"].codes
    if (times[1:] >= times[:-1]).all():
        return times
    groups = table.columns["group"].codes if "group" in table else np.zeros(len(times), np.int8)
    order = np.argsort(groups, kind="stable")
    steps = np.diff(times[order]) * (np.diff(groups[order]) == 0)
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):  # the newest row comes first
        order, steps = order[::-1], -steps[::-1]
    back, ordered = np.flatnonzero(steps < 0), times[order]
    if len(back) > max(1, MOST_STEPS_BACK * np.count_nonzero(steps)):
        return times
    within = back[ordered[back] // HOUR == ordered[back + 1] // HOUR]
    hours = [hour for hour in np.unique(ordered[within] // HOUR).tolist() if (hour + 1) % 24 <= 4]
    repeated = [hour for hour in hours[:MOST_HOURS_TRIED] if _comes_twice(hour)]
    changes = within[np.isin(ordered[within] // HOUR, repeated)]
    if len(changes) == 0:
        return times
    if len(changes) < len(back):
        raise table.error(
            order[changes[np.argmin(steps[changes])] + 1],
            "the time goes back in an hour that comes twice when the clocks change, and other rows are "
            "out of order too; write the times with their offset from UTC, such as +00:00",
        )
    steady = times.copy()
    steady[order] += HOUR * np.searchsorted(changes, np.arange(len(times)))
    return steady


def _comes_twice(hour: int) -> bool:
    """In some time zone. Hours count from 1970."""
    time = datetime(1970, 1, 1) + timedelta(hours=hour, minutes=30)
    zoned = (time.replace(tzinfo=ZoneInfo(name)) for name in available_timezones())
    return any(each.timestamp() < each.replace(fold=1).timestamp() for each in zoned)
