"""Resuming, replaying and loading stored results."""

import errno
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CHEAP, SMALL
from processes import INTERRUPTIBLE, numbers, start, wait_until

import irlbench
from irlbench import InputError
from irlbench.cli.main import main
from irlbench.running import tasks
from irlbench.store.folder import FORMAT

pytestmark = pytest.mark.usefixtures("blank_figures")
STORED = Path(__file__).parent / "stored" / "format-1"
SWEEP = ("-m", *CHEAP, "instance=l1,l2", "compare=[paper,prior]", "trials=40", "keep=0")


@pytest.fixture
def computed(monkeypatch):
    calls, estimate = [], tasks.estimate_trial

    def counting(cell, number, trial, method):
        calls.append((number, getattr(method, "name", method)))
        return estimate(cell, number, trial, method)

    monkeypatch.setattr(tasks, "estimate_trial", counting)
    return calls


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    assert main([*SWEEP, "workers=1", f"hydra.sweep.dir={folder}"]) == 0
    return numbers(folder)


def test_only_what_is_missing_is_computed(cli, computed):
    first = cli(*CHEAP, "trials=2")
    computed.clear()
    pd.testing.assert_frame_equal(cli(*CHEAP, "trials=2"), first)
    assert computed == []
    cli(*CHEAP, "trials=3")
    assert {trial for trial, _ in computed} == {2}
    computed.clear()
    next(cli.folder.glob("records/*/1-lp.json")).write_text('{"row": ')
    assert len(cli(*CHEAP, "trials=3", "compare=[band]")) == 3 * 5
    assert sorted(computed) == [(0, "band"), (1, "band"), (1, "lp"), (2, "band")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("noise_sd=0.5", "noise_sd was 0.2, and is now 0.5"),
        ("estimators.paper.simplices=2", "simplices was 16"),
        ("-m", "sweep"),
    ],
)
def test_changed_settings_leave_the_results_untouched(cli, change, message):
    cli(*CHEAP, "trials=1")
    before = {path: path.read_bytes() for path in cli.folder.rglob("*.*")}
    cli(*CHEAP, "trials=1", change, status=2)
    assert message in cli.err
    assert {path: path.read_bytes() for path in cli.folder.rglob("*.*")} == before


def test_a_changed_input_file_is_refused_on_resume_and_on_replay(cli, tmp_path):
    files = shutil.copytree(
        STORED / "cells" / sorted(x.name for x in (STORED / "cells").iterdir())[0] / "trials/0",
        tmp_path / "in",
    )
    words = (
        f"data.arms={files / 'arms.csv'}",
        f"data.log={files / 'log.csv'}",
        "estimator=lp",
        "compare=[]",
    )
    cli(*words)
    (files / "arms.csv").write_text((files / "arms.csv").read_text().replace("x0", "price"))
    cli(*words, status=2)
    assert "the content of data.arms" in cli.err
    with pytest.raises(InputError, match="has changed"):
        irlbench.replay(cli.folder)


@pytest.mark.system
def test_a_full_disk_loses_nothing(cli, monkeypatch, reference):
    write, count = Path.write_text, iter(range(10**6))

    def filling(path, text, **options):
        if next(count) > 30:
            write(path, text[:9], **options)
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, text, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", filling)
        assert main([*SWEEP, "workers=1", f"hydra.run.dir={cli.folder}"]) == 1
    assert not list(cli.folder.rglob("*.tmp"))
    cli(*SWEEP)
    pd.testing.assert_frame_equal(numbers(cli.folder), reference)


@pytest.mark.slow
def test_a_sweep_that_is_killed_and_resumed_ends_the_same(tmp_path, reference):
    for stop, records in ((signal.SIGKILL, 20), (signal.SIGINT, 100)):
        process = start(tmp_path, *SWEEP, "workers=2", program=("-c", INTERRUPTIBLE))
        wait_until(lambda n=records: len(list(tmp_path.glob("records/*/*.json"))) >= n)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode != 0
    processes = [start(tmp_path, *SWEEP, "workers=1") for _ in range(2)]
    assert [process.communicate(timeout=300) and process.returncode for process in processes] == [
        0,
        0,
    ]
    pd.testing.assert_frame_equal(numbers(tmp_path), reference)


def test_order_and_the_compare_list_change_nothing(cli, reference):
    cli(*SWEEP, "instance=l2,l1", "estimator=prior", "compare=[band,paper,lp]", "trials=3")
    found = numbers(cli.folder).drop(index="band", level="estimator")
    pd.testing.assert_frame_equal(found, reference.loc[found.index])


@pytest.mark.quick
def test_the_stored_format_opens_whole(tmp_path):
    results = irlbench.load(STORED)
    assert len(results.table) == 2 * 2 * 4
    stored = pd.read_csv(STORED / "results.csv", dtype={"cell": str})
    np.testing.assert_allclose(results.table["rel_error"], stored["rel_error"])
    for cell in results.table["cell"].unique():
        draws = results.posterior(cell=cell).posterior["theta"]
        means = results.estimates.query("cell == @cell and trial == 0 and estimator == 'bayes'")[
            "mean"
        ]
        np.testing.assert_allclose(draws.mean(["chain", "draw"]), means)
    copy = shutil.copytree(STORED, tmp_path / "copy")
    assert main(["--report", str(copy)]) == 0
    assert "Trace and rank plots" in (copy / "report.html").read_text()


def test_any_row_is_replayed_from_the_manifest_alone(cli, tmp_path):
    cli("-m", *SMALL, "instance=l1,l2", "trials=2", "compare=[paper]", "keep=0")
    (tmp_path / "alone").mkdir()
    shutil.copy(cli.folder / "run.json", tmp_path / "alone")
    for (cell, method), rows in (
        irlbench.load(cli.folder).estimates.query("trial == 1").groupby(["cell", "method"])
    ):
        assert (
            irlbench.replay(tmp_path / "alone", 1, method, cell).theta.tolist()
            == rows["mean"].tolist()
        )


def test_a_folder_that_another_version_wrote_to_says_so(cli):
    cli(*CHEAP, "trials=1")
    assert "wrote to this folder" not in cli.err
    manifest = cli.folder / "run.json"
    manifest.write_text(manifest.read_text().replace(f'"{irlbench.__version__}"', '"0.0.1"'))
    cli(*CHEAP, "trials=2")
    assert f"irlbench 0.0.1 and {irlbench.__version__} wrote to this folder" in cli.err


def test_a_report_of_an_unfinished_folder_says_so(cli, capsys):
    cli(*CHEAP, "trials=2")
    assert "missing" not in cli.err
    for path in cli.folder.glob("records/*/1-*.json"):
        path.unlink()
    assert main(["--report", str(cli.folder)]) == 0
    assert "4 rows are missing" in capsys.readouterr().err


def test_a_folder_without_an_optional_key_keeps_its_cell(cli):
    words = "demonstrator=linucb", "estimator=best_arm", "compare=[]", "trials=1", "keep=0"
    # The hash of this cell's settings when they have no `demonstrator.alpha`.
    assert set(cli(*words)["cell"]) == {"294d0908fcb0"}
    cli(*words, "demonstrator.alpha=1", status=2)
    assert "alpha was None, and is now 1" in cli.err


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade irlbench"):
        irlbench.load(tmp_path)


def test_a_truncated_posterior_is_made_again_with_the_same_draws(cli):
    words = (*SMALL, "trials=1", "compare=[]")
    cli(*words)
    draws = irlbench.load(cli.folder).posterior().posterior["theta"].to_numpy()
    path = cli.folder / "trials/0/bayes.nc"
    whole = path.read_bytes()
    path.unlink()
    path.write_bytes(whole[:2000])
    with pytest.raises(InputError, match="damaged"):
        irlbench.load(cli.folder).posterior()
    cli(*words)
    assert (irlbench.load(cli.folder).posterior().posterior["theta"] == draws).all()


def test_a_file_system_without_flock_serves(cli, monkeypatch):
    def refused(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refused)
    assert set(cli(*CHEAP, "trials=1")["status"]) == {"ok"}


@pytest.mark.parametrize("finished", [0, 1])
def test_stored_trials_are_mentioned_only_if_there_are_some(cli, monkeypatch, finished):
    make = tasks.make_trial

    def interrupted(cell, number):
        if number == finished:
            raise KeyboardInterrupt
        return make(cell, number)

    monkeypatch.setattr(tasks, "make_trial", interrupted)
    cli(*CHEAP, "trials=2", status=130)
    assert ("Finished trials are stored" in cli.err) == bool(finished)


def test_the_records_of_one_trial_hold_its_logs_hash(cli):
    cli(*CHEAP, "trials=2")
    results = irlbench.load(cli.folder)
    hashes = pd.Series([record["log_hash"] for record in results.records])
    assert hashes.groupby(results.table["trial"]).nunique().tolist() == [1, 1]
    assert hashes.nunique() == 2
