"""The compiled learners against plain NumPy loops."""

from dataclasses import replace

import numpy as np
import pytest
from jax.tree_util import Partial

import irlbench
from benchmarks import plain_learners
from irlbench.catalog import build
from irlbench.learners.lingape import LinGapE
from irlbench.learners.stepwise.rule_play import STRETCH

SPHERE = irlbench.make_instance("gaussian", d=3, n_arms=8, trial=1)
HARD = irlbench.make_instance("hard", d=3)
CANONICAL = irlbench.make_instance("canonical", d=3, gap=0.5)


@pytest.mark.parametrize("instance", [SPHERE, HARD], ids=["sphere", "hard"])
@pytest.mark.parametrize(
    ("name", "settings", "horizon"),
    [
        ("lingape", {"epsilon": 0.01}, STRETCH + 900),
        ("lingape", {"epsilon": 0.3, "rule": "ratio"}, 400),
        ("xy_static", {"epsilon": 0.9}, 1500),
        ("linucb", {}, STRETCH + 200),
        ("lints", {}, STRETCH + 200),
    ],
)
def test_a_learner_pulls_the_same_arms_as_a_plain_loop(instance, name, settings, horizon):
    learner = build("demonstrator", name, settings | {"horizon": horizon})
    vectors, theta = instance.arms.vectors, instance.theta
    noise, shaking = np.random.default_rng(5).spawn(2)
    shakes = [shaking.normal(size=(horizon, 3))] if name == "lints" else []
    plain = getattr(plain_learners, name)(
        vectors, theta, 1.0, noise.normal(size=horizon), horizon, *shakes, **settings
    )
    log = learner.play(vectors, theta, 1.0, np.random.default_rng(5)).log
    assert log.pulled.tolist() == plain
    assert len(set(plain[len(vectors) :])) > 1


def test_the_estimate_stays_accurate_over_a_million_rounds():
    instance = irlbench.make_instance("hard", d=3, angle=0.001)
    run = irlbench.demonstrate(instance, "lingape", noise_sd=1, epsilon=0, horizon=1_000_000)
    vectors, log = instance.arms.vectors, run.demonstration.log
    exact = np.linalg.solve(
        np.eye(3) + (vectors.T * log.counts) @ vectors, run.reward_totals @ vectors
    )
    np.testing.assert_allclose(run.forward, exact, atol=1e-10)
    assert (log.rounds, log.cut_short, run.outcome["hit_horizon"]) == (1_000_000, True, True)
    assert log.counts[1] > 0.98 * log.rounds
    assert log.pulled.nbytes == log.rounds


@pytest.mark.parametrize("name", ["lingape", "xy_static"])
def test_a_search_names_a_wrong_arm_no_more_often_than_delta(name):
    runs = [
        irlbench.demonstrate(CANONICAL, name, noise_sd=0.5, epsilon=0, trial=t) for t in range(60)
    ]
    assert np.mean([not run.outcome["epsilon_good"] for run in runs]) <= 0.05
    assert not any(run.outcome["hit_horizon"] for run in runs)


@pytest.mark.slow
def test_a_search_that_is_told_too_low_a_noise_level_errs():
    """The check above can fail: this learner's radius is a thousandth of what it should be."""

    class Rash(LinGapE):
        def make_rule(self, demonstration=None):
            rule = super().make_rule()
            return replace(rule, radius=Partial(lambda *given: rule.radius(*given) / 1000))

    rng = np.random.default_rng(0)
    picks = [
        Rash(epsilon=0).play(CANONICAL.arms.vectors, CANONICAL.theta, 0.5, rng).recommended
        for _ in range(60)
    ]
    assert np.mean(np.array(picks) != 0) > 0.05


def test_the_complexity_of_an_ordinary_bandit_has_its_closed_form():
    # Each pair needs its own two arms equally, so each arm adds 2 / (Δ/3)².
    assert LinGapE(epsilon=0).complexity(np.eye(3), CANONICAL.means) == pytest.approx(3 * 2 * 36)


@pytest.mark.parametrize("name", ["lingape", "xy_static", "lints"])
@pytest.mark.slow_but("lints")
def test_many_runs_at_once_match_runs_one_by_one(name):
    learner, rng = replace(build("demonstrator", name, {}), horizon=600), np.random.default_rng(0)
    vectors, theta = CANONICAL.arms.vectors, CANONICAL.theta
    single = np.array([learner.play(vectors, theta, 0.4, rng).log.counts for _ in range(200)])
    many = learner.play_many(vectors, np.tile(theta, (200, 1)), 0.4, rng)
    error = np.sqrt((single.var(axis=0) + many.var(axis=0)) / 200)
    assert (abs(single.mean(axis=0) - many.mean(axis=0)) < 4 * error).all()
    assert error.max() < 0.05 * single.mean()
