"""A run replaces no one else's file, loses no good row, runs no stranger's code, and exposes nothing."""

import json
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
from helpers import CHEAP

import irlbench
from irlbench import InputError
from irlbench.cli.main import main
from irlbench.running import tasks

pytestmark = pytest.mark.usefixtures("blank_figures")
PLUGIN = """
import pathlib, numpy as np
pathlib.Path(__file__).with_suffix(".ran").touch()

def estimate(demonstration, rng):
    return np.full(demonstration.arms.d, {})
"""
RING = """
import numpy as np

def draw(d, n_arms, rng):
    return rng.normal(size=(n_arms, d)), np.full(d, {})
"""
LOG = "arm,group\n" + "a,Ines\nb,Ines\na,Ines\nb,Olu\na,Olu\n"
AUDIT = ("demonstrator=softmax", "estimator=logit", "compare=[]")
MINE = (*CHEAP, "compare=[mine.py]", "keep=0")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def means(cli, estimator="mine"):
    rows = irlbench.load(cli.folder).estimates.query("estimator == @estimator")
    return rows.groupby("trial")["mean"].first().tolist()


@pytest.mark.parametrize("name", ["results.csv", "report.html", "trials/0/log.csv", "irlbench.log"])
def test_a_folder_with_files_in_the_way_is_refused_untouched(cli, name):
    (cli.folder / name).parent.mkdir(parents=True)
    (cli.folder / name).write_text(LOG)
    cli(f"data.log={cli.folder / name}", *AUDIT, status=2)
    assert "did not write" in cli.err and contents(cli.folder) == {cli.folder / name: LOG.encode()}


def test_only_a_table_that_is_in_the_way_stops_the_report(cli):
    (cli.folder / "tables").mkdir(parents=True)
    for name in ("summary.csv", "mine.csv"):
        (cli.folder / "tables" / name).write_text("mine")
    cli(*CHEAP, "trials=1", status=2)
    assert "summary.csv" in cli.err and set(contents(cli.folder / "tables").values()) == {b"mine"}
    (cli.folder / "tables/summary.csv").unlink()
    cli(*CHEAP, "trials=1")
    assert (cli.folder / "tables/mine.csv").read_text() == "mine"


def test_every_stored_trial_is_recomputed(cli):
    Path("mine.py").write_text(PLUGIN.format(1))
    cli(*MINE, "trials=7", "keep=6")
    Path("mine.py").write_text(PLUGIN.format(2))
    cli(*MINE, "trials=2", "recompute=mine")
    assert means(cli) == [2] * 7 and len(list(cli.folder.glob("trials/*/log.csv"))) == 6


@pytest.mark.parametrize("value", ["typo", "2 if rng.random() < 0.6 else typo"])
def test_good_rows_stay_unless_all_their_replacements_are_good(cli, value):
    Path("mine.py").write_text(PLUGIN.format(1))
    cli(*MINE, "trials=7")
    Path("mine.py").write_text(PLUGIN.format(value))
    cli(*MINE, "trials=7", "recompute=mine", status=1)
    assert "typo" in cli.err and means(cli) == [1] * 7
    assert "NameError" in (cli.folder / "irlbench.log").read_text()


def test_an_interrupted_recompute_loses_nothing_and_goes_on(cli, monkeypatch):
    Path("mine.py").write_text(PLUGIN.format(1))
    cli(*MINE, "trials=4")
    Path("mine.py").write_text(PLUGIN.format(2))
    make, made = tasks.make_trial, []

    def interrupted_once(cell, number):
        made.append(number)
        if len(made) == 3:
            raise KeyboardInterrupt
        return make(cell, number)

    monkeypatch.setattr(tasks, "make_trial", interrupted_once)
    cli(*MINE, "trials=4", "recompute=mine", status=130)
    assert means(cli) == [1] * 4
    cli(*MINE, "trials=4", "recompute=mine")
    assert means(cli) == [2] * 4 and made == [0, 1, 2, 2, 3]


def test_a_recomputed_instance_keeps_the_methods_that_the_command_leaves_out(cli):
    Path("ring.py").write_text(RING.format(0.5))
    Path("mine.py").write_text(PLUGIN.format(1))
    before = cli(*MINE, "instance=ring.py", "compare=[mine.py,prior]", "trials=3")
    Path("ring.py").write_text(RING.format(0.25))
    cli(*MINE, "instance=ring.py", "compare=[]", "trials=1", "recompute=ring", status=2)
    assert "Name" in cli.err and "mine.py" in cli.err
    after = cli(*MINE, "instance=ring.py", "trials=1", "recompute=ring")
    pd.testing.assert_frame_equal(after[["trial", "estimator"]], before[["trial", "estimator"]])
    assert set(cli.read("estimates.csv")["truth"]) == {0.25}


def test_a_plugin_that_is_edited_during_a_run_stops_it(cli):
    editing = "pathlib.Path(__file__).write_text('def estimate(d, rng): return [9, 9, 9]') and 1"
    Path("mine.py").write_text(PLUGIN.format(editing))
    cli(*MINE, "trials=3", status=2)
    assert "changed during the run" in cli.err and 9 not in means(cli)


@pytest.mark.parametrize(("file", "text"), [("mine.py", PLUGIN), ("ring.py", RING)])
@pytest.mark.system
def test_two_versions_of_a_plugin_are_never_averaged(cli, file, text):
    Path("mine.py").write_text(PLUGIN.format(1))
    Path("ring.py").write_text(RING.format(1))
    words = ("-m", *MINE, "instance=ring.py", "trials=2", "d=2,3")
    cli(*words, "seed=0,1")
    Path(file).write_text(text.format(3))
    cli(*words, "seed=2,3")
    wide = cli.read("tables/sweep.csv")
    assert "seed" not in wide.to_csv() and wide["method"].str.startswith("mine").sum() == 2


def test_replay_runs_only_unchanged_code_that_the_caller_names(cli):
    Path("mine.py").write_text(PLUGIN.format(1))
    cli(*MINE, "trials=1")
    shutil.copy("mine.py", "copy.py")
    Path("mine.py").write_text(PLUGIN.format(2))
    Path("mine.ran").unlink()
    with pytest.raises(InputError, match="runs no code that only a folder names"):
        irlbench.replay(cli.folder, estimator="mine")
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        irlbench.replay(cli.folder, estimator="mine", code=["mine.py"])
    assert irlbench.replay(cli.folder, 0, "mine", code=["copy.py"]).theta.tolist() == [1, 1, 1]
    assert main(["--report", str(cli.folder)]) == 0 and not Path("mine.ran").exists()


@pytest.mark.parametrize("key", ["instance", "instance_file", "truth.model", "demonstrator_file"])
def test_no_key_of_a_folder_makes_replay_run_a_file(cli, key):
    cli(*CHEAP, "trials=1")
    Path("other.py").write_text(PLUGIN.format(1))
    manifest = json.loads((cli.folder / "run.json").read_text())
    next(iter(manifest["cells"].values()))["settings"][key] = str(Path("other.py").absolute())
    (cli.folder / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="runs no code"):
        irlbench.replay(cli.folder)
    assert not Path("other.ran").exists()


@pytest.mark.parametrize("private", [None, "patients", "patients/log.csv"])
def test_outputs_are_no_more_readable_than_the_log(cli, tmp_path, private):
    def readable():
        modes = {path.stat().st_mode for path in contents(cli.folder) if path.name != ".lock"}
        return {bool(mode & (stat.S_IRGRP | stat.S_IROTH)) for mode in modes}

    Path("patients").mkdir()
    Path("patients/log.csv").write_text(LOG)
    if private:
        Path(private).chmod(0o700)
    cli(f"data.log={tmp_path / 'patients/log.csv'}", *AUDIT)
    assert main(["--report", str(cli.folder)]) == 0 and readable() == {private is None}
    page = (cli.folder / "report.html").read_text()
    assert "data.log=log.csv" in page and "patients" not in page and tmp_path.name not in page
    assert "How the files were read" in page and "How the files were read" in cli.out
    Path("patients/log.csv").chmod(0o600)
    cli(f"data.log={tmp_path / 'patients/log.csv'}", *AUDIT)
    assert readable() == {False}


def test_rows_of_a_log_that_was_once_read_otherwise_are_not_resumed(cli):
    Path("log.csv").write_text(LOG)
    cli("data.log=log.csv", *AUDIT)
    manifest = json.loads((cli.folder / "run.json").read_text())
    del next(iter(manifest["cells"].values()))["reading"]
    (cli.folder / "run.json").write_text(json.dumps(manifest))
    (cli.folder / "trials/1/log.csv").write_text("arm,pulls\na,1\nb,1\n")
    cli("data.log=log.csv", *AUDIT, status=2)
    assert "read the log differently" in cli.err and "recompute=softmax" in cli.err
    cli("data.log=log.csv", *AUDIT, "recompute=softmax")
    assert (cli.folder / "trials/1/log.csv").read_text() == "arm,pulls\nb,1\na,1\n"


def test_recompute_changes_nothing_but_what_it_names(cli):
    Path("ring.py").write_text(RING.format(0.5))
    cli(*CHEAP, "instance=ring.py", "trials=1")
    cli(*CHEAP, "instance=ring.py", "trials=1", "d=4", "recompute=ring", status=2)
    assert "d was 3" in cli.err


def test_recompute_leaves_a_cell_of_another_config_alone(cli):
    Path("own/demonstrator").mkdir(parents=True)
    for name, phases in (("short", 2), ("long", 3)):
        text = f"defaults: [phased_elimination, _self_]\nphases: {phases}"
        Path(f"own/demonstrator/{name}.yaml").write_text(text)
    words = ("-cd", "own", "-m", "d=3", "n_arms=40", "estimator=lp", "compare=[]", "trials=1")
    cli(*words, "demonstrator=short,long")
    assert set(cli(*words, "demonstrator=short", "recompute=phased_elimination")["phases"]) == {
        2,
        3,
    }


def test_an_answer_is_not_replaced_by_a_refusal(cli):
    Path("mine.py").write_text(PLUGIN.format(1))
    cli(*MINE, "trials=2")
    Path("mine.py").write_text(
        "import irlbench\ndef estimate(*_): raise irlbench.Unsupported('no')"
    )
    cli(*MINE, "trials=2", "recompute=mine", status=1)
    assert means(cli) == [1, 1]


def test_a_file_among_a_runs_trials_is_not_replaced(cli):
    cli(*CHEAP, "trials=1")
    (cli.folder / "trials/1").mkdir()
    (own := cli.folder / "trials/1/log.csv").write_text(LOG)
    cli(*CHEAP, "trials=2", status=2)
    assert "did not write" in cli.err and own.read_text() == LOG
    cli(f"data.log={own}", *AUDIT, "recompute=softmax", status=2)
    assert "is an input" in cli.err


def test_two_plugins_of_one_name_each_get_their_own_helper(cli):
    for folder, size in (("one", 1), ("two", 50)):
        Path(folder).mkdir()
        Path(folder, "util.py").write_text(f"SIZE = {size}")
        Path(folder, "mine.py").write_text(
            "def estimate(*_):\n import util\n return [util.SIZE] * 3"
        )
    cli("-m", *CHEAP, "estimator=one/mine.py,two/mine.py", "trials=1")
    assert set(cli.read("estimates.csv").query("estimator == 'mine'")["mean"]) == {1, 50}


def test_a_helper_that_no_hash_covers_gives_no_result(cli):
    Path("unseen.py").write_text("SIZE = 1")
    Path("mine.py").write_text("def estimate(*_): return [__import__('un' + 'seen').SIZE] * 3")
    assert "cannot follow" in cli(*MINE, "trials=1", status=1).set_index("method")["detail"]["mine"]
