"""What puts a log's rounds in time order, and when the file leaves that in doubt."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from irlbench.core import InputError
from irlbench.core.logs import MAX_ROUNDS
from irlbench.io.layout import Layout
from irlbench.io.reading import words
from irlbench.io.rounds import check_count, leaps, repeated, round_codes, round_numbers
from irlbench.io.tables import Table
from irlbench.io.timestamps import DATE, Times, read_times

MINUTE, HOUR = 60 * 10**6, 3600 * 10**6
AS_IT_IS = "If the file has the rounds in order, write data.order=file"
# Words in the names of columns that say when a round took place, and in those that count rounds.
WHEN = re.compile(
    r"time(stamp)?|date(time)?|day|ts?|at|on|utc|seconds|event|created|logged|updated|request|served|start"
)
COUNT = re.compile(r"trials?|step|iteration|round|seq(uence)?")


def in_order(
    table: Table, layout: Layout, counts: bool, may_lack: bool = False
) -> tuple[Table, str, tuple[str, ...]]:
    """Sort the rows by group and then in time. Also give the column that did so, and any caveat.

    It uses the array `group`, and any of the columns `order`, `timestamp` and `round`. The result
    has the array `round`, which numbers the rounds. If `counts`, so do the numbers in that column.
    If the log `may_lack` rounds and does, the array `number` has the learner's own count.
    """
    codes, rounds = round_codes(table), table
    has_several_rows = "chosen" in table or "position" in table
    if codes is not None and has_several_rows:
        rounds = table.without(*set(table.names) - {"round", "order", "timestamp"})
        rounds = rounds.take(np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)))
    numbers = round_numbers(rounds) if "round" in table else None
    dated = "round" in table and DATE.fullmatch(table.cell("round", 0))
    by = next((name for name in ("order", "timestamp") if name in table), "round")
    keys = [] if numbers is None else [numbers]
    if layout.order == "file" or (by == "round" and numbers is None and not dated):
        keys, by = [], "file"
    elif by == "round" and numbers is not None:
        _refuse_two_runs(rounds, by, numbers, layout)
        _refuse_random_ids(rounds, numbers)
    else:
        times = _steady(rounds, by, read_times(rounds, by, layout.time_format), layout)
        keys.append(times)
        if numbers is None and (times[1:] < times[:-1]).any():
            _refuse_ties_in_reverse(rounds, by, times)
    rows = _sorting(rounds.arrays["group"], keys)
    caveats: tuple[str, ...] = ()
    counted = None
    if "round" in table and counts and not dated:
        own = rounds.without(*set(rounds.names) - {"round", "pulls"}).take(rows)
        caveats, counted = check_count(
            own, None if numbers is None else numbers[rows], layout, may_lack
        )
    table = table.without("order", "timestamp")
    if rounds.cells.num_rows < len(table) and codes is not None:
        places = np.argsort(np.arange(len(rounds))[rows])[codes]
        arrays = {"round": places} | ({} if counted is None else {"number": counted[places]})
        table = replace(table, arrays={**table.arrays, **arrays})
        return table.take(_sorting(table.arrays["group"], [places])), by, caveats
    table = table.take(rows)
    arrays = {"round": np.arange(len(table))} if has_several_rows else {}
    arrays |= {} if counted is None else {"number": counted}
    return replace(table, arrays={**table.arrays, **arrays}), by, caveats


def refuse_another_order(start: Table, name: str, groups: np.ndarray, layout: Layout) -> None:
    """Refuse the file's order if an unused column of times, or of a count, tells of another."""
    said = words(name)
    is_time, is_count = all(map(WHEN.fullmatch, said)), any(map(COUNT.fullmatch, said))
    if not (DATE.fullmatch(start.cell(name, 0)) or (said and (is_time or is_count))):
        return
    try:
        values, kind = read_times(start, name, layout.time_format)
    except InputError:
        return
    steps = _steps(groups, values)
    back = np.count_nonzero(steps < 0)
    falls = back > 1 and back > 0.95 * np.count_nonzero(steps)
    # Small numbers may be durations, unless they are a count. Times of day fall at each midnight.
    is_clock = kind in ("local", "instant") or (kind == "number" and values.min() > MAX_ROUNDS)
    counts = kind == "number" and (np.diff(np.sort(values)) == 1).all()
    if falls or (back and (counts or (is_clock and is_time))):
        raise InputError(
            f"{start.label}: the rows are not in the order of {name or 'their index'}. {AS_IT_IS}; "
            "if not, name that column as data.order"
        )


def _steps(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sign of the step from each row to the next one of its group."""
    rows = _sorting(groups, [])
    groups, values = groups[rows], values[rows]
    signs = (values[1:] > values[:-1]).astype(np.int8) - (values[1:] < values[:-1])
    return signs * (groups[1:] == groups[:-1])


def _sorting(groups: np.ndarray, keys: list[np.ndarray]) -> np.ndarray | slice:
    """The rows sorted by group, and then by the keys from the last to the first."""
    keys = [*keys, groups] if groups.any() else keys
    return slice(None) if all((x[1:] >= x[:-1]).all() for x in keys) else np.lexsort(keys)


def _refuse_random_ids(rounds: Table, numbers: np.ndarray) -> None:
    steps = _steps(rounds.arrays["group"], numbers)
    if (steps < 0).any() and (steps > 0).any() and leaps(numbers):
        raise InputError(
            f"{rounds.label}: the numbers in `round` leap and are out of order, so they may be ids. "
            f"{AS_IT_IS}; if the numbers order them, write data.columns.timestamp=round"
        )


def _refuse_two_runs(rounds: Table, name: str, values: np.ndarray, layout: Layout) -> None:
    """A count or a clock that starts anew would interleave its runs. Sorted rows can look alike."""
    groups = rounds.arrays["group"]
    back = np.flatnonzero(_steps(groups, values) < 0)
    if not len(back) or np.diff([-1, *back, len(values) - 1]).min() < 3:
        return
    if repeated(groups, values).any() or (layout.order is None and leaps(values)):
        raise rounds.error(
            np.argsort(groups, kind="stable")[back[0] + 1],
            f"{name} starts anew. {AS_IT_IS}; if these are separate runs, name the column that "
            "tells them apart as data.columns.group or data.columns.session",
        )


def _refuse_ties_in_reverse(rounds: Table, name: str, times: np.ndarray) -> None:
    groups = rounds.arrays["group"]
    steps = _steps(groups, times)
    if steps.any() and not (steps > 0).any():
        ties = np.count_nonzero(steps == 0) - (len(np.unique(groups)) - 1)
        if ties:
            raise InputError(
                f"{rounds.label} has its newest rows first, and some share a {name}, so their order "
                "is in doubt. Number them in a column `round`, or turn the file round"
            )


def _steady(rounds: Table, name: str, times: Times, layout: Layout) -> np.ndarray:
    """The times, unless a step back may come from the clock and not from the order of the rows."""
    (values, kind), steps = times, _steps(rounds.arrays["group"], times.values)
    latest = values.max()
    is_sorted = not (steps < 0).any()
    if latest > MAX_ROUNDS and values.min() < latest / 500:
        low = values < latest / 500
        apart = values[~low].min() / 500 > (highest := values[low].max())
        if apart and (not is_sorted or kind != "number" or highest > 1e8) and highest >= 0:
            raise rounds.error(
                low.argmax(), f"{name} mixes two units, or stands for none. {AS_IT_IS}"
            )
    if is_sorted:
        return values
    if kind == "number" and latest <= MAX_ROUNDS:
        _refuse_two_runs(rounds, name, values, layout)
    if kind == "time of day" and layout.order is None:
        raise InputError(
            f"{rounds.label}: {name} has no dates, and goes back, perhaps at midnight. {AS_IT_IS}; "
            "if they are of one day, name that column as data.order"
        )
    falling = int(steps.sum()) < 0
    back = int(np.count_nonzero(steps == (1 if falling else -1)))
    if kind != "local" or layout.order or not 0 < back <= 1 + np.count_nonzero(steps) // 4:
        return values
    return _across_clock_changes(rounds, name, values, falling)


def _across_clock_changes(rounds: Table, name: str, times: np.ndarray, falling: bool) -> np.ndarray:
    """Clocks go back within one hour of the night, nearly always on a weekend in spring or autumn."""
    groups = rounds.arrays["group"]
    rows = np.argsort(groups, kind="stable")[:: -1 if falling else 1]
    back = np.flatnonzero((np.diff(times[rows]) < 0) & (np.diff(groups[rows]) == 0))
    before, after = times[rows[back]], times[rows[back + 1]]
    dates = pd.to_datetime(after, unit="us")
    night = (
        (before // HOUR == after // HOUR) & (before - after > MINUTE) & ((dates.hour + 1) % 24 <= 4)
    )
    likely = night & (dates.day_of_week >= 5) & dates.month.isin([2, 3, 4, 9, 10, 11])
    if likely.all():
        return np.argsort(rows)
    if likely.any() or night.all():
        raise rounds.error(
            rows[back[night.argmax()] + 1],
            f"{name} goes back at night, perhaps as the clocks changed. {AS_IT_IS}; if not, name "
            "that column as data.order",
        )
    return times
