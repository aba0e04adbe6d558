"""What each column of a file was taken for, and how a column is found by its name."""

import re
from collections.abc import Sequence

import pandas as pd

from irlbench.core import InputError
from irlbench.core.checks import suggestion
from irlbench.io.layout import column_key
from irlbench.io.tables import Table

LEFT_OUT = "left out"
# The names that pandas, R and Spark give to row numbers. Under the next, only a count is one.
UNNAMED = re.compile(r"|Unnamed: .*|\.\.\.\d+|_c0|__index_level_\d+__")
COUNTER = re.compile(r"#|no\.?|nr\.?|row|x|x\.1|column[01]")
INDEX = re.compile(r"index|level\d|row(id|names?|num(ber)?|nr|index)")
ID = re.compile(
    r"(.* )?(id|uid|uuid|idx|sku)|arm|(user|customer|item|product|movie|article|session|request|offer|arm)"
    r" ?(id|no|nr|number|code|key|index)"
)


class Reading:
    """The decisions on one file's columns, by their positions. `start` has its first rows."""

    def __init__(self, start: Table):
        self.start, self.notes = start, list(start.notes)
        self.taken: dict[int, str] = {}
        self.reasons: dict[int, str] = {}

    def find(self, names: Sequence[str], required: bool = True) -> int | None:
        """Find the first of these columns. Case, spaces and underscores only tell two apart."""
        header = self.start.names
        for name in names:
            found = [x for x, other in enumerate(header) if other == name] or [
                x for x, other in enumerate(header) if column_key(other) == column_key(name)
            ]
            if len(found) > 1:
                raise InputError(f"{self.start.label} has two columns named {name!r}")
            if found:
                return found[0]
        if required:
            raise InputError(
                f"{self.start.label} has no column {names[0]!r}.{suggestion(names[0], header)} "
                f"Its columns are: {', '.join(filter(None, header))[:300]}"
            )
        return None

    def take(self, names: Sequence[str], use: str) -> int:
        """Take the first of these columns for this use, and give its position."""
        index = self.find(names)
        assert index is not None
        self.taken[index] = f"{self.taken[index]} and {use}" if index in self.taken else use
        return index

    def undecided(self) -> dict[int, str]:
        """Give the other columns' names, but leave out rewards, row numbers and ids."""
        for index in set(range(len(self.start.names))) - set(self.taken):
            if reason := _never_a_feature(self.start.pick({"": index}), self.start.names[index]):
                self.reasons[index] = reason
        decided = self.taken | self.reasons
        return {x: name for x, name in enumerate(self.start.names) if x not in decided}

    def rows(self, role: str) -> list[tuple[str, str, str, str]]:
        """Give a row for each column."""
        return [
            (role, name, self.taken.get(index, LEFT_OUT), self.reasons.get(index, ""))
            for index, name in enumerate(self.start.names)
        ]


def _never_a_feature(column: Table, name: str) -> str | None:
    key, said = column_key(name), words(name)
    if said[-1:] in (["reward"], ["rewards"]):
        return "rewards are never used"
    if UNNAMED.fullmatch(name):
        return "it numbers the rows"
    if not (INDEX.fullmatch(key) or COUNTER.fullmatch(key) or ID.fullmatch(" ".join(said))):
        return None
    cells = column.take(slice(2000)).coded("")[1]
    if ID.fullmatch(" ".join(said)):
        is_measured = set(cells) == {"0", "1"} and said[0] in ("has", "is")
        is_measured |= any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells)
        return None if is_measured else "it is named like an id"
    if len(cells) < max(min(len(column), 2000), 3) or not all(map(str.isdecimal, cells)):
        return None
    counts = cells in ([str(x) for x in range(first, first + len(cells))] for first in (0, 1))
    return "it numbers the rows" if INDEX.fullmatch(key) or (counts and name != "x") else None


def reading_table(rows: Sequence[tuple[str, str, str, str]], notes: Sequence[str]) -> pd.DataFrame:
    """Make `Demonstration.reading`."""
    table = pd.DataFrame(rows, columns=["file", "column", "taken_for", "why"])
    table.attrs["notes"] = list(notes)
    return table


def words(name: str) -> list[str]:
    """Split a name such as `modelScore` or `model_score` into its words, without any digits."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
