"""Any elimination learner: each rule and memory against rejection sampling, and users' logs."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from brute_force import threshold_ranges
from helpers import APPROXIMATE, assert_alike, run_command

import irlbench
from benchmarks.eliminations import OrdinarySolver, read_back
from benchmarks.model_check import as_frame
from irlbench.core import Gaussian
from irlbench.evaluation.directions import unit
from irlbench.evaluation.scores import score
from irlbench.learners.phased_elimination import PhasedElimination
from irlbench.likelihoods.eliminations import geometry
from irlbench.likelihoods.eliminations.approximation import approximate, inner_state
from irlbench.likelihoods.eliminations.geometry import Pairs
from irlbench.samplers.polytope import Polytope

ARMS = np.array([[1, 0], [0.8, 0.5], [0.5, -0.6], [0.1, 0.9], [-0.6, 0.5], [-0.5, -0.7]])
# No design gives these, and the second phase pulls a fallen arm.
PULLS = np.array([[9, 0, 0, 2, 0, 3], [4, 20, 6, 0, 5, 0]])
FALLEN = np.array([[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0]], dtype=bool)
THRESHOLDS = {"gap": [0.9, 0.45], "width": [2, 1.5], "leader": [2, 1.5], "interval": [1.5, 1.0]}
PRIOR = "Normal(0, 0.7)"


def small_log(**settings):
    frame = as_frame(irlbench.PhaseLog(PULLS, FALLEN))
    return irlbench.read_demonstration(ARMS, frame, "elimination", noise_sd=1, **settings)


def prior_draws(rule, memory, ridge=0.0, seed=0):
    rng = np.random.default_rng(seed)
    theta = rng.normal(0, 0.7, (500_000, 2))
    return theta, *threshold_ranges(ARMS, PULLS, FALLEN, theta, rule, memory, ridge, rng)


def accepted(rule, memory, ridge=0.0):
    found = []
    for seed in range(10):
        theta, low, high = prior_draws(rule, memory, ridge, seed)
        found.extend(theta[((low <= THRESHOLDS[rule]) & (high > THRESHOLDS[rule])).all(axis=1)])
        if len(found) > 3000:
            return np.array(found)
    pytest.fail(f"only {len(found)} draws were accepted")


def draws_of(seen):
    found = irlbench.estimate(seen, prior=PRIOR, draws=1500, doubt=False)
    assert found.status == "ok"
    return found.posterior.theta


def instance_of(trial, n_arms=100):
    return irlbench.make_instance("gaussian", d=4, n_arms=n_arms, seed=1, trial=trial)


@pytest.mark.parametrize(("memory", "ridge"), [("phase", 0.0), ("all", 0.0), ("all", 5.0)])
@pytest.mark.parametrize("rule", THRESHOLDS)
@pytest.mark.slow_but("gap-phase", "gap-all-5", "width-phase", "interval-phase")
def test_each_rule_and_memory_matches_rejection_sampling(rule, memory, ridge):
    seen = small_log(rule=rule, memory=memory, regularization=ridge, thresholds=THRESHOLDS[rule])
    # Under `leader` the modes have rough weights, and the answer is labelled approximate.
    limits = APPROXIMATE if rule == "leader" else (0.1, 0.1, 0.1)
    assert_alike(draws_of(seen), accepted(rule, memory, ridge), *limits)


@pytest.mark.parametrize(("rule", "memory"), [("interval", "phase"), ("width", "all")])
@pytest.mark.slow_but("interval")
def test_the_comparison_catches_another_rule_or_memory(rule, memory):
    planted = draws_of(small_log(rule=rule, memory=memory, thresholds=THRESHOLDS["width"]))
    with pytest.raises(AssertionError):
        assert_alike(planted, accepted("width", "phase"), 0.1, 0.1, 0.1)


@pytest.mark.parametrize("rule", ["gap", "width"])
@pytest.mark.slow_but("gap")
def test_unknown_thresholds_match_weights_from_a_log_uniform_prior(rule):
    theta, low, high = prior_draws(rule, "phase")
    # The prior is flat below a fifth of the usual threshold.
    flat = np.median((low + high)[(low < high).all(axis=1)], axis=0) / 10
    weights = np.maximum(np.arcsinh(high / flat) - np.arcsinh(low / flat), 0).prod(axis=1)
    reference = np.random.default_rng(0).choice(theta, 20_000, p=weights / weights.sum())
    draws = draws_of(small_log(rule=rule, memory="phase"))
    assert_alike(unit(draws), unit(reference), 0.1, 0.15, 0.15)


@pytest.mark.slow
def test_a_log_with_no_learner_named_gives_a_direction_and_says_what_gives_the_length(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    instance = instance_of(0, n_arms=40)
    run = irlbench.demonstrate(instance, noise_sd=1.0, phases=4, threshold=4)
    frame, vectors = as_frame(run.demonstration.log), instance.arms.vectors
    frame.to_csv("log.csv", index=False)
    pd.DataFrame(vectors).add_prefix("x").to_csv("arms.csv", index_label="arm")
    printed = run_command(["data.arms=arms.csv", "data.log=log.csv", "hydra.run.dir=out"])
    assert "θ's direction" in printed and "demonstrator=phased_elimination gives" in printed
    row = pd.read_csv("out/estimates.csv").query("estimator == 'bayes'")
    assert not row["scale_known"].any()
    widths = row["direction_high"] - row["direction_low"]
    assert (abs(row["direction"] - unit(instance.theta)) < widths).all()

    def misses(learner):
        seen = irlbench.read_demonstration(vectors, frame, learner, noise_sd=1)
        return score(irlbench.estimate(seen, doubt=False), instance)["max_z"]

    assert misses(PhasedElimination(threshold=4)) < 3.5 < misses(PhasedElimination())


@pytest.mark.slow
def test_widths_to_the_leader_alone_find_the_right_one_of_modes_that_walls_part():
    instance = instance_of(22)
    found = irlbench.estimate(read_back("leader/stated", instance, seed=1, trial=22), doubt=False)
    assert found.status == "ok" and found.approximate and score(found, instance)["max_z"] < 3


def test_a_log_that_no_rule_gives_is_refused_at_its_first_impossible_phase():
    instance = instance_of(1, n_arms=40)
    log = irlbench.demonstrate(instance, noise_sd=1.0, phases=3, threshold=4).demonstration.log
    fallen, active = log.eliminated.copy(), np.flatnonzero(log.survived[0])
    fallen[1:] = False
    fallen[1, np.random.default_rng(0).permutation(active)[: len(active) // 2]] = True
    frame = as_frame(irlbench.PhaseLog(log.pulls, fallen))
    found = irlbench.estimate(irlbench.read_demonstration(instance.arms.vectors, frame))
    assert found.status == "mismatch" and "eliminations of phase 2" in found.detail


@pytest.mark.parametrize("tolerance", [0.01, 0.05])
@pytest.mark.slow
def test_pulls_alone_from_an_ordinary_solver_are_inverted(tolerance):
    for trial in range(3):
        instance, solver = instance_of(trial), OrdinarySolver(phases=5, tolerance=tolerance)
        run = irlbench.demonstrate(instance, solver, noise_sd=1.0, view="actions", trial=trial)
        frame = as_frame(run.demonstration.log)
        seen = irlbench.read_demonstration(instance.arms, frame, "phased_elimination", noise_sd=1)
        found = irlbench.estimate(seen, doubt=False)
        assert found.status == "ok" and found.approximate and "of optimal" in found.detail
        assert score(found, instance)["max_z"] < 4
        assert score(irlbench.estimate(seen, "lp"), instance)["rel_error"] < 0.5


def test_arms_in_a_plane_have_a_starting_point_under_a_wide_prior():
    angles = np.random.default_rng(3).uniform(0, 2 * np.pi, 100)
    vectors = np.column_stack([np.cos(angles), np.sin(angles), np.ones(100)]) / 2**0.5
    instance = irlbench.Instance(irlbench.Arms(vectors), np.array([-0.44, -0.4, 0.7]))
    for trial in range(4):
        run = irlbench.demonstrate(instance, noise_sd=0.5, phases=5, trial=trial)
        found = irlbench.estimate(run.demonstration, prior="Normal(0, 3)", chains=16, draws=50)
        assert found.status == "ok" and score(found, instance)["max_z"] < 4


def test_rage_keeps_its_published_budget_and_stops_at_one_arm():
    instance = irlbench.Instance(irlbench.Arms(np.eye(2)), np.array([0.3, 0.0]))
    log = irlbench.demonstrate(instance, "rage", noise_sd=1e-9).demonstration.log
    assert log.survived.sum(axis=1).tolist() == [2, 1]
    for phase, pulls in enumerate(log.pulls, 1):
        # Two orthogonal arms, pulled evenly, have ρ = 4.
        budget = 8.8 * 4 ** (phase - 1) * 4 * np.log(2 * 4 * phase**2 / 0.05)
        assert pulls.sum() == pytest.approx(budget, rel=0.01)


@pytest.mark.slow
def test_rage_works_in_a_users_model_with_arviz_and_lp():
    instance = instance_of(2, n_arms=20)
    seen = irlbench.demonstrate(instance, "rage", noise_sd=1.0, phases=4).demonstration
    found = irlbench.estimate(seen, draws=1000)

    def model():
        irlbench.observe("log", seen, numpyro.sample("theta", dist.Normal(0, 0.5).expand([4])))

    draws = irlbench.sample(model, draws=1000, replays=2).posterior["theta"].to_numpy()
    assert_alike(draws, found.posterior.theta, 0.15, 0.1, 0.15)
    groups = irlbench.to_arviz(seen, found, replays=2)
    assert all(np.isfinite(x).all() for x in groups.log_likelihood.data_vars.values())
    assert score(irlbench.estimate(seen, "lp"), instance)["rel_error"] < 0.6


def test_the_radius_of_lingapes_authors_gives_their_stop_and_is_inverted_unstated():
    instance = irlbench.Instance(irlbench.Arms(np.eye(2)), np.array([0.5, 0.0]))
    settings = {"noise_sd": 0.3, "epsilon": 0.2}
    run = irlbench.demonstrate(instance, "lingape", radius_rule="dimension", **settings)
    log = run.demonstration.log
    radius = 0.3 * np.sqrt(2 * np.log(4 * (1 + log.rounds) / 0.05)) + 2
    bound = radius * np.sqrt((1 / (1 + log.counts)).sum()) - abs(np.diff(run.forward)[0])
    assert 0.18 < bound <= 0.2
    seen = irlbench.read_demonstration(instance.arms, as_frame(log), "lingape", **settings)
    assert [x.learner.radius_rule for x in seen.learner.variants(seen)] == [
        "determinant",
        "dimension",
    ]
    found = irlbench.estimate(seen)
    assert found.status == "ok" and score(found, instance)["max_z"] < 4


@pytest.mark.slow
def test_every_simulated_row_has_its_bounds_and_a_sweep_its_slopes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = "instance=gaussian d=3 n_arms=20 noise_sd=1 estimator=lp compare=[] trials=8 keep=0"
    run_command(["-m", *keys.split(), "demonstrator.phases=2,3,4", "hydra.sweep.dir=out"])
    table = irlbench.load("out").table
    assert np.allclose(table["lower_bound"], 1 / (4 * table["least_eigenvalue"] ** 0.5))
    assert (table["rounds_bound"] <= table["lower_bound"]).all()
    pooled = table[table["method"] == "pooled"]
    assert 0.7 < (pooled["abs_error"] / pooled["bayes_floor"]).mean() < 1.2
    slopes = pd.read_csv("out/tables/sweep_slopes.csv").set_index("method")
    assert slopes.loc["pooled", "low"] < slopes.loc["pooled", "slope"] < -0.2
    assert r"\pm" in (tmp_path / "out/tables/sweep.tex").read_text()


def test_an_island_of_an_early_phase_is_found_where_the_later_phases_put_theta(monkeypatch):
    # The first fit had x > 0.1 or x < −1, and the second x < −1.2. Only the island suits both.
    box = Polytope(np.array([[0.0, 1], [0, -1]]), np.array([-3.0, -3]))
    first = Pairs(box, Polytope(np.array([[[1.0, 0], [-1, 0]]]), np.array([[0.1, 1]])))
    second = Pairs(box, Polytope(np.array([[[-1.0, 0]]]), np.array([[1.2]])))
    joint = Gaussian(np.zeros(2), np.eye(2)).with_readings(np.vstack([np.eye(2)] * 2), [0.1] * 4)
    # With no random start, the first search sees only the part that is nearer to the prior's mean.
    monkeypatch.setattr(geometry, "STARTS", 2)

    def likeliest():
        near, guides, _ = approximate(joint, [first, second], np.eye(4).reshape(2, 2, 4))[0]
        return inner_state(near, guides)[0]

    assert likeliest() < -1.1
    monkeypatch.setattr(Pairs, "with_islands", lambda self, *_: self)
    assert likeliest() > -0.7
