import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import CHEAP, EXACT, assert_alike, small_run
from scipy.stats import norm

import irlbench
from irlbench.cli.main import main
from irlbench.running.jobs import Choice, identity

pytestmark = pytest.mark.usefixtures("blank_figures")
BEST_ARM = Path(__file__).parents[1] / "baselines" / "best_arm.py"
SCALED = """
from dataclasses import dataclass
import numpy as np

@dataclass
class Scaled:
    scale: float = 1.0

    def estimate(self, demonstration, rng):
        return self.scale * np.ones(demonstration.arms.d)
"""
ROUND_ROBIN = """
def run(bandit, rng):
    arm = 0
    while True:
        if bandit.pull(arm) < 0.3:
            arm = (arm + 1) % len(bandit.vectors)
"""


def function(body):
    return f"import numpy as np\n\ndef estimate(demonstration, rng):\n    {body}\n"


@pytest.fixture
def write(tmp_path):
    def written(name, source):
        (tmp_path / name).write_text(source)
        return tmp_path / name

    return written


def test_a_copy_of_a_baseline_runs_and_appears_in_the_report(cli, tmp_path):
    (tmp_path / "my methods (é)").mkdir()
    copy = shutil.copy(BEST_ARM, tmp_path / "my methods (é)")
    results = cli(*CHEAP, f"estimator={copy}", "compare=[best_arm]", "trials=2")
    errors = results.groupby("estimator")["rel_error"].apply(list)
    assert errors["best_arm.py"] == errors["best_arm"]
    assert "best_arm.py" in (cli.folder / "report.html").read_text()
    assert irlbench.check_plugin(copy) == []


def test_a_plugin_takes_settings_and_can_be_swept_or_compared(cli, write):
    path = write("scaled.py", SCALED)
    cli("-m", *CHEAP, "trials=1", f"compare=[paper,{path}]", "estimators.scaled.scale=2,3")
    assert (
        cli.read("estimates.csv").query("estimator == 'scaled'")["mean"].tolist()
        == [2] * 3 + [3] * 3
    )
    assert "scale=3" in cli.out
    cli(*CHEAP, f"estimator={path}", "estimator.scael=2", status=2)
    assert "Did you mean 'scale'" in cli.err


@pytest.mark.parametrize("body", ["raise KeyError('boom')", "raise SystemExit('boom')"])
def test_a_plugin_that_raises_fails_alone(cli, write, body):
    results = cli(*CHEAP, "trials=2", f"estimator={write('bad.py', function(body))}", status=1)
    assert results.query("status != 'ok'")["estimator"].tolist() == ["bad", "bad"]
    assert "bad.py" in (cli.folder / "irlbench.log").read_text()


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import missing_thing", "missing_thing"), ("def (", "SyntaxError"), ("x = 1", "`estimate`")],
)
def test_a_plugin_that_cannot_be_imported_stops_the_run(cli, write, source, cause):
    cli(*CHEAP, f"compare=[{write('bad.py', source)}]", status=2)
    assert cause in cli.err and not cli.folder.exists()


def test_a_plugin_cannot_alter_the_demonstration_for_the_next(cli, write, tmp_path):
    clean = cli(*CHEAP, "trials=1").set_index("estimator")["rel_error"]
    body = "object.__setattr__(demonstration.arms, 'vectors', -demonstration.arms.vectors)"
    body += "; demonstration.log.pulls[0] = 0"
    cli.folder = tmp_path / "again"
    results = cli(
        *CHEAP,
        "trials=1",
        f"estimator={write('vandal.py', function(body))}",
        "compare=[lp]",
        status=1,
    )
    assert results.set_index("estimator")["rel_error"]["lp"] == clean["lp"]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("return np.ones(3)", "wrong shape"),
        ("return np.full(demonstration.arms.d, np.nan)", "NaN"),
        (
            "return np.random.default_rng().normal(size=demonstration.arms.d)",
            "changes with the same seed",
        ),
    ],
)
def test_the_contract_check_names_the_fault(write, capsys, body, problem):
    assert main(["--check", str(write("mine.py", function(body)))]) == 1
    assert problem in capsys.readouterr().out


def test_changed_code_is_never_served_old_results(cli, write):
    write("helper_of_mine.py", "def size():\n    return 1.0\n")
    path = write(
        "mine.py", "from helper_of_mine import size\n" + function("return size() * np.ones(3)")
    )
    cli(*CHEAP, "trials=1", f"estimator={path}")
    write("helper_of_mine.py", "def size():\n    return 2.0\n")
    cli(*CHEAP, "trials=1", f"estimator={path}", status=2)
    assert "mine.py) has changed" in cli.err


@pytest.mark.slow
def test_a_learner_of_ones_own_is_inverted_by_simulation(cli, write):
    path = write("switcher.py", ROUND_ROBIN)
    assert irlbench.check_plugin(path) == []
    results = cli(
        f"demonstrator={path}",
        "demonstrator.horizon=60",
        "d=2",
        "n_arms=6",
        "trials=1",
        "compare=[]",
        "replays=2",
    )
    bayes = results.set_index("estimator").loc["bayes"]
    assert (bayes["demonstrator"], bayes["rounds"], bayes["status"]) == ("switcher", 60, "ok")
    assert "ABC" in bayes["detail"] and bayes["rel_error"] < 0.6


def test_a_learner_that_raises_leaves_failed_rows(cli, write):
    path = write("wild.py", "def run(bandit, rng):\n    bandit.pull(99)\n")
    assert set(cli(f"demonstrator={path}", "trials=1", status=1)["status"]) == {"failed"}
    assert "got 99" in irlbench.check_plugin(path)[0]


def test_each_plugin_has_its_own_helpers_and_their_constants_count_as_code(tmp_path):
    seen = small_run().demonstration
    for size in (1, 2):
        (tmp_path / str(size)).mkdir()
        (tmp_path / f"{size}/shared_name.py").write_text(f"SIZE = {size}\n")
        (tmp_path / f"{size}/m.py").write_text(
            "from shared_name import SIZE\n" + function("return SIZE * np.ones(3)")
        )
    assert [irlbench.estimate(seen, tmp_path / f"{size}/m.py").theta[0] for size in (1, 2)] == [
        1,
        2,
    ]
    (tmp_path / "1/shared_name.py").write_text("SIZE = 30\n")
    assert irlbench.estimate(seen, tmp_path / "1/m.py").theta[0] == 30


def test_a_plugin_that_only_failed_can_be_mended_in_the_same_folder(cli, write):
    path = write("mine.py", function("raise KeyError"))
    cli(*CHEAP, "trials=1", f"estimator={path}", status=1)
    cli(*CHEAP, "trials=1")
    write("mine.py", function("return np.ones(3)"))
    assert set(cli(*CHEAP, "trials=1", f"estimator={path}")["status"]) == {"ok"}


def test_a_plugins_settings_are_its_own(cli, write):
    source = SCALED.replace(
        "scale: float = 1.0", "prior: float = 1.0\n    scale: tuple = (1, 1, 1)"
    )
    path = write("own.py", f"sees = 'oracle'\n{source}")
    results = cli(*CHEAP, "trials=1", f"estimator={path}", "estimator.scale=[1,2,3]")
    assert results["sees"][0] == "oracle"
    assert cli.read("estimates.csv")["mean"][:3].tolist() == [1, 2, 3]


COIN = """
import jax
import numpy as np

def run(bandit, rng):
    for _ in range(bandit.horizon // 2):
        if bandit.pull(0) < 0:
            bandit.pull(1)
        else:
            bandit.pull(2)

def log_likelihood(demonstration, theta, noise_sd):
    sign = np.where(demonstration.log.pulled[1::2] == 1, -1, 1)
    return jax.scipy.stats.norm.logcdf(sign * (demonstration.arms.vectors[0] @ theta) / noise_sd)
"""


@pytest.mark.slow
def test_a_loop_with_a_likelihood_gets_its_exact_posterior(write):
    instance = irlbench.Instance([[1.0, 0.5], [0, 1], [1, 0]], [0.3, -0.2])
    seen = irlbench.demonstrate(
        instance, write("coin.py", COIN), noise_sd=0.5, horizon=40
    ).demonstration
    rng = np.random.default_rng(0)
    theta = rng.normal(0, 2**-0.5, (50_000, 2))
    lows = rng.binomial(20, norm.cdf(-theta @ [1, 0.5] / 0.5))
    found = irlbench.estimate(seen, draws=1000)
    assert (found.status, found.approximate) == ("ok", False)
    assert_alike(found.posterior.theta, theta[lows == seen.log.counts[1]], *EXACT)
    assert irlbench.to_arviz(seen, found, replays=0).log_likelihood["log"].sizes["round"] == 20


def test_a_log_of_ones_own_learner_can_be_cut_short(write):
    path, log = write("switcher.py", ROUND_ROBIN), {"arm": [0, 1, 1], "cut_short": [0, 0, 1]}
    seen = irlbench.read_demonstration(np.eye(2), log, path)
    replay = seen.learner.lasting_as(seen.log).play(
        np.eye(2), np.ones(2), 0.2, np.random.default_rng(0)
    )
    assert seen.log.cut_short and replay.log.rounds == 3
    assert not irlbench.read_demonstration(np.eye(2), log["arm"], path).log.cut_short


def test_an_object_that_is_no_learner_is_refused():
    with pytest.raises(irlbench.InputError, match=r"derive from irlbench\.Learner"):
        replace(small_run().demonstration, learner=object())


def test_a_subclass_of_bayes_has_its_models_file_hashed(write):
    path = write(
        "mine.py", "from irlbench.estimators.bayes import Bayes\nclass Mine(Bayes): pass\n"
    )
    choice = Choice("estimator", "mine", {"model": str(write("model.py", "x = 1"))}, str(path))
    before = identity(choice)
    write("model.py", "x = 22")
    assert identity(replace(choice)) != before


def test_a_plugins_own_setting_called_model_stays_in_its_hash(write):
    path = str(write("own.py", SCALED.replace("scale: float = 1.0", "model: str = None")))
    assert identity(Choice("estimator", "own", {"model": None}, path)) != identity(
        Choice("estimator", "own", {}, path)
    )
