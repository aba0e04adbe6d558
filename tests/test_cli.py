import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import CHEAP, SMALL
from irlbench.baselines.lp import LargestMargin

import irlbench
from irlbench.catalog import CATALOG, default_settings
from irlbench.cli.composing import Composer
from irlbench.cli.inspecting import job_settings
from irlbench.cli.planning import plan_command
from irlbench.running.trials import make_trial

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.quick
def test_the_main_job_writes_every_file(cli):
    results = cli(*SMALL, "trials=2", "keep=1")
    assert results.groupby("estimator")["sees"].first().to_dict() == {
        **dict.fromkeys(["bayes", "lp", "best_arm", "prior"], "behaviour"),
        **dict.fromkeys(["paper", "band"], "oracle"),
        **dict.fromkeys(["forward", "pooled"], "rewards"),
    }
    assert (len(results), set(results["status"])) == (16, {"ok"})
    estimates = cli.read("estimates.csv").query("estimator == 'bayes' and trial == 1")
    error = irlbench.relative_error(estimates["mean"].values, estimates["truth"].values)
    row = results.query("estimator == 'bayes' and trial == 1").iloc[0]
    assert row["rel_error"] == pytest.approx(error)
    assert ((estimates["low"] < estimates["mean"]) & (estimates["mean"] < estimates["high"])).all()
    kept = {path.name for path in (cli.folder / "trials").glob("*/*")}
    assert kept == {"arms.csv", "log.csv", "bayes.nc", "prior.nc"}
    assert not (cli.folder / "trials" / "1").exists()
    assert str(cli.folder / "trials" / "0" / "bayes.nc") in cli.out
    assert "jax" in json.loads((cli.folder / "run.json").read_text())["commands"][0]["versions"]


def test_the_api_gives_the_command_lines_numbers(cli):
    cli(*SMALL, "trials=2", "compare=[]", "seed=3", "keep=0")
    instance = irlbench.make_instance(d=3, n_arms=40, seed=3, trial=1)
    run = irlbench.demonstrate(instance, phases=3, seed=3, trial=1)
    stored = cli.read("estimates.csv").query("estimator == 'bayes' and trial == 1")["mean"]
    np.testing.assert_allclose(irlbench.estimate(run.demonstration, seed=3, trial=1).theta, stored)


@pytest.mark.parametrize("extra", ["view=decisions", "view=actions", "demonstrator.horizon=9000"])
@pytest.mark.slow_but("view=decisions")
def test_a_written_log_gives_the_same_posterior(cli, tmp_path, extra):
    cli(*SMALL, "trials=1", "compare=[]", extra)
    simulated = cli.read("estimates.csv").query("estimator == 'bayes'")
    files = (cli.folder / "trials" / "0").rename(tmp_path / "my files [é]")
    cli.folder = tmp_path / "again"
    stated = (
        "demonstrator=phased_elimination",
        "noise_sd=0.2",
        f"estimator.prior=Normal(0, {3**-0.5})",
    )
    results = cli(
        f"data.arms={files / 'arms.csv'}", f"data.log={files / 'log.csv'}", *stated, "replays=2"
    )
    read = cli.read("estimates.csv").query("estimator == 'bayes'")
    assert read["mean"].tolist() == simulated["mean"].tolist()
    assert read["truth"].isna().all() and results["rel_error"].isna().all()
    assert "warning: paper is unsupported" in cli.err
    assert "90% interval" in cli.out


def test_a_sweep_is_merged_with_no_row_twice(cli):
    results = cli("-m", *CHEAP, "trials=2", "estimator=paper,lp", "demonstrator.iota=0.5,0.8")
    assert len(results) == 2 * 2 * 4
    assert not results.duplicated(["cell", "trial", "estimator"]).any()
    assert set(results["demonstrator.iota"]) == {0.5, 0.8}
    assert all((cli.folder / "cells" / c / "trials/1/log.csv").exists() for c in results["cell"])


def test_a_swept_setting_of_an_estimator_gets_a_column(cli):
    results = cli("-m", *CHEAP, "trials=1", "estimators.paper.simplices=1,4")
    assert results.query("estimator == 'paper'")["estimators.paper.simplices"].tolist() == [1, 4]
    assert len(results.query("estimator == 'lp'")) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("estimatr=bayes", "Did you mean 'estimator'"),
        ("estimator=baeys", "Did you mean 'bayes'"),
        ("compare=[papr]", "Did you mean 'paper'"),
        ("estimator.drws=5", "Did you mean 'draws'"),
        ("estimators.papr.beta=1", "Did you mean 'paper'"),
        ("prior=Laplace", "Did you mean 'estimator.prior'"),
        ("demonstrator=linucb demonstrator.alpha=-1", "demonstrator.alpha"),
        ("+colour=red", "unknown key 'colour'"),
        ("d=0", "d must be"),
        ("d=six", "d must be"),
        ("d=3,4", "add -m"),
        ("-m d=3,0", "d must be"),
        ("d=6 n_arms=5", "fewer arms than dimensions"),
        ("demonstrator.iota=0", "demonstrator.iota"),
        ("demonstrator.iota=1e-9", "too many"),
        ("noise_sd=0", "noise_sd"),
        ("trials=0", "trials"),
        ("view=all", "unknown view"),
        ("bayes", "key=value"),
        ("estimator.prior=Gauss(0,1)", "no distribution"),
        ("data.arms=none.csv data.log=log.csv", "none.csv: no such file"),
        ("data.arms=none.csv", "none.csv: no such file"),
        ("data.features=[a]", "needs data.log"),
        ("recompute=bays", "Did you mean 'bayes'"),
        ("-m d=3,4 report.x=n_arm", "Did you mean 'n_arms'"),
        ("--config-dir nowhere", "no such folder"),
        ("--resolve", "go with --cfg"),
        ("experiment=table1 data.arms=a.csv data.log=l.csv", "cannot take data"),
        ("instance=movielens", "grouplens.org"),
    ],
)
def test_bad_input_ends_before_anything_is_written(cli, words, cause):
    cli(*words.split(), status=2)
    assert cause in cli.err
    assert not cli.folder.exists()


def test_an_estimator_that_raises_leaves_rows_and_a_traceback(cli, monkeypatch):
    monkeypatch.setattr(LargestMargin, "estimate", lambda *_: 1 / 0)
    results = cli(*CHEAP, "trials=2", status=1)
    assert results.query("status == 'failed'")["estimator"].tolist() == ["lp", "lp"]
    assert "ZeroDivisionError" in (cli.folder / "irlbench.log").read_text()
    assert "warning: lp is failed in trials 0-1" in cli.err
    monkeypatch.undo()
    assert set(cli(*CHEAP, "trials=2")["status"]) == {"ok"}


@pytest.mark.parametrize(("kind", "name"), [(k, n) for k in CATALOG for n in CATALOG[k]])
def test_each_config_file_holds_the_defaults_of_its_class(kind, name):
    config = job_settings(Composer().compose([f"{kind}={name}"]))
    assert config[kind] == {"name": name, **default_settings(kind, name)}


@pytest.mark.quick
def test_help_lists_the_choices_without_loading_jax():
    command = [sys.executable, "-X", "importtime", "-m", "irlbench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "movielens" in done.stdout and "best_arm" in done.stdout
    assert "irlbench" in done.stderr and "jax" not in done.stderr


@pytest.mark.slow
def test_a_setting_that_follows_a_swept_one_gets_its_own_cell(cli):
    results = cli(
        "-m",
        "d=2",
        "demonstrator.horizon=20",
        "trials=1",
        "compare=[]",
        "keep=0",
        "truth=prior",
        "estimator=abc",
        "estimator.simulations=400",
        "demonstrator=linucb",
        "estimator.prior=Normal(0,1),Normal(0,2)",
    )
    assert set(results["truth.prior"]) == {"Normal(0,1)", "Normal(0,2)"}


def test_a_glob_sweeps_over_a_group(cli):
    results = cli("-m", *CHEAP, "instance=glob(l?)", "trials=1", "keep=0")
    assert set(results["instance"]) == {"l1", "l2", "l5"}


@pytest.mark.parametrize("name", ["plain", "per_arm", "contextual", "lemma44", "l1"])
def test_an_instance_has_the_same_size_in_python_and_on_the_command_line(name):
    words = [f"instance={name}", *([] if name in ("lemma44", "l1") else ["demonstrator=softmax"])]
    theirs = make_trial(plan_command(words, False).plan.jobs[0].cell, 0).run.instance
    assert (irlbench.make_instance(name).arms.vectors == theirs.arms.vectors).all()
