"""A file of the true θ, by which the estimates from a user's log are scored."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Floats
from irlbench.io.features import decimal_mark, numbers
from irlbench.io.layout import Layout
from irlbench.io.opening import open_table
from irlbench.io.reading import Reading
from irlbench.io.tables import joined

MAX_ROWS = 10_000_000
RUN = ("group", "session")


def read_truth(
    path: Path, layout: Layout, features: Sequence[str], run: Mapping[str, str]
) -> Floats:
    """Give θ in the order of the features. The file may tell runs apart by `group` and `session`."""
    start, parts = open_table(path, "truth", ["feature"], layout.encoding)
    reading = Reading(start)
    places = {key: reading.find([key], key not in RUN) for key in ("feature", "theta", *RUN)}
    columns = {key: index for key, index in places.items() if index is not None}
    table = joined((part.pick(columns) for part in parts), MAX_ROWS, "")
    values = numbers(table, "theta", decimal_mark(table, ["theta"], layout.decimal, start))
    found: dict[str, float] = {}
    keys, is_own = [key for key in RUN if key in table], np.ones(len(table), dtype=bool)
    for key in keys:
        is_own &= table.parsed(key, lambda cell, key=key: cell == run.get(key), bool)  # type: ignore[misc]
    for row in np.flatnonzero(is_own):
        if (name := table.cell("feature", row)) in found or name not in features:
            fault = f"is not one of {', '.join(features)[:200]}"
            if name in found:
                fault = "comes twice; only columns named `group` and `session` tell runs apart"
            raise table.error(row, f"the feature {name!r} {fault}")
        found[name] = values[row]
    if missing := [name for name in features if name not in found]:
        whose = "".join(f" of the {key} {run.get(key)!r}" for key in keys)
        raise InputError(f"{table.label} has no row for the feature {missing[0]!r}{whose}")
    return np.array([found[name] for name in features])
