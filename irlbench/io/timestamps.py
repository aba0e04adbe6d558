"""Timestamps as integers that sort in time order."""

from typing import Any

import numpy as np

from irlbench.io.tables import BadCell


class Clock:
    """Reads numbers, ISO 8601, or a stated format. The first chunk decides which."""

    def __init__(self, time_format: str | None):
        self._format, self._numeric = time_format, False if time_format else None
        self._origin = 0

    def __call__(self, cells: Any) -> np.ndarray:
        import pandas as pd

        values = pd.Series(cells).reset_index(drop=True)
        if isinstance(cells, list):
            values = values.str.strip()
        if self._numeric is None:
            first = str(values.iloc[0]).replace(",", ".")
            self._numeric = bool(pd.notna(pd.to_numeric(first, errors="coerce")))
            self._origin = int(first) if first.isdigit() else 0
        if self._numeric:
            text = values.str.replace(",", ".") if isinstance(cells, list) else values
            # Counted from the first, nanoseconds since 1970 keep their order as floats.
            times = pd.to_numeric(text, errors="coerce")
            times = (times.astype("Int64") if times.dtype.kind == "u" else times) - self._origin
        else:
            times = pd.to_datetime(
                values, format=self._format or "ISO8601", errors="coerce", utc=True
            )
        if times.isna().any():
            row = int(times.isna().argmax())
            expected = (
                f"the format {self._format}" if self._format else "numbers or ISO 8601 throughout"
            )
            hint = (
                "" if self._format else "; state another form as data.time_format='%d/%m/%Y %H:%M'"
            )
            raise BadCell(f"{values.iloc[row]!r} does not fit {expected}{hint}", row)
        return (
            times.to_numpy(float)
            if self._numeric
            else times.dt.as_unit("ns").astype("int64").to_numpy()
        )
