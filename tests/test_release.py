"""A program that follows the last release's guides still works. They are taken from git."""

import re
import subprocess

import pytest
from helpers import BLOCK, run_examples

import irlbench
from benchmarks.release import CHECKOUT, RELEASE
from irlbench.cli.keys import check_key
from irlbench.cli.main import main


def git(*words):
    done = subprocess.run(["git", *words], cwd=CHECKOUT, capture_output=True, encoding="utf-8")
    if done.returncode:
        pytest.skip(f"this copy lacks the history that holds {RELEASE}")
    return done.stdout


def run_here(words):
    assert main(words) == 0, words


def runnable(text):
    return [block for block in BLOCK.findall(text) if block[0] or block[1] in ("python", "bash")]


@pytest.mark.system
@pytest.mark.usefixtures("blank_figures")
def test_its_guides_run(tmp_path, monkeypatch):
    """A guide whose examples are still today's is run by the tests of the docs."""
    names = [
        x for x in git("ls-tree", "--name-only", RELEASE, "docs/").split() if x.endswith(".md")
    ]
    assert sum(bool(runnable(git("show", f"{RELEASE}:{name}"))) for name in names) >= 10
    today = {x for page in (CHECKOUT / "docs").glob("*.md") for x in runnable(page.read_text())}
    for number, name in enumerate(names):
        if not {*runnable(text := git("show", f"{RELEASE}:{name}"))} <= today:
            (folder := tmp_path / str(number)).mkdir()
            monkeypatch.chdir(folder)
            monkeypatch.syspath_prepend(folder)
            run_examples(text, run_here)


def test_its_keys_and_names_are_still_known():
    first_cells = re.findall(r"^\| (`.*?) \|", git("show", f"{RELEASE}:docs/keys.md"), re.MULTILINE)
    for key in re.findall(r"`(?!estimators`)([\w.]+)`", " ".join(first_cells)):
        check_key(key)
    names = re.findall(
        r"^::: irlbench\.(\w+)$", git("show", f"{RELEASE}:docs/api.md"), re.MULTILINE
    )
    assert len(names) > 30 and set(names) <= set(irlbench.__all__)
