"""A researcher's own instance, study and configs, and the editing of a plug-in."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import CHEAP

import irlbench
from irlbench.cli.main import main
from irlbench.cli.planning import plan_command

pytestmark = pytest.mark.usefixtures("blank_figures")
RING = """
import numpy as np

def draw(d, n_arms, rng):
    arms = rng.normal(size=(n_arms, d))
    return arms / np.linalg.norm(arms, axis=1, keepdims=True), np.arange(1.0, d + 1) / d
"""
SCALED = """
from dataclasses import dataclass

import numpy as np

@dataclass
class Scaled:
    scale: float = 1.0

    def draw(self, d, n_arms, rng):
        return rng.normal(size=(n_arms, d)), np.full(d, self.scale)
"""
CONSTANT = "def estimate(demonstration, rng):\n    return [{}] * demonstration.arms.d\n"
LEARNER = """
from dataclasses import dataclass

@dataclass
class Cycle:
    step: int = 1

    def run(self, bandit, rng):
        for n in range(bandit.horizon):
            bandit.pull(n * self.step % len(bandit.vectors))
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture
def printed(capsys):
    def run(command, status=0):
        capsys.readouterr()
        actual = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert actual == status, err
        return err if status == 2 else out

    return run


def truths(cli):
    estimates = cli.read("estimates.csv").drop_duplicates(["cell", "trial", "feature"])
    return estimates["truth"].to_numpy().reshape(-1, estimates["feature"].nunique())


def test_an_own_instance_is_the_same_on_the_command_line_and_in_python(cli):
    write("ring.py", RING)
    assert set(cli(*CHEAP, "instance=ring.py", "trials=2")["instance"]) == {"ring"}
    assert truths(cli) == pytest.approx(np.array([[1, 2, 3]] * 2) / 3)
    drawn = [irlbench.make_instance("ring.py", d=3, n_arms=40, trial=n) for n in range(2)]
    kept = cli.read("trials/1/arms.csv").drop(columns="arm").to_numpy()
    assert kept == pytest.approx(drawn[1].arms.vectors)
    assert not np.allclose(kept, drawn[0].arms.vectors)


def test_an_own_instances_settings_can_be_swept(cli):
    write("scaled.py", SCALED)
    cli("-m", *CHEAP, "instance=scaled.py", "instance.scale=0.5,2", "trials=1")
    assert sorted(truths(cli)[:, 0]) == [0.5, 2]
    assert list(cli.read("tables/sweep.csv")) == ["method", "scale=0.5", "scale=2"]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("return rng.normal(size=(n_arms, d)), np.ones(d)", None),
        ("return rng.normal(size=(n_arms, d))", "matrix and θ"),
        ("return rng.normal(size=(n_arms, d)), np.ones(d + 1)", "theta"),
        ("return np.full((n_arms, d), np.nan), np.ones(d)", "finite"),
        ("return rng.normal(size=(n_arms, d)), np.zeros(d)", "zero"),
        ("return np.random.default_rng().normal(size=(n_arms, d)), np.ones(d)", "rng"),
        ("raise KeyError('gone')", "gone"),
    ],
)
def test_check_covers_an_instance(body, problem):
    write("mine.py", f"import numpy as np\n\ndef draw(d, n_arms, rng):\n    {body}\n")
    found = " ".join(irlbench.check_plugin("mine.py"))
    assert problem in found if problem else not found


def test_arms_alone_are_simulated_on_with_theta_from_the_prior(cli):
    arms = pd.DataFrame(np.random.default_rng(0).normal(size=(15, 2)), columns=["price", "size"])
    arms.assign(item=[f"i{n}" for n in range(15)]).to_csv("arms.csv", index=False)
    words = ["data.arms=arms.csv", "data.columns.arm=item", "demonstrator.phases=2", "estimator=lp"]
    rows = cli(*words, "compare=[]", "trials=3")
    assert set(zip(rows["d"], rows["n_arms"], strict=True)) == {(2, 15)}
    assert set(cli.read("estimates.csv")["feature"]) == {"price", "size"}
    assert len(np.unique(truths(cli))) == 6
    cli(*words, "d=3", status=2)
    assert "d=2" in cli.err


def test_a_study_finds_the_files_beside_it_and_yields_to_the_command_line(cli):
    write("study/ring.py", RING)
    write("study/ones.py", CONSTANT.format(1))
    write(
        "study/mine.yaml",
        "common: instance=ring.py estimator=ones.py compare=[lp] n_arms=20 trials=9\n"
        "parts:\n  sizes: d=2, 3 demonstrator.phases=2\n",
    )
    rows = cli("experiment=study/mine.yaml", "trials=2")
    assert rows.groupby(["d", "estimator"]).size().loc[:, "ones"].to_dict() == {2: 2, 3: 2}
    assert list(cli.read("tables/sweep.csv")) == ["method", "d=2", "d=3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("d: 3", "parts"),
        ("parts: {a: [", "YAML"),
        ("parts: {a: d=3}\ncomon: trials=2", "common"),
        ("parts: {a: {d: 3}}", "key=value"),
        ("parts: {a: dd=3}", "unknown key"),
    ],
)
def test_a_wrong_study_is_refused_with_its_cause(printed, text, cause):
    write("mine.yaml", text)
    assert cause in printed("experiment=mine.yaml", status=2)


@pytest.mark.parametrize("place", ["--config-dir own", "hydra.searchpath=[file://own]"])
def test_own_configs_are_found(printed, place):
    write("own/estimator/long.yaml", "defaults: [bayes]\ndraws: 500\n")
    write("own/experiment/small.yaml", "parts:\n  a: d=2,3 estimator=long\n")
    write("own/experiment/keys.yaml", "# @package _global_\nd: 4\nestimator: {chains: 2}\n")
    for choice in ("estimator=long", "experiment=small"):
        config = yaml.safe_load(printed(f"{place} {choice} --cfg job"))["estimator"]
        assert (config["name"], config["draws"]) == ("bayes", 500)
    config = yaml.safe_load(printed(f"{place} experiment=keys --cfg job"))
    assert (config["d"], config["estimator"]["chains"]) == (4, 2)


def test_an_own_configs_settings_reach_the_run(cli):
    write("own/estimator/few.yaml", "defaults: [paper]\nsimplices: 2\n")
    write("own/mine.yaml", "defaults: [config, _self_]\ntrials: 1\n")
    flags = ["--config-dir", "own", "--config-name", "mine"]
    rows = cli(*flags, *CHEAP, "estimator=few", "compare=[]")
    assert list(rows["estimator"]) == ["paper", "forward", "pooled"]
    assert '"estimator.simplices": 2' in (cli.folder / "run.json").read_text()


def test_hydras_flags_print_what_hydra_would(printed):
    assert "pkg://irlbench.conf" in printed("--info searchpath")
    assert "estimator/lp" in printed("estimator=lp --info")
    assert yaml.safe_load(printed("--cfg hydra"))["hydra"]["job"]["name"] == "irlbench"
    assert "${now" not in printed("--cfg hydra --resolve")
    assert yaml.safe_load(printed("d=3 n_arms=${d} --cfg job"))["n_arms"] == "${d}"
    assert yaml.safe_load(printed("d=3 n_arms=${d} --cfg job --resolve"))["n_arms"] == 3
    assert printed("--cfg job --package estimator.chains") == "4\n"


def test_glob_sweeps_a_group():
    jobs = plan_command(["instance=glob(l?,exclude=l5)", "d=3"], True).plan.jobs
    assert [job.cell.source.instance.name for job in jobs] == ["l1", "l2"]
    jobs = plan_command(["estimator=glob(*)", "d=3"], True).plan.jobs
    assert {"bayes", "lp", "paper"} < {job.estimators[0].name for job in jobs}


def test_cfg_job_shows_a_plugins_own_settings(printed):
    write("scaled.py", SCALED)
    write("ones.py", CONSTANT.format(1))
    write("cycle.py", LEARNER)
    words = "instance=scaled.py estimator=ones.py demonstrator=cycle.py demonstrator.step=2"
    config = yaml.safe_load(printed(f"{words} --cfg job"))
    assert config["instance"] == {"name": "scaled.py", "scale": 1.0}
    assert config["estimator"] == {"name": "ones.py"}
    assert config["demonstrator"] == {"name": "cycle.py", "step": 2, "horizon": 1000}


def test_an_edited_estimator_is_recomputed_alone(cli):
    words = [*CHEAP, "compare=[mine.py]", "trials=2"]
    write("mine.py", CONSTANT.format(1))
    before = cli(*words).set_index(["estimator", "trial"])
    write("mine.py", CONSTANT.format(20))
    cli(*words, status=2)
    assert "recompute=mine" in cli.err
    after = cli(*words, "recompute=mine").set_index(["estimator", "trial"])
    assert (after.loc["mine", "rel_error"] > 5 * before.loc["mine", "rel_error"]).all()
    pd.testing.assert_frame_equal(after.loc[["lp"]], before.loc[["lp"]])  # with their seconds
    pd.testing.assert_frame_equal(cli(*words).set_index(["estimator", "trial"]), after)


def test_an_edited_instance_is_recomputed_with_all_that_ran_on_it(cli):
    words = [*CHEAP, "instance=ring.py", "trials=1"]
    write("ring.py", RING)
    count = len(cli(*words))
    write("ring.py", RING.replace("1.0, d + 1", "2.0, d + 2"))
    cli(*words, status=2)
    assert "recompute=ring" in cli.err
    assert len(cli(*words, "recompute=ring")) == count
    assert truths(cli) == pytest.approx(np.array([[2, 3, 4]]) / 3)


def test_recompute_refuses_a_name_that_is_not_in_the_command(cli):
    cli(*CHEAP, "recompute=pl", status=2)
    assert "lp" in cli.err


def test_table_1_shows_the_estimators_of_compare(cli):
    write("ones.py", CONSTANT.format(1))
    cli("experiment=table1", *CHEAP, "instance=l2", "compare=[paper,ones.py]", "trials=2", "keep=0")
    assert {"lp", "paper", "ones"} < set(cli.read("tables/table1.csv"))
    assert "not the study's own" in " ".join(
        (cli.folder / "tables/table1.tex").read_text().replace("%", "").split()
    )
    legend = irlbench.figures(cli.folder)["table1"].legends[0]
    assert "ones" in [text.get_text() for text in legend.get_texts()]
