"""The file of arms: an id and its features on each row."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irlbench.core import Arms, InputError
from irlbench.core.arms import MAX_ARMS, MAX_DIMENSION
from irlbench.core.arrays import Floats
from irlbench.io.features import decimal_mark, number_features, why_not_numbers
from irlbench.io.ids import listed_ids, one_hot
from irlbench.io.layout import Layout
from irlbench.io.opening import open_table
from irlbench.io.reading import Reading
from irlbench.io.tables import joined
from irlbench.io.writing import write_table

MAX_COLUMNS = 1000


class Listed(NamedTuple):
    """What an arms' file says. It has no `arms` if it lists their ids alone."""

    ids: tuple[str, ...]
    arms: Arms | None
    reading: Reading | None = None


def write_arms(path: Path, arms: Arms) -> None:
    """Write them in the form that `read_arms` takes."""
    rows = ([name, *vector] for name, vector in zip(arms.ids, arms.vectors.tolist(), strict=True))
    write_table(path, ["arm", *arms.features], rows)


def read_arms(source: Any, layout: Layout) -> Arms:
    """Read arms that must have features."""
    if (arms := list_arms(source, layout).arms) is None:
        raise InputError(f"{source} gives the arms no features")
    return arms


def list_arms(source: Any, layout: Layout) -> Listed:
    """Unless `features` picks them, every column of numbers is a feature. A context needs none."""
    if isinstance(source, Arms):
        return Listed(source.ids, None if layout.context else source)
    start, parts = open_table(source, "arms", layout.id_names("id", "arm"), layout.encoding)
    reading = Reading(start)
    at = reading.take(layout.id_names("id", "arm"), "arm")
    others = reading.undecided()
    if (
        layout.context
        or not (others or layout.features)
        or layout.features == [] == layout.categories
    ):
        reading.reasons |= dict.fromkeys(others, "only the ids are needed")
        ids = listed_ids(joined((part.pick({"arm": at}) for part in parts), MAX_ARMS))
        return Listed(ids, None, reading)
    stated = {name: reading.take([name], "feature") for name in layout.features or ()}
    categories = {name: reading.take([name], "category") for name in layout.categories}
    others = {x: name for x, name in others.items() if x not in reading.taken}
    if layout.features is not None:
        reading.reasons |= dict.fromkeys(others, "it is not in data.features")
        others = {}
    if len(others) > MAX_COLUMNS:
        raise InputError(
            f"{start.label} has over {MAX_COLUMNS} columns; choose with data.features=[...]"
        )
    kept = {str(x): x for x in (at, *stated.values(), *categories.values(), *others)}
    whole = joined((part.pick(kept) for part in parts), MAX_ARMS)
    places = {x: place for place, x in enumerate(kept.values())}
    ids = listed_ids(whole.pick({"arm": 0}))
    for index, name in others.items():
        column = whole.pick({name: places[index]})
        if reason := why_not_numbers(column, name):
            reading.reasons[index] = reason
        else:
            stated[name] = reading.take([name], "feature")
    table = whole.pick({name: places[x] for name, x in (stated | categories).items()})
    names = [name for name in stated if name not in categories]
    mark = decimal_mark(table, names, layout.decimal, start)
    reading.notes += ["has decimal commas"] * mark.is_comma
    columns: dict[str, Floats] = {}
    for name in names:
        columns |= number_features(table, name, mark)
    for name in categories:
        columns |= one_hot(table, name)
    if not 1 <= len(columns) <= MAX_DIMENSION:
        raise InputError(
            f"{table.label} gives {len(columns)} features, and irlbench takes from 1 to "
            f"{MAX_DIMENSION}; choose with data.features=[...] and data.categories=[...], or write "
            "data.features=[] if it only lists the arms"
        )
    return Listed(ids, Arms(np.column_stack(list(columns.values())), ids, tuple(columns)), reading)
