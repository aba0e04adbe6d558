"""Which columns of a log are read, and how: ours by name, and features as numbers."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from irlbench.core.offers import MAX_ENTRIES
from irlbench.io.features import Numbers, count_numbers, decimal_mark, holds_numbers, numbers_rows
from irlbench.io.layout import (
    LOG_COLUMNS,
    PROPENSITY_NAMES,
    Layout,
    is_index,
    is_outcome,
    position,
    refuse_outcomes,
)
from irlbench.io.opening import opened
from irlbench.io.sources import Source, column_key
from irlbench.io.tables import Table, read_table, sample_table
from irlbench.io.timestamps import Clock, steady_times
from irlbench.io.writing import unescaped

logger = logging.getLogger(__name__)
MAX_ROWS = 100_000_000
MOST_SAMPLED_COLUMNS = 300
# Starts the key of a feature's column in a table, so that it may have any name.
FEATURE = "the feature "
UNUSED = (
    "the log's columns {} hold numbers and were not used. If the learner saw them, θ is wrong: "
    "name them in data.context"
)


class LogTable(NamedTuple):
    """The rows in time order, the names of the features of each kind, and what is in doubt."""

    table: Table
    numbers: list[str]
    categories: list[str]
    caveats: tuple[str, ...]


def shows_offers(source: Any, layout: Layout) -> bool:
    """Whether the log has a row for each offer."""
    with opened(source, "the log", layout.id_names("arm"), layout.encoding) as file:
        return "chosen" in _our_columns(file, layout, True)


def read_log_table(source: Any, layout: Layout, has_arms: bool, stepwise: bool) -> LogTable:
    """`stepwise` says that the learner has no phases."""
    with opened(source, "the log", layout.id_names("arm"), layout.encoding) as file:
        wanted = _our_columns(file, layout, stepwise)
        offers = "chosen" in wanted
        own_features = bool(layout.context) or (offers and not has_arms)
        if has_arms and not (own_features or offers):
            wanted.pop("round", None)
        named = [*layout.context] or [*(layout.features or ())] if own_features else []
        categories = list(layout.categories) if own_features else []
        refuse_outcomes([*named, *categories])
        picked = {name: position(file, [name]) or 0 for name in (*named, *categories)}
        others = _other_columns(file, [*wanted.values(), *picked.values()])
        seen = dict(islice((picked | others).items(), MOST_SAMPLED_COLUMNS)) if stepwise else {}
        shown = seen | {key: wanted[key] for key in ("propensity",) if key in wanted}
        sample = sample_table(file, {"": wanted["arm"], **shown}) if shown else None
    if own_features and not named and sample is not None:
        picked |= {
            x: others[x]
            for x in others
            if x not in sample or (holds_numbers(sample, x) and not numbers_rows(sample, x))
        }
        others = {}
    numbers = [name for name in picked if name not in categories]
    clock = Clock(layout.time_format)
    converters: dict[str, Any] = {"timestamp": clock}
    if sample is not None:
        judged = [name for name in (*numbers, "propensity") if name in sample]
        mark = decimal_mark(sample, judged, layout.decimal, sample)
        converters |= {FEATURE + name: Numbers(mark) for name in numbers}
        converters["propensity"] = Numbers(mark, optional=True)
    with opened(source, "the log", layout.id_names("arm"), layout.encoding) as file:
        caveats = _warn_of_unused(file, wanted, others, sample)
        columns = wanted | {FEATURE + name: index for name, index in picked.items()}
        most = MAX_ENTRIES // len(picked) if picked else MAX_ROWS
        table = read_table(file, columns, most, converters)
    return LogTable(_in_order(table, clock), numbers, categories, caveats)


def _our_columns(file: Source, layout: Layout, stepwise: bool) -> dict[str, int]:
    wanted = {"arm": position(file, layout.id_names("arm")) or 0}
    for ours in LOG_COLUMNS[1:]:
        names = PROPENSITY_NAMES if ours == "propensity" else [ours]
        stated = ours in layout.columns
        index = position(file, [layout.columns[ours]] if stated else names, stated)
        phased = "phase" in wanted
        idle = (
            phased if ours == "timestamp" else ours in ("round", "chosen", "propensity") and phased
        )
        if index is not None and not idle and (stepwise or ours != "propensity"):
            wanted[ours] = index
    return wanted


def _other_columns(file: Source, taken: list[int]) -> dict[str, int]:
    others = {}
    for index, name in enumerate(file.names):
        ours = column_key(name) in LOG_COLUMNS and column_key(name) != "chosen"
        if index not in taken and not (ours or is_outcome(name) or is_index(name)):
            others[unescaped(name)] = index
    return others


def _warn_of_unused(
    file: Source, wanted: Mapping[str, int], unused: Mapping[str, int], sample: Table | None
) -> tuple[str, ...]:
    """A forgotten column of users or times would merge runs, or leave them out of order."""
    useful = ["group"] if "phase" in wanted else ["group", "timestamp"]
    keys = [f"data.columns.{key}" for key in useful if key not in wanted]
    numeric = [name for name in unused if sample is not None and _varies_freely(sample, name)]
    keys += ["data.context"] if numeric else []
    if unused and (keys or "chosen" in map(column_key, unused)):
        advice = f"; if need be, name one as {' or '.join(keys)}" if keys else ""
        logger.warning("%s: ignoring the columns %s%s", file.label, ", ".join(unused)[:200], advice)
    return (UNUSED.format(", ".join(numeric)[:200]),) if numeric else ()


def _varies_freely(sample: Table, name: str) -> bool:
    """It holds numbers, and is neither a constant nor a counter."""
    if name not in sample:
        return False
    numbers, filled = count_numbers(sample, name)
    codes, cells = sample.columns[name]
    counts = (
        all(map(str.isdecimal, cells)) and (np.diff(np.array(cells, dtype=float)[codes]) >= 0).all()
    )
    return 2 * numbers > filled and len(cells) > 1 and not counts


def _in_order(table: Table, clock: Clock) -> Table:
    """By time, and then by round if the rounds are numbers."""
    import pandas as pd

    keys = []
    if "round" in table:
        codes, cells = table.columns["round"]
        numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(float)
        keys += [numbers[codes]] if np.isfinite(numbers).all() else []
    if "timestamp" in table:
        keys.append(steady_times(table) if clock.is_local else table.columns["timestamp"].codes)
        table = replace(table, columns={k: v for k, v in table.columns.items() if k != "timestamp"})
    if all((key[1:] >= key[:-1]).all() for key in keys):
        return table
    return table.take(np.lexsort(keys))
