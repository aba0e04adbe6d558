"""What each column of a file was taken for, and how a column is found by its name."""

import re
from collections.abc import Sequence

import pandas as pd

from irlbench.core import InputError
from irlbench.core.checks import suggestion
from irlbench.io.layout import column_key
from irlbench.io.tables import Table

LEFT_OUT = "left out"
ROW_NUMBERS = re.compile(
    r"|unnamed:.*|\.\.\.\d+|c0|(index)?level\d+|row(id|names?|num(ber)?|nr|index)"
)
ID = re.compile(
    r"(.* )?(id|uid|uuid|idx|sku)|(user|item|product|movie|session|request|offer|arm)id"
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
        """Give the other columns' names, but leave out those that their names alone rule out."""
        for index, name in enumerate(self.start.names):
            if index in self.taken:
                continue
            if words(name)[-1:] in (["reward"], ["rewards"]):
                self.reasons[index] = "rewards are never used"
            elif ROW_NUMBERS.fullmatch(column_key(name)):
                self.reasons[index] = "it numbers the rows"
            elif ID.fullmatch(" ".join(words(name))) or column_key(name) == "arm":
                self.reasons[index] = "it is named like an id"
        decided = self.taken | self.reasons
        return {x: name for x, name in enumerate(self.start.names) if x not in decided}

    def rows(self, role: str) -> list[tuple[str, str, str, str]]:
        """Give a row for each column."""
        return [
            (role, name, self.taken.get(index, LEFT_OUT), self.reasons.get(index, ""))
            for index, name in enumerate(self.start.names)
        ]


def reading_table(rows: Sequence[tuple[str, str, str, str]], notes: Sequence[str]) -> pd.DataFrame:
    """Make `Demonstration.reading`."""
    table = pd.DataFrame(rows, columns=["file", "column", "taken_for", "why"])
    table.attrs["notes"] = list(notes)
    return table


def words(name: str) -> list[str]:
    """Split a name such as `modelScore` or `model_score` into its words, without any digits."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
