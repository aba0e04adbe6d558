"""A file of the true θ, by which the estimates from a user's log are scored."""

from collections.abc import Sequence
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


def read_truth(path: Path, layout: Layout, features: Sequence[str], group: str | None) -> Floats:
    """Give θ in the order of the features. Without a column `group`, all groups have the same."""
    start, parts = open_table(path, "truth", ["feature"], layout.encoding)
    reading = Reading(start)
    places = {key: reading.find([key], key != "group") for key in ("feature", "theta", "group")}
    columns = {key: index for key, index in places.items() if index is not None}
    table = joined((part.pick(columns) for part in parts), MAX_ROWS, "")
    values = numbers(table, "theta", decimal_mark(table, ["theta"], layout.decimal, start))
    found: dict[str, float] = {}
    for row in range(len(table)):
        if "group" in table and table.cell("group", row) != group:
            continue
        if (name := table.cell("feature", row)) in found or name not in features:
            fault = "comes twice" if name in found else f"is not one of {', '.join(features)[:200]}"
            raise table.error(row, f"the feature {name!r} {fault}")
        found[name] = values[row]
    if missing := [name for name in features if name not in found]:
        whose = f" of the group {group!r}" if "group" in table else ""
        raise InputError(f"{table.label} has no row for the feature {missing[0]!r}{whose}")
    return np.array([found[name] for name in features])
