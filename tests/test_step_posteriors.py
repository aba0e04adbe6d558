"""Posteriors from step-by-step logs against rejection sampling of the learners."""

import json
from dataclasses import replace

import numpy as np
import pytest
from brute_force import ARMS, replay_steps
from helpers import APPROXIMATE, EXACT, assert_alike, moment_errors, run_on

import irlbench
from irlbench import StepLog
from irlbench.catalog import default_settings
from irlbench.core import Gaussian
from irlbench.inference.checks.decisions import check_fixed_pulls
from irlbench.likelihoods.chain import observations
from irlbench.likelihoods.checkpoints import pairs
from irlbench.likelihoods.checkpoints.pieces import Pieces
from irlbench.likelihoods.checkpoints.selection import checkpoints
from irlbench.samplers import barrier

pytestmark = pytest.mark.usefixtures("blank_figures")
THETA = [0.9, 0.3]
NOISE = 0.5


def accepted_runs(demonstration, count=1_500_000):
    """Each kept θ, and LinGapE's pairs."""
    rng = np.random.default_rng(0)
    theta = rng.normal(0, 2**-0.5, (count, 2))
    rows, history = replay_steps(demonstration, theta, rng)
    assert len(rows) >= 300
    return theta[rows], history


def rejection_sample(demonstration):
    return accepted_runs(demonstration)[0]


CASES = {
    "lingape": ("lingape", {"epsilon": 1.0, "norm_bound": 0.3}),
    "lingape, cut short": ("lingape", {"horizon": 12}),
    "linucb": ("linucb", {"horizon": 12}),
    "linucb, constant width": ("linucb", {"horizon": 8, "alpha": 1.0}),
    "lints": ("lints", {"horizon": 6, "scale": 1.0}),
}


def demonstration_of(case):
    name, settings = CASES[case]
    return run_on(ARMS, THETA, name, noise_sd=NOISE, **settings).demonstration


@pytest.mark.parametrize("case", CASES)
@pytest.mark.quick
@pytest.mark.slow_but("linucb", "lints", "lingape, cut")
def test_a_short_log_gives_the_exact_posterior(case):
    demonstration = demonstration_of(case)
    found = irlbench.estimate(demonstration, draws=2000)
    assert (found.status, found.approximate) == ("ok", False)
    assert demonstration.log.rounds >= 6
    reference = rejection_sample(demonstration)
    assert moment_errors(found.posterior.draws["theta"], reference).max() < 4
    assert_alike(found.posterior.theta, reference, *EXACT)


def test_the_comparison_catches_a_posterior_that_ignores_the_stop():
    demonstration = demonstration_of("lingape")
    planted = replace(demonstration, log=replace(demonstration.log, cut_short=True))
    draws = irlbench.estimate(planted, draws=2000).posterior.draws["theta"]
    reference = rejection_sample(demonstration)
    assert moment_errors(draws, reference).max() > 4
    with pytest.raises(AssertionError):
        assert_alike(draws, reference, *APPROXIMATE)


def assert_near(found, exact):
    assert (found.status, found.approximate) == ("ok", True)
    assert "approximate" in found.detail
    assert_alike(found.posterior.theta, exact, *APPROXIMATE)


@pytest.fixture(scope="module")
def longer():
    instance = irlbench.make_instance("gaussian", d=3, n_arms=10, trial=2)
    demonstration = irlbench.demonstrate(instance, "lingape", horizon=190).demonstration
    exact = irlbench.estimate(demonstration, draws=500)
    assert demonstration.log.rounds > 120 and not exact.approximate
    return demonstration, exact.posterior.theta


def test_checkpoints_come_near_the_exact_posterior(longer):
    assert_near(irlbench.estimate(longer[0], exact_rounds=0, checkpoints=64, draws=500), longer[1])


def test_pulls_alone_come_near_the_posterior_from_decisions(longer):
    # This log holds less, so its posterior is another. The test after next has an exact reference.
    found = irlbench.estimate(longer[0].seen_as("actions"))
    assert (found.status, found.approximate) == ("ok", True)
    assert_alike(found.posterior.theta, longer[1], 0.75, 0.25, 0.15)


@pytest.mark.parametrize(("horizon", "tolerance"), [(9, 0.1), (12, 0.25)])
@pytest.mark.slow_but("9-")
def test_the_filter_comes_near_the_chances_of_unseen_pairs(monkeypatch, horizon, tolerance):
    run = run_on(ARMS, THETA, "lingape", noise_sd=NOISE, horizon=horizon)
    demonstration = run.demonstration.seen_as("actions")
    _, accepted = accepted_runs(demonstration)
    points = checkpoints(demonstration, 100)
    pieces = Pieces.of(points)
    exact = (accepted[:, pieces.unions.owner] == pieces.pairs).all(axis=2).mean(axis=0)
    assert ((exact > 0.1) & (exact < 0.9)).any()

    def greatest_error(prior_mean):
        prior = Gaussian(np.array(prior_mean), np.eye(2) / 2**0.5)
        return abs(pairs.piece_probabilities(points, pieces.unions, prior) - exact).max()

    monkeypatch.setattr(pairs, "CAUTION", 1.0)
    assert greatest_error([0.0, 0.0]) < tolerance < greatest_error([-1.0, 0.0])


def test_pulls_alone_come_near_rejection_sampling():
    run = run_on(ARMS, THETA, "lingape", noise_sd=0.2, horizon=12)
    demonstration = run.demonstration.seen_as("actions")
    found = irlbench.estimate(demonstration)
    assert "could be inferred" in found.detail
    assert_near(found, rejection_sample(demonstration))


def test_expectation_propagation_comes_near_the_exact_posterior():
    demonstration = run_on(ARMS, THETA, "lints", noise_sd=NOISE, horizon=80).demonstration
    exact = irlbench.estimate(demonstration, draws=500)
    assert not exact.approximate
    assert_near(irlbench.estimate(demonstration, exact_rounds=0), exact.posterior.theta)


def test_expectation_propagation_holds_among_thin_cones(monkeypatch):
    instance = irlbench.make_instance("gaussian", d=2, n_arms=200)
    demonstration = irlbench.demonstrate(instance, "lints").demonstration

    def distance(seen):
        found = irlbench.estimate(seen)
        return (abs(found.theta - instance.theta) / found.posterior.theta.std(axis=0)).max()

    assert distance(demonstration) < 4
    monkeypatch.setattr(observations, "MOST_PASSES", 1)
    # Another δ, as good as the same, is not the fit that was remembered.
    assert distance(demonstration.with_settings({"delta": 0.0500001})) > 4


@pytest.mark.slow
def test_abc_comes_near_the_posterior_given_each_arms_pulls():
    demonstration, rng = demonstration_of("linucb"), np.random.default_rng(0)
    theta = rng.normal(0, 2**-0.5, (40_000, 2))
    counts = demonstration.learner.play_many(ARMS, theta, NOISE, rng)
    reference = theta[(counts == demonstration.log.counts).all(axis=1)]
    assert_near(irlbench.estimate(demonstration, "abc", simulations=16_000), reference)


def test_abc_on_a_log_that_says_nothing_returns_the_prior():
    demonstration = run_on(ARMS, THETA, "xy_static", horizon=5).demonstration
    found = irlbench.estimate(demonstration, "abc", simulations=16_000)
    assert_near(found, np.random.default_rng(0).normal(0, 2**-0.5, (10_000, 2)))


def test_a_solver_that_runs_out_of_steps_refutes_nothing(monkeypatch):
    monkeypatch.setattr(barrier, "MAX_STEPS", 1)
    found = irlbench.estimate(demonstration_of("linucb"))
    assert (found.status, found.approximate) == ("ok", True)
    assert "nor proof that none do" in found.detail


def test_a_pull_against_the_rule_names_its_round():
    demonstration = demonstration_of("lingape, cut short")
    pulled = demonstration.log.pulled.copy()
    pulled[7] = (pulled[7] + 1) % 3
    found = irlbench.estimate(
        replace(demonstration, log=StepLog(pulled, 3, demonstration.log.pairs, True))
    )
    assert found.status == "mismatch" and "round 8" in found.detail


@pytest.mark.parametrize(
    ("learner", "estimator", "most"),
    [
        ("lingape", "paper", 0.5),
        ("lingape", "lp", 0.3),
        ("linucb", "lp", 0.3),
        ("linucb", "last_pull", 0.6),
        ("lingape", "last_pull", 0.8),
        ("phased_elimination", "last_pull", 0.6),
        ("lints", "softmax", 0.4),
    ],
)
@pytest.mark.slow_but("lingape", "linucb")
def test_each_baseline_does_well_under_the_prior_s_error_of_one(learner, estimator, most):
    errors = []
    for trial in range(5):
        instance = irlbench.make_instance(d=3, n_arms=20, trial=trial)
        run = irlbench.demonstrate(instance, learner, trial=trial)
        found = irlbench.estimate(run.demonstration, estimator, oracle=instance.oracle)
        errors.append(irlbench.relative_error(found.theta, instance.theta))
    assert np.median(errors) < most
    assert ("adapted" in found.detail) == (estimator == "paper")


@pytest.mark.parametrize(
    "estimator", ["paper", "band", "lp", "last_pull", "nuts", "svi", "tolerant"]
)
def test_an_estimator_that_does_not_apply_says_why(estimator):
    run = run_on(ARMS, THETA, "xy_static")
    found = irlbench.estimate(run.demonstration, estimator, oracle=run.instance.oracle)
    assert found.status == "unsupported" and found.detail


@pytest.mark.parametrize("learner", ["lingape", "xy_static", "linucb", "lints"])
@pytest.mark.slow
def test_each_learner_runs_from_the_command_line_and_its_log_reads_back(cli, tmp_path, learner):
    common = f"demonstrator={learner}", "replays=2", "demonstrator.horizon=100"
    results = cli(*common, "d=3", "n_arms=10", "trials=1")
    assert set(results["status"]) == {"ok"}
    assert ("hit its horizon" in cli.err) == (learner in ("lingape", "xy_static"))
    assert irlbench.load(cli.folder).posterior().observed_data["pulled"].size == 100
    simulated = cli.read("estimates.csv").query("estimator == 'bayes'")
    files = cli.folder / "trials/0"
    cli.folder = tmp_path / "again"
    defaults = default_settings("demonstrator", learner) | {"horizon": 100}
    stated = [f"demonstrator.{key}={json.dumps(value)}" for key, value in defaults.items()]
    cli(
        *common[:2],
        *stated,
        "noise_sd=0.2",
        f"estimator.prior=Normal(0, {3**-0.5})",
        "estimator.doubt=false",
        f"data.arms={files / 'arms.csv'}",
        f"data.log={files / 'log.csv'}",
        "keep=0",
        "compare=[]",
    )
    assert cli.read("estimates.csv")["mean"].tolist() == simulated["mean"].tolist()


def test_xy_static_cannot_run_past_the_round_at_which_every_width_is_within_epsilon():
    def of_equal_arms(noise_sd, seed):
        run = irlbench.demonstrate(
            irlbench.Instance(ARMS, [1e-9, 0]),
            "xy_static",
            epsilon=0.3,
            noise_sd=noise_sd,
            seed=seed,
        )
        return replace(run.demonstration, noise_sd=0.2)

    for seed in range(20):
        assert check_fixed_pulls(of_equal_arms(0.2, seed), np.random.default_rng(0)) == ()
    assert "would have stopped before round" in irlbench.check_fit(of_equal_arms(0.3, 0))
