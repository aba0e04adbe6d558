"""Timestamps as numbers that sort in time order."""

import warnings
from typing import Any

import numpy as np

from irlbench.io.tables import BadCell

NUMBERS, ISO = "numbers", "ISO8601"
HINT = "state the form as data.time_format='{}'"


class Clock:
    """Reads numbers, or dates in a stated format or in the only one that fits the first chunk."""

    def __init__(self, time_format: str | None):
        self._format, self._is_stated, self._origin = time_format, bool(time_format), 0

    def __call__(self, cells: Any) -> np.ndarray:
        import pandas as pd

        values = pd.Series(cells).reset_index(drop=True)
        if isinstance(cells, list):
            values = values.str.strip()
        if not self._format:
            first = str(values.iloc[0])
            numeric = pd.notna(pd.to_numeric(first.replace(",", "."), errors="coerce"))
            self._format = NUMBERS if numeric else _date_format(values)
            self._origin = int(first) if first.isdigit() else 0
        if self._format != NUMBERS:
            times = self._whole(values, _dates(values, self._format))
            return times.dt.as_unit("ns").astype("int64").to_numpy()
        text = values.str.replace(",", ".") if isinstance(cells, list) else values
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
        guesses = [guess_datetime_format(str(values.iloc[0]), dayfirst=x) for x in (True, False)]
    forms = list(dict.fromkeys(filter(None, guesses)))
    # May is spelt the same in full and in short.
    forms += [form.replace("%B", "%b") for form in forms if "%B" in form]
    readings = {form: _dates(values, form) for form in forms}
    fitting = [form for form in forms if readings[form].notna().all()]
    if len(fitting) > 1 and "%m" in fitting[0]:
        hint = HINT.format("' or '".join(fitting))
        raise BadCell(f"{values.iloc[0]!r} may have its day or its month first; {hint}", 0)
    return max(forms, key=lambda form: readings[form].count(), default=ISO)
