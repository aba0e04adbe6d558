"""The docs' examples run, their links lead somewhere, and they leave out no key and no name."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml
from helpers import BLOCK, run_command, run_examples

import irlbench
from irlbench.catalog import CATALOG, default_settings
from irlbench.cli.keys import PLAIN_KEYS
from irlbench.cli.planning import plan_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A guide shows these by the functions that return them.
RESULT_TYPES = {"Answers", "Directions", "Results", "Table"}
MAIN_JOB = "estimator=bayes d=6"
COMMAND = re.compile(r"python -m irlbench ([^`\n]*=[^`\n]*)")


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text().replace("\\\n", ""))
    return [code for _, language, code in found if language in languages]


GUIDES = [page for page in PAGES if blocks(page, "python", "bash")]
# Commands in `sh` blocks are of full size. Those with a launcher or a log have tests of their own.
LONG_COMMANDS = {
    " ".join(shlex.split(line, comments=True)): shlex.split(line, comments=True)
    for page in PAGES
    for line in COMMAND.findall("".join(blocks(page, "sh")))
    if not re.search(r"hydra/launcher|data\.log", line)
}


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
@pytest.mark.system
def test_a_guides_examples_run_and_draw_its_pictures(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_examples(page.read_text())
    for name in re.findall(r"\]\(figures/(.+?)\)", page.read_text()):
        assert list(tmp_path.rglob(name)), name


@pytest.mark.parametrize(
    "command",
    [pytest.param(x, marks=[] if x == MAIN_JOB else pytest.mark.system) for x in LONG_COMMANDS],
)
def test_a_long_command_runs_when_shrunk(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    smaller = ["keep=0", "compare=[]", "workers=1", "trials=1", "d=3", "n_arms=40"]
    run_command([*LONG_COMMANDS[command], *smaller, "demonstrator.phases=3"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_compose(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
    for command in COMMAND.findall(text) if page not in GUIDES else []:
        words = shlex.split(command, comments=True)
        if study := re.fullmatch(r"experiment=(\w+)", command):  # which has hundreds of cells
            assert (ROOT / f"conf/experiment/{study[1]}.yaml").exists()
        elif not re.search(r"data\.|instance\.path|…", command):
            assert plan_command([word for word in words if word != "-m"], "-m" in words).plan.jobs
    # A block in any other language would go unrun.
    assert {x for _, x, _ in BLOCK.findall(text)} <= {"python", "bash", "sh", "yaml", "latex"}


def test_the_reference_has_every_key_and_no_other():
    config = yaml.safe_load((ROOT / "conf/config.yaml").read_text())
    keys = set(config) - {"defaults", "hydra", "data", "report"} | set(PLAIN_KEYS)
    keys |= {f"{group}.{key}" for group in ("data", "report") for key in config[group]}
    for group, names in CATALOG.items():
        keys |= {f"{group}.{key}" for name in names for key in default_settings(group, name)}
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/keys.md").read_text(), re.MULTILINE)
    assert (ROOT / "docs/keys.md").read_text() == runpy.run_path(ROOT / "docs/keys.py")["page"]()
    assert set(re.findall(r"`(?!hydra)([\w.]+)`", " ".join(first_cells))) == keys


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE))
    assert {*irlbench.__all__, "Assumptions", "Play", "RidgeLearner"} <= listed
    guides = "".join(page.read_text() for page in PAGES if page.name not in ("api.md", "README.md"))
    assert not [name for name in listed - RESULT_TYPES if name not in guides]
