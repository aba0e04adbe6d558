"""What a study found, apart from the form in which it is shown."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import pandas as pd

from irlbench.report import formats
from irlbench.report.style import tidy_ticks


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`name` is the stem of its files.

    `bold` and `marks` pick cells by row number and column name. A line is drawn above each row in `rules`.
    With `padded`, numbers keep their trailing zeros. In LaTeX, the standard `errors` follow their cells.
    """

    name: str
    title: str
    frame: pd.DataFrame
    note: str = ""
    bold: Collection[tuple[int, str]] = ()
    marks: Mapping[tuple[int, str], str] = field(default_factory=dict)
    rules: Collection[int] = ()
    padded: bool = False
    errors: Mapping[tuple[int, str], float] = field(default_factory=dict)

    def text(self, most: int | None = None) -> list[list[str]]:
        """The cells of the first `most` rows."""
        rows = self.frame.iloc[:most].astype(object).itertuples(index=False)
        return [
            [
                as_cell(value, self.padded) + self.marks.get((index, name), "")
                for name, value in zip(self.frame.columns, row, strict=True)
            ]
            for index, row in enumerate(rows)
        ]

    def cells(self, most: int | None = None) -> list[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is bold."""
        return [
            [(text, (index, name) in self.bold) for name, text in zip(self.frame, row, strict=True)]
            for index, row in enumerate(self.text(most))
        ]

    def numeric(self) -> list[bool]:
        """Which columns hold numbers."""
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]

    def to_latex(self) -> str:
        """A tabular that needs no package, unless a comment at its top names one."""
        errors = {place: x for place, x in self.errors.items() if pd.notna(x)}
        marks = {x: f" ± {error:.2g}{self.marks.get(x, '')}" for x, error in errors.items()}
        note = f"{self.title}. {self.note}" + " After ± stands the standard error." * bool(errors)
        return formats.latex(replace(self, marks={**self.marks, **marks})._grid(), note)

    def to_markdown(self) -> str:
        """A table in which users' text stays text."""
        return formats.markdown(self._grid())

    def to_html(self, most: int | None = None) -> str:
        """The first `most` rows."""
        return formats.html(self._grid(most))

    def __repr__(self) -> str:
        return f"{self.title}\n{pd.DataFrame(self.text(), columns=self.frame.columns).to_string(index=False)}"

    def _repr_html_(self) -> str:
        return f"{self.to_html()}<p>{escape(self.note)}</p>"

    def _grid(self, most: int | None = None) -> formats.Grid:
        return formats.Grid(
            list(map(str, self.frame)), self.cells(most), self.numeric(), self.rules
        )


@dataclass(frozen=True, eq=False)
class Picture:
    """`figure` is Matplotlib's."""

    name: str
    title: str
    figure: Any
    note: str = ""

    def __post_init__(self) -> None:
        tidy_ticks(self.figure)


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


def as_cell(value: Any, padded: bool = False) -> str:
    """Three significant digits, and whole numbers in full."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (not isinstance(value, list) and pd.isna(value)):
        return ""
    if isinstance(value, float):
        digits = 4 if 1 <= value < 1.1 else 3  # R̂ shows in the third decimal
        if 100 <= abs(value) < 1e15:
            return f"{value:,.0f}"
        return format(value, f"#.{digits}g" if padded else f".{digits}g").rstrip(".")
    return f"{value:,}" if isinstance(value, int) and abs(value) >= 10_000 else str(value)
