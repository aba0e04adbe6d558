"""What a study found, apart from the form in which it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    """`name` is the stem of its files."""

    name: str
    title: str
    frame: pd.DataFrame
    note: str = ""

    def text(self, most: int | None = None) -> list[list[str]]:
        """The cells of the first `most` rows."""
        rows = self.frame.iloc[:most].astype(object).itertuples(index=False)
        return [list(map(as_cell, row)) for row in rows]

    def numeric(self) -> list[bool]:
        """Which columns hold numbers."""
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]


@dataclass(frozen=True, eq=False)
class Picture:
    """`figure` is Matplotlib's."""

    name: str
    title: str
    figure: Any
    note: str = ""


@dataclass(frozen=True, eq=False)
class Findings:
    """`headline` says it in plain sentences."""

    title: str
    headline: Sequence[str] = ()
    blocks: Sequence[Table | Picture] = ()

    @property
    def tables(self) -> list[Table]:
        """Those that have rows."""
        return [block for block in self.blocks if isinstance(block, Table) and len(block.frame)]

    @property
    def pictures(self) -> list[Picture]:
        """The blocks that are figures."""
        return [block for block in self.blocks if isinstance(block, Picture)]


def as_cell(value: Any) -> str:
    """Three significant digits, and whole numbers in full."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (not isinstance(value, list) and pd.isna(value)):
        return ""
    if isinstance(value, float):
        digits = 4 if 1 <= value < 1.1 else 3  # R̂ shows in the third decimal
        return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return f"{value:,}" if isinstance(value, int) and abs(value) >= 10_000 else str(value)
