"""A log's column `round`: which rows share a round, and whether rounds are missing or come twice."""

import numpy as np
import pandas as pd
import pyarrow as pa

from irlbench.core.caveats import Caveat
from irlbench.core.logs import MAX_ROUNDS
from irlbench.io.features import MISSING
from irlbench.io.layout import Layout
from irlbench.io.tables import Table
from irlbench.io.threads import cast
from irlbench.io.timestamps import read_numbers

GAPS = "the log lacks rounds, the first of them before {}"
NO_COUNT = (
    "If the column does not count the learner's rounds, as when it counts missed trials, name it as "
    "data.columns.timestamp"
)
# Numbers in this range are dates, such as 20240131.
FIRST_DAY, LAST_DAY = 1970_01_01, 2099_12_31


def round_codes(table: Table) -> np.ndarray | None:
    """Number each row's round, in the order of their first rows. No two groups share a round."""
    if "round" not in table:
        return None
    if (whole := cast(table.cells["round"], pa.int64())) is not None:
        codes = pd.factorize(whole.to_numpy())[0]
    else:
        codes, cells = table.coded("round")
        if (missing := np.array([cell.lower() in MISSING for cell in cells])[codes]).any():
            raise table.error(missing.argmax(), "the round is missing")
    if table.arrays["group"].any():
        codes = pd.factorize(codes + len(table) * table.arrays["group"].astype(np.int64))[0]
    if "chosen" in table:
        # A count may start anew. Each stretch of rows with one chosen offer is then a round.
        stretches = np.cumsum(np.diff(codes, prepend=0) != 0)
        if (np.bincount(stretches, table.arrays["chosen"]) == 1).all():
            return stretches
    return codes


def round_numbers(rounds: Table) -> np.ndarray | None:
    """Give the rounds' numbers, unless they have labels. Random digits after a word are labels."""
    numbers = read_numbers(rounds, "round")
    if numbers is None or not rounds.cell("round", 0)[0].isalpha():
        return numbers
    return None if _are_ids(numbers) else numbers


def leaps(numbers: np.ndarray) -> bool:
    """Tell whether most of the distinct numbers are not one apart."""
    steps = np.diff(np.unique(numbers))
    return bool(2 * np.count_nonzero(steps == 1) < len(steps))


def check_count(
    rounds: Table, numbers: np.ndarray | None, layout: Layout, may_lack: bool
) -> tuple[tuple[str, ...], np.ndarray | None]:
    """Refuse rounds that come twice, or are missing. The table has a row for each, in time order.

    Give any caveat and, if the log `may_lack` rounds and does, the learner's own count from 1.
    """
    groups = rounds.arrays["group"].astype(np.int64)
    runs = np.cumsum(np.diff(groups, prepend=0) != 0)
    values = rounds.coded("round")[0] if numbers is None else numbers
    back = np.append(False, (values[1:] < values[:-1]) & (runs[1:] == runs[:-1]))
    if numbers is not None and back.any():
        if repeated(runs, values).any():
            runs += np.cumsum(back & (values <= 1))
        elif layout.order is None and not leaps(values):
            raise rounds.error(
                back.argmax(),
                "`round` and the times give different orders. Name the right one as data.order, or "
                "write data.order=file",
            )
    if (twice := repeated(runs, values)).any():
        problem = f"round {rounds.cell('round', twice.argmax())} comes twice"
        raise rounds.error(
            twice.argmax(),
            f"{problem}. Remove a row that is there twice, or name the column that tells runs apart "
            f"as data.columns.group or data.columns.session. {NO_COUNT}",
        )
    # Numbers too large to count any log's rounds are ids or times.
    if numbers is None or values.min() > MAX_ROUNDS or (back.any() and _are_ids(values)):
        return (), None
    if values.min() >= FIRST_DAY and values.max() <= LAST_DAY:
        return (), None
    rows = np.lexsort([values, runs]) if back.any() else np.arange(len(values))
    values, first = values[rows], np.diff(runs[rows], prepend=-1) != 0
    # A count may run on from one session into the next, which still starts with a blank memory.
    if layout.session_columns and values[first].max() > values[np.roll(first, -1)].min():
        values = values - values[first][np.cumsum(first) - 1] + 1
    steps = np.where(first, values, np.diff(values, prepend=0))  # a count starts at 0 or 1
    longest = rounds.counts("pulls")[rows] if "pulls" in rounds else np.ones(1)
    gaps = steps > np.maximum(longest, np.roll(longest, 1))
    is_shared = groups.any() and values.min() <= 1 and (np.diff(np.sort(values)) == 1).all()
    if not gaps.any() or is_shared:
        return (), None
    row = rows[gaps.argmax()]
    if layout.repair:
        return (Caveat("lost_rounds", GAPS.format(rounds.place(row))),), None
    # Of a count that groups may share, the gaps say nothing about any one learner.
    is_own = not groups.any() or len(np.unique(values)) < len(values)
    if may_lack and is_own and not back.any() and (values % 1 == 0).all() and values.min() >= 0:
        return (), values.astype(np.int64) + (values.min() == 0)
    raise rounds.error(
        row,
        f"rounds are missing before round {rounds.cell('round', row)}, and θ depends on all that the "
        f"learner saw. estimator=tolerant (data.repair=true) allows for a few. {NO_COUNT}",
    )


def repeated(runs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark each value that its run has had before."""
    if (values[1:] > values[:-1]).all():
        return np.zeros(len(values), bool)
    return pd.DataFrame({"run": runs, "value": values}).duplicated().to_numpy()


def _are_ids(numbers: np.ndarray) -> bool:
    """They leap, and go down about as often as up."""
    falls = np.count_nonzero(numbers[1:] < numbers[:-1]) / max(len(numbers) - 1, 1)
    return bool(0.25 < falls < 0.75) and leaps(numbers)
