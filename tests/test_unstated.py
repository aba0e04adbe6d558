"""What a recorded log does not state is inferred, and what it cannot show is not printed."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import small_run
from scipy.integrate import quad
from scipy.stats import norm

import irlbench
from irlbench.cli.main import main
from irlbench.cli.planning import plan_command
from irlbench.core.computing import computing
from irlbench.core.demonstration import settings_of
from irlbench.evaluation.directions import direction_scores
from irlbench.evaluation.scores import score
from irlbench.inference import averaging
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.io.demonstrations import write_files
from irlbench.running.jobs import identity

pytestmark = pytest.mark.usefixtures("blank_figures")
STORED = Path(__file__).parent / "stored"
THETA = np.array([2.0, -1.5, 1.0])
OFFERS = replace(irlbench.make_instance("contextual", d=3, n_arms=4), theta=THETA)
FIXED = irlbench.make_instance(d=3, n_arms=10)


def read(run, folder, learner, **stated):
    write_files(folder, run.demonstration)
    arms = folder / "arms.csv" if run.demonstration.offers is None else None
    return irlbench.read_demonstration(arms, folder / "log.csv", learner, **stated)


@pytest.fixture(scope="module")
def hot_softmax():
    return irlbench.demonstrate(OFFERS, "softmax", temperature=0.5, horizon=300)


@pytest.mark.slow
def test_a_default_temperature_is_no_statement(hot_softmax, tmp_path):
    seen = read(hot_softmax, tmp_path, "softmax")
    found = irlbench.estimate(seen)
    assert (found.status, found.rests_on, found.warnings) == ("ok", "", ())
    assert not irlbench.directions(seen, found).scale_known
    assert direction_scores(seen, found, THETA)["direction_z"] < 3
    assert "<table" not in found._repr_html_()

    stated = irlbench.estimate(read(hot_softmax, tmp_path, "softmax", temperature=0.5))
    assert stated.rests_on == "temperature=0.5" and score(stated, OFFERS)["max_z"] < 3
    # The planted fault is to state the default.
    planted = irlbench.estimate(read(hot_softmax, tmp_path, "softmax", temperature=0.1))
    assert planted.rests_on == "temperature=0.1" and score(planted, OFFERS)["max_z"] > 10


@pytest.mark.parametrize(
    ("learner", "true"),
    [
        ("linucb", {"alpha": 4.0, "noise_sd": 0.4, "horizon": 300}),
        ("linucb", {"alpha": 0.3, "noise_sd": 0.1, "horizon": 300}),
        ("lingape", {"norm_bound": 4.0, "noise_sd": 1.0, "epsilon": 0.4}),
    ],
)
@pytest.mark.slow_but("linucb-true0")
def test_the_textbook_radius_is_no_statement(learner, true, tmp_path):
    seen = read(irlbench.demonstrate(FIXED, learner, **true), tmp_path, learner)
    found = irlbench.estimate(seen)
    assert (found.status, found.rests_on, found.route) == ("ok", "", "ep")
    assert direction_scores(seen, found, FIXED.theta)["direction_z"] < 3.5


@pytest.mark.parametrize(
    ("learner", "inferred"),
    [
        ("ucb1", {"alpha"}),
        ("gradient", {"learning_rate", "temperature"}),
        ("epsilon_greedy", {"explore"}),
        ("mabwiser_lints", {"scale"}),
        ("river_linucb", {"alpha", "beta"}),
        ("lingape", {"norm_bound"}),
        ("xy_static", {"epsilon"}),
    ],
)
def test_nothing_fixes_the_scale_of_a_learner_that_is_only_named(learner, inferred):
    seen = irlbench.read_demonstration(np.eye(3), [0, 1, 2, 1], learner)
    assert seen.unknown.keys() == {"noise_sd", *inferred}
    assert seen.learner.fixing_scale(seen) == []
    seen = irlbench.read_demonstration(np.eye(3), [0, 1, 2, 1], learner, noise_sd=0.2)
    assert seen.learner.fixing_scale(seen) == ["noise_sd=0.2"]


@pytest.mark.slow
def test_arms_that_differ_little_do_not_pin_their_level_near_zero():
    instance = irlbench.Instance(np.eye(4), [0.85, 0.9, 0.95, 0.88])
    run = irlbench.demonstrate(instance, "ucb1", horizon=400)
    seen = irlbench.read_demonstration(
        np.eye(4), run.demonstration.log.pulled, "ucb1", alpha=1, noise_sd=0.2
    )
    found = irlbench.estimate(seen, doubt=False)
    low, high = found.interval()
    assert (low < instance.theta).all() and (instance.theta < high).all()
    difference = irlbench.directions(seen, found).difference
    assert (difference.high - difference.low).max() < 0.15


def test_a_statement_of_everything_gives_the_simulated_trials_answer(hot_softmax):
    simulated = hot_softmax.demonstration
    recorded = replace(simulated, recorded=True).stating_only(settings_of(simulated.learner))
    both = [irlbench.estimate(x, prior="Normal(0, 2)") for x in (simulated, recorded)]
    np.testing.assert_allclose(both[0].theta, both[1].theta)


def test_the_prior_of_an_unknown_scale_has_its_density_and_its_draws():
    spreads, theta = np.array([0.5, 2.0]), np.array([3.0, -40.0])

    def joint(log_scale):
        return norm.pdf(log_scale, 0, 1.5) * norm.pdf(theta, 0, spreads * np.exp(log_scale)).prod()

    with computing():
        prior = UnknownScale(dist.Normal(0.0, spreads).to_event(1))
        density, draws = prior.log_prob(theta), prior.sample(jax.random.key(0), (20_000,))
    assert density == pytest.approx(np.log(quad(joint, -10, 10, points=[3])[0]), abs=1e-4)
    # The logarithm of a standard normal's size has the variance π²/8.
    assert np.log(abs(draws[:, 0])).var() == pytest.approx(1.5**2 + np.pi**2 / 8, rel=0.05)


@pytest.mark.slow
def test_learners_that_a_short_log_cannot_tell_apart_are_mixed(monkeypatch, tmp_path):
    instance = irlbench.make_instance("contextual", d=2, n_arms=3)
    seen = read(irlbench.demonstrate(instance, "softmax", horizon=60), tmp_path, "auto")
    ranks, fit, marks = irlbench.compare_learners(seen), averaging.fit, {}

    def marked(demonstration, *arguments):
        """Give each learner's draws its own number, so that the mixture shows their shares."""
        found, number = fit(demonstration, *arguments), len(marks)
        draws = found.posterior.draws
        draws["theta"][:] = marks.setdefault(demonstration.learner.name, number)
        return found

    monkeypatch.setattr(averaging, "fit", marked)
    found = irlbench.estimate(seen, doubt=False)
    assert "a mixture" in found.detail and len(marks) > 1 and found.warnings == ()
    for name, number in marks.items():
        share = np.mean(found.posterior.theta[:, 0] == number)
        assert share == pytest.approx(ranks.set_index("learner")["probability"][name], abs=0.15)


@pytest.mark.parametrize("trial", range(2))
@pytest.mark.slow
def test_auto_finds_no_exploration_in_ucb1(trial):
    instance = irlbench.make_instance("plain", n_arms=5, trial=trial)
    run = irlbench.demonstrate(instance, "ucb1", alpha=0.5, noise_sd=0.3, horizon=400, trial=trial)
    best = irlbench.compare_learners(
        irlbench.read_demonstration(None, run.demonstration.log.pulled, "auto")
    ).iloc[0]
    assert best["learner"] == "ucb1" and "explore" not in best["settings"]


def test_the_terminal_the_report_and_the_files_give_the_direction_alone(cli, hot_softmax, tmp_path):
    write_files(tmp_path, hot_softmax.demonstration)
    words = f"data.log={tmp_path}/log.csv", "demonstrator=softmax", "compare=[logit]", "keep=0"
    cli(*words)
    estimates, report = cli.read("estimates.csv"), (cli.folder / "report.html").read_text()
    assert set(estimates["status"]) == {"ok"} and not estimates["scale_known"].any()
    assert "θ's direction by bayes" in cli.out and "θ by bayes" not in cli.out
    assert "θ by feature" not in report and "temperature / ‖θ‖" in report

    cli.folder = tmp_path / "stated"
    cli(*words, "demonstrator.temperature=0.5")
    known = cli.read("estimates.csv").groupby("estimator")["scale_known"].all()
    assert known.to_dict() == {"bayes": True, "logit": False}
    for text in (cli.out, (cli.folder / "report.html").read_text()):
        assert "length rests on temperature=0.5" in text


def test_a_stated_default_is_another_cell_than_none(tmp_path):
    write_files(tmp_path, irlbench.demonstrate(FIXED, "linucb", horizon=9).demonstration)
    words = [
        f"data.arms={tmp_path}/arms.csv",
        f"data.log={tmp_path}/log.csv",
        "demonstrator=linucb",
    ]
    stated = [[], ["noise_sd=0.2"], ["demonstrator.batch=1"], ["demonstrator.alpha=null"]]
    cells = {identity(plan_command([*words, *x], False).plan.jobs[0].cell) for x in stated}
    assert len(cells) == len(stated)


def test_a_baseline_still_answers_a_log_whose_noise_is_not_stated(tmp_path):
    seen = read(small_run(), tmp_path, "phased_elimination")
    found = irlbench.estimate(seen, "lp")
    assert found.status == "ok" and "threshold" in found.rests_on
    assert "needs a stated noise_sd" in irlbench.estimate(seen, "nuts").detail


def test_stored_rows_that_assumed_the_defaults_stay_whole_until_they_are_recomputed(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(shutil.copytree(STORED / "inputs", tmp_path / "inputs"))
    folder = shutil.copytree(STORED / "format-2-audit", Path.cwd() / "format-2-audit")
    words = json.loads((folder / "run.json").read_text())["commands"][0]["arguments"]
    before = irlbench.load(folder).table
    assert main(words) == 2
    renewal = f"recompute={before['demonstrator'].iloc[0]}"
    assert renewal in capsys.readouterr().err
    pd.testing.assert_frame_equal(irlbench.load(folder).table, before)

    assert main([*words, renewal]) == 0
    after = irlbench.load(folder).table
    assert len(after) == len(before) and set(after["cell"]).isdisjoint(before["cell"])
    assert main(words) == 0
