"""Tables as CSV, Markdown and LaTeX, figures as PDF and PNG, and the page."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from irlbench.io.files import written_atomically
from irlbench.report.findings import Findings
from irlbench.report.page import page
from irlbench.report.style import rendered
from irlbench.store.folder import Store
from irlbench.store.results import Results, write_frame


def report_files(results: Results, findings: Findings) -> dict[str, pd.DataFrame | bytes]:
    """Give the content of each file, by its name in the results' folder."""
    files: dict[str, Any] = {}
    for table in findings.tables:
        files[f"tables/{table.name}.csv"] = table.frame
        files[f"tables/{table.name}.md"] = table.to_markdown().encode()
        files[f"tables/{table.name}.tex"] = table.to_latex().encode()
    images = {}
    for picture in findings.pictures:
        # A name may hold a method's settings.
        stem = re.sub(r"[^\w.=-]+", "_", picture.name)[:150]
        images[picture.name] = files[f"figures/{stem}.png"] = rendered(picture.figure, "png")
        picture.figure.set_layout_engine("none")  # laying it out is half of the work
        files[f"figures/{stem}.pdf"] = rendered(picture.figure, "pdf")
    return files | {"report.html": page(results, findings, images).encode()}


def export(store: Store, files: Mapping[str, pd.DataFrame | bytes]) -> None:
    """Write the files, unless one would replace a file that irlbench did not write."""
    store.claim(files)
    for name, content in files.items():
        if isinstance(content, bytes):
            with written_atomically(store.folder / name) as temporary:
                temporary.write_bytes(content)
        else:
            write_frame(store.folder / name, content)
