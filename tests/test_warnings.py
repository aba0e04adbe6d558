"""Each reason for doubt reaches Python, the table, the terminal and the report."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from helpers import CHEAP, small_run

import irlbench
from irlbench.estimators.bayes import Bayes
from irlbench.inference.checks import decisions
from irlbench.io.demonstrations import write_files

STORED = Path(__file__).parent / "stored"
DOUBTER = """
import irlbench

def estimate(demonstration, rng):
    doubts = ("first <doubt>", "second doubt")
    return irlbench.Estimate([1, 0, 0], detail="this may be wrong", warnings=doubts[: int(SOME)])
"""


def test_warnings_travel_as_data_and_words_in_the_detail_do_not(cli, tmp_path):
    for name, count in (("doubter", 2), ("calm", 0)):
        (tmp_path / f"{name}.py").write_text(DOUBTER.replace("int(SOME)", str(count)))
    results = cli(*CHEAP, "trials=1", f"compare=[{tmp_path}/doubter.py,{tmp_path}/calm.py]")
    assert results["warnings"].dropna().tolist() == ["first <doubt> | second doubt"]
    assert "doubter is in doubt in trial 0: first <doubt>" in cli.err and "calm" not in cli.err
    assert "first &lt;doubt&gt;" in (cli.folder / "report.html").read_text()


def test_a_weak_check_is_named_whatever_the_learner_is_called(cli, tmp_path):
    learner = tmp_path / "lints.py"
    learner.write_text("def run(bandit, rng):\n    bandit.pull(int(bandit.pull(0) > 0))\n")
    run = irlbench.demonstrate(irlbench.make_instance(d=2, n_arms=3), learner)
    write_files(tmp_path, run.demonstration)
    files = f"data.arms={tmp_path}/arms.csv", f"data.log={tmp_path}/log.csv"
    (tmp_path / "guess.py").write_text("def estimate(demonstration, rng):\n    return [1, 0]\n")
    results = cli(*files, f"demonstrator={learner}", f"estimator={tmp_path}/guess.py", "compare=[]")
    assert "replays alone" in results["detail"][0]
    assert "replays alone" in (cli.folder / "report.html").read_text()


def test_a_check_that_ends_before_the_log_says_so(monkeypatch):
    run = irlbench.demonstrate(
        irlbench.make_instance(d=2, n_arms=3), "xy_static", horizon=30, epsilon=0, noise_sd=5
    )
    monkeypatch.setattr(decisions, "ROUNDS_CHECKED", 20)
    found = irlbench.estimate(replace(run.demonstration, recorded=True), lambda *_: [1, 0])
    assert "only the first 20 of 30" in found.detail


@pytest.mark.slow
def test_a_subclass_of_bayes_keeps_its_prior_in_the_check():
    @dataclass(frozen=True)
    class Positive(Bayes):
        prior: str = "HalfNormal(1)"

    seen = small_run()
    assert seen.instance.theta.min() < -0.3
    assert irlbench.check_fit(seen.demonstration, Bayes()) is None
    assert "posterior predictive" in irlbench.check_fit(seen.demonstration, Positive())


def test_a_posterior_far_in_the_priors_tail_gets_a_warning():
    instance = irlbench.Instance(small_run().instance.arms, np.array([6.0, -7, 3]))
    found = irlbench.estimate(irlbench.demonstrate(instance, phases=3).demonstration)
    assert "tail of the prior" in found.warnings[0] and found.detail == ""


def test_the_doubts_in_a_folder_of_format_1_become_warnings():
    table = irlbench.load(STORED / "format-1-doubts").table.query("estimator == 'bayes'")
    mild, far = (text.split(" | ") for text in table["warnings"])
    assert mild == far[1:] == ["on so long a log of LinTS, the intervals cover too little"]
    assert far[0].startswith("the posterior lies far in the tail")
    assert set(irlbench.load(STORED / "format-1").table["warnings"]) == {""}
