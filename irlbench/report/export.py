"""Tables as CSV, Markdown and LaTeX, figures as PDF and PNG, and the page."""

import re
from pathlib import Path

from pylatexenc.latexencode import unicode_to_latex

from irlbench.io.files import written_atomically
from irlbench.report.findings import Findings, Table
from irlbench.report.page import page
from irlbench.report.style import rendered
from irlbench.store.results import Results, write_frame

# Letters that LaTeX's default font encoding lacks, or prints as something else.
FONT_ENCODINGS = {"T2A": "[\u0400-\u04ff]", "T1": "[|«»‹›„‚ÞþÐðĐđŊŋĄąĘęĮįŲų]"}
CYRILLIC_PACKAGE = "% Needs \\usepackage[T2A,T1]{fontenc}\n"


def export(results: Results, findings: Findings) -> None:
    """Write them all into the results' folder."""
    folder, images = results.folder, {}
    for table in findings.tables:
        write_frame(folder / "tables" / f"{table.name}.csv", table.frame)
        _write(folder / "tables" / f"{table.name}.md", markdown(table).encode())
        _write(folder / "tables" / f"{table.name}.tex", latex(table).encode())
    for picture in findings.pictures:
        images[picture.name] = rendered(picture.figure, "png")
        _write(folder / "figures" / f"{picture.name}.png", images[picture.name])
        _write(folder / "figures" / f"{picture.name}.pdf", rendered(picture.figure, "pdf"))
    _write(folder / "report.html", page(results, findings, images).encode())


def markdown(table: Table) -> str:
    """A table in which users' text stays text."""

    def line(cells: list[str]) -> str:
        escaped = (
            re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", " ".join(c.split())) for c in cells
        )
        return f"| {' | '.join(escaped)} |\n"

    header = list(map(str, table.frame.columns))
    return "".join(map(line, [header, ["---"] * len(header), *table.text()]))


def latex(table: Table) -> str:
    """A tabular that needs no package, unless a comment at its top names one."""

    def line(cells: list[str]) -> str:
        # The empty group keeps a leading [ or * from being read as part of the last line's end.
        return "{}" + " & ".join(map(_latex_cell, cells)) + " \\\\\n"

    alignment = "".join("r" if numeric else "l" for numeric in table.numeric())
    header, body = line(list(map(str, table.frame.columns))), "".join(map(line, table.text()))
    rows = f"\\hline\n{header}\\hline\n{body}\\hline\n"
    needs = CYRILLIC_PACKAGE if r"\fontencoding{T2A}" in rows else ""
    return f"{needs}\\begin{{tabular}}{{{alignment}}}\n{rows}\\end{{tabular}}\n"


def _latex_cell(text: str) -> str:
    text = " ".join(text.split())
    escaped = unicode_to_latex(text, unknown_char_policy="unihex", unknown_char_warning=False)
    for encoding, letters in FONT_ENCODINGS.items():
        if re.search(letters, text):
            return f"{{\\fontencoding{{{encoding}}}\\selectfont {escaped}}}"
    return escaped


def _write(path: Path, content: bytes) -> None:
    with written_atomically(path) as temporary:
        temporary.write_bytes(content)
