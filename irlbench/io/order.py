"""What puts a log's rows in time order, and whether rounds are missing from it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from irlbench.core import InputError
from irlbench.core.logs import MAX_ROUNDS
from irlbench.io.layout import Layout
from irlbench.io.tables import GROUPED, Table
from irlbench.io.threads import cast
from irlbench.io.timestamps import Times, read_times

HOUR = 3600 * 10**9
SETTLE = "Write data.order=file if the file has the rounds in order, or data.order={}"
GAPS = "the log lacks rounds, the first of them before {}. If the learner saw them, θ's intervals are wrong"
NO_COUNT = "If the column does not count the learner's rounds, name it as data.columns.timestamp"
DATE = re.compile(
    r"\d+[-/.]\d+[-/.]\d+(\b|T).*|.*\b\d\d?:\d\d\b.*|(?=.*\b\d{4}\b)(?=.*\b[A-Za-z]{3,9}\b).* .*"
)


def in_order(
    table: Table, layout: Layout, round_counts: bool
) -> tuple[Table, str, tuple[str, ...]]:
    """Sort the rows by group and then in time. Also give what ordered them, and any caveat.

    The columns `order`, `timestamp` and `round` are used if the table has them, and the array
    `group`. The result has the array `round`, which numbers the rounds in order. If `round_counts`,
    numbers in `round` count the learner's rounds.
    """
    counter = _counter(table, "round") if "round" in table else None
    groups, rounds = table.arrays["group"], _rounds(table, counter)
    name = next((x for x in ("order", "timestamp") if x in table), None)
    if name is None and rounds is not None and DATE.fullmatch(table.cell("round", 0)):
        name = "round"
    keys, by = [], "file"
    if layout.order == "file":
        pass
    elif (
        name == "order" and not layout.time_format and (stated := _counter(table, name)) is not None
    ):
        keys, by = [stated], name
    elif name is not None:
        keys, by = [_steady(table, name, read_times(table, name, layout.time_format), layout)], name
    if counter is not None and layout.order != "file":
        if not keys and layout.order is None:
            _require_one_order(table, counter)
        keys, by = [counter, *keys], by if keys else "round"
    rows = _sorting(groups, keys)
    if layout.order is None and name and counter is None and not isinstance(rows, slice):
        _refuse_ties_in_reverse(table, name, keys[-1], rounds)
    arrays = {} if rounds is None else {"round": pd.factorize(rounds[rows])[0]}
    table = table.without("order", "timestamp").take(rows)
    table = replace(table, arrays={**table.arrays, **arrays})
    if counter is None or not round_counts:
        return table, by, ()
    starts: np.ndarray | slice = slice(None)
    if "chosen" in table:  # which has several rows for a round
        starts = np.flatnonzero(np.diff(np.maximum.accumulate(arrays["round"]), prepend=-1))
    own = table.without(*set(table.names) - {"round", "pulls"}).take(starts)
    return table, by, _check_count(own, counter[rows][starts], layout)


def refuse_another_order(start: Table, name: str, groups: np.ndarray, layout: Layout) -> None:
    """The file's order is in doubt if an unused column, named like a time or a count, often falls."""
    try:
        values, kind = read_times(start, name, layout.time_format)
    except InputError:
        return
    steps = _steps(groups, values)
    # Small numbers under such a name may be durations, which rise and fall at random.
    most = 0.95 if kind == "number" and values.min() < MAX_ROUNDS else 0.25
    if np.count_nonzero(steps < 0) > max(1, most * np.count_nonzero(steps)):
        raise InputError(
            f"{start.label}: the rows are not in the order of {name}. {SETTLE.format(name)}"
        )


def _rounds(table: Table, codes: np.ndarray | None) -> np.ndarray | None:
    """Each row's round as a code. Different groups have different rounds."""
    if "round" not in table:
        return None
    if codes is None:
        codes, cells = table.coded("round")
        if "" in cells:
            raise table.error((codes == cells.index("")).argmax(), "the round is missing")
    return pd.factorize(codes)[0] + len(table) * table.arrays["group"].astype(np.int64)


def _counter(table: Table, name: str) -> np.ndarray | None:
    """A column's numbers, if it holds them, as in 12, 12.0, 1,200 or trial_12."""
    if (whole := cast(table.cells[name], pa.int64())) is not None:
        return whole.to_numpy()
    if DATE.fullmatch(table.cell(name, 0)):
        return None
    codes, cells = table.coded(name)
    prefix = re.sub(r"\d.*", "", cells[0]) if cells[0][:1].isalpha() else ""
    fractions = all(re.fullmatch(r".*[.,]0+", cell) for cell in cells)
    cells = [cell.removeprefix(prefix).replace(",", ".") for cell in cells]
    if not fractions and all(x.isdecimal() or GROUPED.fullmatch(x) for x in cells):
        cells = [re.sub(r"\D", "", cell) for cell in cells]
    numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy()
    if not np.isfinite(numbers).all() or (prefix and _leaps(numbers)):
        return None
    return numbers[codes]


def _leaps(numbers: np.ndarray) -> bool:
    steps = np.diff(np.unique(numbers))
    return bool(2 * np.count_nonzero(steps == 1) < len(steps))


def _steps(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sign of the step from each row to the next one of its group."""
    rows = _sorting(groups, [])
    groups, values = groups[rows], values[rows]
    signs = (values[1:] > values[:-1]).astype(np.int8) - (values[1:] < values[:-1])
    return signs[groups[1:] == groups[:-1]]


def _sorting(groups: np.ndarray, keys: list[np.ndarray]) -> np.ndarray | slice:
    """The rows sorted by group, and then by the keys from the last to the first."""
    keys = [*keys, groups] if groups.any() else keys
    return slice(None) if all((x[1:] >= x[:-1]).all() for x in keys) else np.lexsort(keys)


def _require_one_order(table: Table, counter: np.ndarray) -> None:
    """Numbers that leap, and neither rise nor fall throughout, may be random ids."""
    steps = _steps(table.arrays["group"], counter)
    if (steps < 0).any() and (steps > 0).any() and _leaps(counter):
        raise InputError(
            f"{table.label}: the numbers in `round` leap and are out of order, so they may be ids. "
            f"{SETTLE.format('round')}"
        )


def _refuse_ties_in_reverse(
    table: Table, name: str, times: np.ndarray, rounds: np.ndarray | None
) -> None:
    steps = _steps(table.arrays["group"], times)
    ties = (steps == 0) & (rounds is None or _steps(table.arrays["group"], rounds) != 0)
    if ties.any() and (steps < 0).any() and not (steps > 0).any():
        raise InputError(
            f"{table.label} has its newest rows first, and some share a {name}, so their order is in "
            "doubt. Number them in a column `round`, or name this column as data.order if rows of "
            "one time are oldest first"
        )


def _steady(table: Table, name: str, times: Times, layout: Layout) -> np.ndarray:
    """The times, unless a step back may come from the clock and not from the order of the rows."""
    values, kind = times
    if (values[1:] >= values[:-1]).all():
        return values
    steps = _steps(table.arrays["group"], values)
    if kind == "number" and values.max() > MAX_ROUNDS and (steps < 0).any():
        distinct = np.unique(values[values > 0])
        if (leaps := distinct[1:] / distinct[:-1] > 500).any():
            row = (values == distinct[leaps.argmax()]).argmax()
            raise table.error(row, f"{name} mixes two units; use one, or write data.order=file")
    if kind == "time of day" and (steps < 0).any() and layout.order is None:
        raise InputError(
            f"{table.label}: {name} has no dates, and goes back, perhaps at midnight. "
            f"{SETTLE.format('<that column>')}"
        )
    falling = int(steps.sum()) < 0
    back = int(np.count_nonzero(steps == (1 if falling else -1)))
    if kind != "local" or layout.order or not 0 < back <= 1 + np.count_nonzero(steps) // 4:
        return values
    return _across_clock_changes(table, name, values, falling)


def _across_clock_changes(table: Table, name: str, times: np.ndarray, falling: bool) -> np.ndarray:
    """Clocks go back within one hour of the night, nearly always on a weekend in spring or autumn."""
    groups = table.arrays["group"]
    rows = np.argsort(groups, kind="stable")[:: -1 if falling else 1]
    back = np.flatnonzero((np.diff(times[rows]) < 0) & (np.diff(groups[rows]) == 0))
    before, after = times[rows[back]], pd.to_datetime(times[rows[back + 1]])
    night = (before // HOUR == times[rows[back + 1]] // HOUR) & after.hour.isin([23, 0, 1, 2, 3])
    likely = night & (after.day_of_week >= 5) & after.month.isin([2, 3, 4, 9, 10, 11])
    if likely.all():
        return np.argsort(rows)
    if likely.any() or night.all():
        problem = f"{name} goes back at night, perhaps as the clocks changed"
        raise table.error(
            rows[back[night.argmax()] + 1], f"{problem}. {SETTLE.format('<that column>')}"
        )
    return times


def _check_count(rounds: Table, counter: np.ndarray, layout: Layout) -> tuple[str, ...]:
    """Refuse rounds that come twice, or are missing. The table has a row for each, in order."""
    groups = rounds.arrays["group"]
    first = np.append(True, groups[1:] != groups[:-1])
    # Numbers too large to count any log's rounds are ids or times, and a count starts at 0 or 1.
    start = np.minimum(counter, 1) if counter.min() <= MAX_ROUNDS else counter
    steps = np.where(first, counter - start + 1, np.diff(counter, prepend=0))
    if (steps < 0).any():
        distinct = np.unique(counter)
        if layout.order is None and len(distinct) == len(counter) and _is_a_count(distinct):
            problem = "`round` and the times give different orders"
            raise rounds.error(
                (steps < 0).argmax(), f"{problem}. {SETTLE.format('<either column>')}"
            )
        if (counter[steps < 0] > 1).any():  # it falls, and not to start a new count
            twice = pd.DataFrame({"group": groups, "round": counter}).duplicated().to_numpy()
            if twice.any():
                raise rounds.error(twice.argmax(), f"this round comes twice. {NO_COUNT}")
            return ()
        steps[steps < 0] = 1
    if (steps == 0).any():
        row = (steps == 0).argmax()
        raise rounds.error(
            row,
            f"round {rounds.cell('round', row)} is also on {rounds.place(row - 1)}. Remove a row that "
            "is there twice; name the column that tells runs apart as data.columns.group; or, if "
            f"one run counts anew, write data.order=file. {NO_COUNT}",
        )
    longest = rounds.counts("pulls") if "pulls" in rounds else np.ones(1)
    gaps = steps > np.maximum(longest, np.roll(longest, 1))
    shared = groups.any() and _is_a_count(np.sort(counter)) and counter.min() <= 1
    if not gaps.any() or shared or counter.min() > MAX_ROUNDS:
        return ()
    if layout.repair:
        return (GAPS.format(rounds.place(gaps.argmax())),)
    row = gaps.argmax()
    raise rounds.error(
        row,
        f"rounds are missing before round {rounds.cell('round', row)}, and θ depends on all that the "
        f"learner saw. estimator=tolerant (data.repair=true) allows for a few. {NO_COUNT}",
    )


def _is_a_count(rising: np.ndarray) -> bool:
    return bool((np.diff(rising) == 1).all())
