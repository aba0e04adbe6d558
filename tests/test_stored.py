"""What each release stored still opens, resumes and means the same. The folders are in `stored/`."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlbench
from irlbench.catalog import CATALOG
from irlbench.cli.main import main
from irlbench.cli.planning import plan_command
from irlbench.running import tasks
from irlbench.running.jobs import identity
from irlbench.running.trials import make_trial

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("blank_figures")]
STORED = Path(__file__).parent / "stored"
# For each named learner: a command, the hash of its cell, and a digest of its first trial's log.
PINNED = json.loads((STORED / "learners.json").read_text())


def pins(words):
    cell = plan_command(words, False).plan.jobs[0].cell
    log = make_trial(cell, 0).demonstration.log
    digest = hashlib.sha256()
    for name in ("pulls", "eliminated") if hasattr(log, "eliminated") else ("pulled", "pairs"):
        if getattr(log, name) is not None:
            digest.update(np.ascontiguousarray(getattr(log, name), "<i8").tobytes())
    return {"command": words, "cell": identity(cell), "log": digest.hexdigest()[:16]}


@pytest.mark.parametrize("name", PINNED)
@pytest.mark.system
def test_a_learner_keeps_its_hash_and_its_simulated_log(name):
    assert pins(PINNED[name]["command"]) == PINNED[name]


def test_every_learner_that_can_be_simulated_is_pinned():
    assert set(CATALOG["demonstrator"]) - {"auto"} <= {name.split()[0] for name in PINNED}


@pytest.mark.parametrize("name", ["format-1", "format-1-doubts", "format-2"])
def test_a_stored_folder_resumes_without_computing_anything(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "inputs", tmp_path / "inputs"))
    monkeypatch.setattr(tasks, "make_trial", lambda *_: pytest.fail("a trial was computed"))
    folder = shutil.copytree(STORED / name, Path.cwd() / name)
    before = irlbench.load(folder)
    records = {path: path.read_bytes() for path in folder.glob("records/*/*.json")}
    assert main(json.loads((folder / "run.json").read_text())["commands"][0]["arguments"]) == 0
    assert {path: path.read_bytes() for path in folder.glob("records/*/*.json")} == records
    assert len(before.table) == len(records)
    pd.testing.assert_frame_equal(irlbench.load(folder).table, before.table)


@pytest.mark.parametrize("name", ["format-2", "format-2-audit"])
def test_a_stored_folder_opens_whole(name):
    results = irlbench.load(STORED / name)
    for loaded, file in ((results.table, "results.csv"), (results.estimates, "estimates.csv")):
        written = pd.read_csv(STORED / name / file, dtype={"cell": str})
        numbers = written.select_dtypes("number").dropna(axis=1, how="all")
        assert set(written) <= set(loaded)
        np.testing.assert_allclose(loaded[list(numbers)].astype(float), numbers)
