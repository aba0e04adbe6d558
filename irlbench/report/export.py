"""Tables as CSV, Markdown and LaTeX, figures as PDF and PNG, and the page."""

import re
from pathlib import Path

from irlbench.io.files import written_atomically
from irlbench.report.findings import Findings
from irlbench.report.page import page
from irlbench.report.style import rendered
from irlbench.store.results import Results, write_frame


def export(results: Results, findings: Findings) -> None:
    """Write them all into the results' folder."""
    folder, images = results.folder, {}
    for table in findings.tables:
        write_frame(folder / "tables" / f"{table.name}.csv", table.frame)
        _write(folder / "tables" / f"{table.name}.md", table.to_markdown().encode())
        _write(folder / "tables" / f"{table.name}.tex", table.to_latex().encode())
    for picture in findings.pictures:
        images[picture.name] = rendered(picture.figure, "png")
        picture.figure.set_layout_engine("none")  # laying it out is half of the work
        # A name may hold a method's settings.
        stem = re.sub(r"[^\w.=-]+", "_", picture.name)[:150]
        _write(folder / "figures" / f"{stem}.png", images[picture.name])
        _write(folder / "figures" / f"{stem}.pdf", rendered(picture.figure, "pdf"))
    _write(folder / "report.html", page(results, findings, images).encode())


def _write(path: Path, content: bytes) -> None:
    with written_atomically(path) as temporary:
        temporary.write_bytes(content)
