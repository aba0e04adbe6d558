"""Draw the manual's pictures again, by running the pages that show them."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from helpers import run_examples

DOCS = Path(__file__).parent.absolute()
PAGES = ("index.md", "study.md", "audit.md")

if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            run_examples((DOCS / page).read_text())
            for name in re.findall(r"\]\(figures/(.+?)\)", (DOCS / page).read_text()):
                shutil.copy(min(Path().rglob(name)), DOCS / "figures")
            os.chdir(DOCS)
