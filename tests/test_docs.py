"""The guides' examples run, and every other command in the docs is a valid one."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import run_examples

from irlbench.cli.planning import plan_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = (
    "your-log.md",
    "real-systems.md",
    "python.md",
    "your-model.md",
    "plug-ins.md",
    "sweeps.md",
)
COMMAND = re.compile(r"python -m irlbench ([^`\n]*=[^`\n]*)")


@pytest.mark.parametrize("name", GUIDES)
def test_a_guides_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_examples(ROOT / "docs" / name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_compose(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
    for command in COMMAND.findall(text) if page.name not in GUIDES else []:
        words = shlex.split(command, comments=True)
        if not re.search(r"data\.|instance\.path|…", command):
            assert plan_command([word for word in words if word != "-m"], "-m" in words).plan.jobs
