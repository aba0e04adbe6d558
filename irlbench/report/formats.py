"""A table's cells as Markdown, LaTeX and HTML. Users' text stays text in each."""

import re
import textwrap
from collections.abc import Collection
from html import escape
from typing import NamedTuple

from pylatexenc.latexencode import unicode_to_latex

# Letters that LaTeX's default font encoding lacks, or prints as something else.
FONT_ENCODINGS = {"T2A": "[\u0400-\u04ff]", "T1": "[|«»‹›„‚ÞþÐðĐđŊŋĄąĘęĮįŲų]"}
CYRILLIC_PACKAGE = "% Needs \\usepackage[T2A,T1]{fontenc}\n"

# Its text, and whether it is bold.
Cell = tuple[str, bool]


class Grid(NamedTuple):
    """`numeric` has an entry for each column, and `rules` the rows that have a line above them."""

    header: list[str]
    rows: list[list[Cell]]
    numeric: list[bool]
    rules: Collection[int]

    @property
    def head(self) -> list[Cell]:
        return [(name, False) for name in self.header]


def markdown(grid: Grid) -> str:
    """With pipes."""

    def cell(text: str, bold: bool) -> str:
        escaped = re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", " ".join(text.split()))
        return f"**{escaped}**" if bold else escaped

    rows = [grid.head, [("---", False)] * len(grid.header), *grid.rows]
    return "".join(f"| {' | '.join(cell(*each) for each in row)} |\n" for row in rows)


def latex(grid: Grid, note: str) -> str:
    """A tabular, with the note as a comment below it, ready for a caption."""

    def line(cells: list[Cell]) -> str:
        # The empty group keeps a leading [ or * from being read as part of the last line's end.
        return "{}" + " & ".join(_latex_cell(*cell) for cell in cells) + " \\\\\n"

    alignment = "".join("r" if numeric else "l" for numeric in grid.numeric)
    body = "".join(
        ("\\hline\n" if index in grid.rules else "") + line(row)
        for index, row in enumerate(grid.rows)
    )
    rows = f"\\hline\n{line(grid.head)}\\hline\n{body}\\hline\n"
    needs = CYRILLIC_PACKAGE if r"\fontencoding{T2A}" in rows else ""
    comment = "".join(f"% {x}\n" for x in textwrap.wrap(_latex_cell(note, False), 100))
    return f"{needs}\\begin{{tabular}}{{{alignment}}}\n{rows}\\end{{tabular}}\n{comment}"


def html(grid: Grid) -> str:
    """Columns of numbers have the class `number`, and ruled rows the class `rule`."""

    def line(tag: str, cells: list[Cell], ruled: bool = False) -> str:
        parts = ['<tr class="rule">' if ruled else "<tr>"]
        for (text, bold), numeric in zip(cells, grid.numeric, strict=True):
            content = f"<strong>{escape(text)}</strong>" if bold else escape(text)
            parts.append(f'<{tag} class="number">' if numeric else f"<{tag}>")
            parts.append(f"{content}</{tag}>")
        return "".join(parts) + "</tr>\n"

    body = "".join(line("td", row, index in grid.rules) for index, row in enumerate(grid.rows))
    return f"<table>\n<thead>{line('th', grid.head)}</thead>\n<tbody>\n{body}</tbody>\n</table>"


def _latex_cell(text: str, bold: bool) -> str:
    text = " ".join(text.split())
    if marked := re.fullmatch(r"([-+.,e\d ±]+)([*†]+)", text):
        # A mark takes no room, so that the digits stay aligned.
        return f"{_latex_cell(marked[1], bold)}\\rlap{{{_latex_cell(marked[2], False)}}}"
    if measured := re.fullmatch(r"([-+.,e\d]+) ± (.*)", text):
        return f"{_latex_cell(measured[1], bold)} $\\pm$ {_latex_cell(measured[2], False)}"
    escaped = unicode_to_latex(text, unknown_char_policy="unihex", unknown_char_warning=False)
    needed = [name for name, letters in FONT_ENCODINGS.items() if re.search(letters, text)]
    if needed:
        escaped = f"{{\\fontencoding{{{needed[0]}}}\\selectfont {escaped}}}"
    return f"\\textbf{{{escaped}}}" if bold else escaped
