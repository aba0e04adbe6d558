"""A misstated log is refused, a true one is not, and no answer depends on the features' units."""

import re
import shlex
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import small_run

import irlbench
from irlbench import Arms, Instance
from irlbench.evaluation import doubt
from irlbench.experiments.misspecification import findings
from irlbench.io.demonstrations import write_files

pytestmark = pytest.mark.usefixtures("blank_figures")
ARMS = irlbench.make_instance(d=3, n_arms=40).arms
FEW = irlbench.make_instance(d=3, n_arms=10).arms
USUAL = "Normal(0, 0.58)"
THETA = np.array([0.5, -0.8, 0.3])


def stated_as(run, **stated):
    return replace(run.demonstration.with_settings(stated), recorded=True)


def distance(found, theta):
    return (abs(found.theta - theta) / found.posterior.theta.std(axis=0)).max()


def test_understated_noise_is_named_and_the_wider_answer_covers_the_truth():
    named = 0
    for seed in range(4):
        run = irlbench.demonstrate(Instance(ARMS, THETA), noise_sd=1.0, seed=seed)
        assert irlbench.estimate(stated_as(run), prior=USUAL).status == "ok"
        found = irlbench.estimate(stated_as(run, noise_sd=0.2), prior=USUAL)
        if found.wider is not None:
            assert found.wider.approximate and distance(found.wider, THETA) < 4
        if "likelier with noise_sd=" in found.detail:
            assert (found.status, found.theta, found.retry) == (
                "mismatch",
                None,
                ("noise_sd=unknown",),
            )
            named += 1
    assert named > 0


@pytest.mark.slow
def test_a_long_theta_is_found_by_default_and_refutes_a_stated_prior():
    run = irlbench.demonstrate(Instance(ARMS, 15 * THETA), phases=3)
    assert distance(irlbench.estimate(run.demonstration), 15 * THETA) > 10
    found = irlbench.estimate(stated_as(run))
    assert found.status == "ok" and distance(found, 15 * THETA) < 3
    refused = irlbench.estimate(stated_as(run), prior=USUAL)
    assert refused.status == "mismatch" and "times as wide" in refused.detail
    assert distance(refused.wider, 15 * THETA) < 3
    assert irlbench.estimate(stated_as(run), prior="Normal(0, 10)").status == "ok"


def test_a_rejected_setting_is_a_mismatch_with_its_value_and_a_command_that_runs(cli, tmp_path):
    instance = irlbench.make_instance("contextual", d=3, n_arms=4)
    run = irlbench.demonstrate(instance, "linucb", alpha=1.0, noise_sd=2.0, horizon=600)
    assert irlbench.estimate(stated_as(run)).status == "ok"
    write_files(tmp_path, run.demonstration)
    words = f"data.log={tmp_path}/log.csv", "demonstrator=linucb", "compare=[]", "keep=0"
    row = cli(*words, "demonstrator.alpha=1", "noise_sd=0.3").iloc[0]
    assert row["status"] == "mismatch" and "than with the stated noise_sd=0.3" in row["detail"]
    assert float(re.search(r"with noise_sd=([\d.]+)", row["detail"])[1]) == pytest.approx(
        2, rel=0.4
    )
    assert cli.read("estimates.csv")["mean"].isna().all()
    command = next(x for x in cli.err.splitlines() if x.startswith("  python -m irlbench"))
    assert command.endswith("noise_sd=unknown")
    cli.folder = tmp_path / "next"
    assert cli(*shlex.split(command)[3:])["status"].tolist() == ["ok"]


@pytest.mark.slow
def test_a_cycle_and_another_learner_do_not_pass_for_linucb():
    greedy = irlbench.demonstrate(Instance(Arms(np.eye(3)), THETA), "epsilon_greedy", horizon=90)
    # With a far larger bonus, or rewards far below zero, LinUCB would cycle too.
    stated = {"noise_sd": 0.2, "norm_bound": 2, "regularization": 1}
    for pulled in ([0, 1, 2] * 30, greedy.demonstration.log.pulled):
        seen = irlbench.read_demonstration(np.eye(3), pulled, "linucb", **stated)
        assert irlbench.estimate(seen, prior=USUAL).status != "ok"


def test_ignored_contexts_are_flagged_with_their_key():
    log = pd.DataFrame({"arm": [0, 1, 2, 0], "age": [0.3, 1.2, -0.5, 0.1]})
    seen = irlbench.read_demonstration(np.eye(3), log, "linucb")
    assert "data.context" in irlbench.estimate(seen, "logit").warnings[0]


@pytest.mark.slow
def test_a_key_turns_the_wider_fit_off_and_a_simulated_log_skips_it(monkeypatch):
    run = small_run()
    assert irlbench.estimate(stated_as(run)).wider is not None
    monkeypatch.setattr(doubt, "alternatives", None)
    assert irlbench.estimate(stated_as(run), doubt=False).wider is None
    assert irlbench.estimate(run.demonstration).wider is None


@pytest.mark.slow
def test_a_prior_with_two_modes_is_flagged_and_one_with_heavy_tails_is_not():
    seen, weights = small_run().demonstration, dist.Categorical(np.array([0.7, 0.3]))
    apart = dist.Normal(np.array([[0.0, 2, 0], [0, -2, 0]]), 0.5).to_event(1)
    nested = dist.Normal(np.zeros((2, 3)), np.array([[0.5], [2.0]])).to_event(1)
    for parts, flagged in ((apart, True), (nested, False)):
        found = irlbench.estimate(seen, prior=dist.MixtureSameFamily(weights, parts))
        assert ("several modes" in "".join(found.warnings)) == flagged
        assert found.status == ("unconverged" if flagged else "ok")


@pytest.mark.parametrize("units", [[1e-6, 1e-6, 1e-6], [1, 1e7, 1], [1e-4, 1, 1e5]], ids=str)
@pytest.mark.parametrize("estimator", ["lp", "bayes", "tolerant"])
@pytest.mark.slow
def test_the_units_of_the_features_change_nothing(units, estimator):
    log = irlbench.demonstrate(Instance(ARMS, THETA), phases=3).demonstration
    plain, scaled = (
        irlbench.estimate(replace(log, arms=Arms(ARMS.vectors * x), recorded=True), estimator)
        for x in (1, np.array(units))
    )
    assert (scaled.status, scaled.warnings) == ("ok", ())
    np.testing.assert_allclose(scaled.theta * units, plain.theta, atol=0.01)


@pytest.mark.parametrize("column", [np.linspace(200, 900, 10), np.ones(10)], ids=["price", "one"])
def test_thompson_sampling_is_fitted_with_a_price_or_a_constant(column):
    theta = np.array([0.3 / column.mean(), 0.6, -0.5])
    instance = Instance(Arms(np.column_stack([column, FEW.vectors[:, 1:]])), theta)
    run = irlbench.demonstrate(instance, "lints", scale=1.0, horizon=300)
    found = irlbench.estimate(run.demonstration)
    assert found.status == "ok" and distance(found, theta) < 3.5


@pytest.mark.slow
def test_the_study_counts_a_far_answer_as_wrong_even_with_a_warning(cli):
    size = "d=3", "n_arms=40", "demonstrator.phases=3", "demonstrator=phased_elimination"
    cli("truth=misstated", "truth.fault=norm", *size, "trials=2", "compare=[]", "keep=0")
    results = irlbench.load(cli.folder)
    assert findings(results).tables[0].frame.iloc[0][["declined", "wrong"]].tolist() == [0, 0]
    results.table["max_z"], results.table["warnings"] = 5.0, "a warning"
    assert findings(results).tables[0].frame.iloc[0]["wrong"] == 2
