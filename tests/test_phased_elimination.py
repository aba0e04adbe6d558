import math

import numpy as np
import pytest
from helpers import run_on, small_run
from hypothesis import given
from hypothesis import strategies as st

import irlbench
from irlbench.learners.phased_elimination.design import g_optimal_design


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 200), st.integers(0, 999))
def test_the_design_is_sparse_and_meets_its_certificate(d, rank, count, seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, d))
    vectors = np.vstack([vectors, vectors[:3], np.zeros((1, d))])
    design, rank = g_optimal_design(vectors), np.linalg.matrix_rank(vectors)
    inverse = np.linalg.pinv((vectors.T * design) @ vectors, rcond=1e-13)
    assert design.min() >= 0
    assert design.sum() == pytest.approx(1)
    assert np.einsum("ij,jk,ik->i", vectors, inverse, vectors).max() == pytest.approx(
        rank, rel=1e-5
    )
    assert np.count_nonzero(design) <= rank * (rank + 1) // 2 + 1


@pytest.mark.parametrize(("name", "p"), [("l1", 1), ("l2", 2), ("l5", 5)])
def test_arms_and_theta_lie_on_their_sphere(name, p):
    instance = irlbench.make_instance(name, d=5, n_arms=300)
    points = np.vstack([instance.arms.vectors, instance.theta])
    np.testing.assert_allclose(np.linalg.norm(points, ord=p, axis=1), 1)
    assert abs(points.mean()) < 0.05


def test_the_gaussian_instance_draws_theta_from_the_default_prior():
    thetas = [irlbench.make_instance("gaussian", d=4, n_arms=4, trial=t).theta for t in range(500)]
    assert np.std(thetas) == pytest.approx(0.5, rel=0.05)


def test_pulls_follow_the_schedule():
    log = run_on(np.eye(3), [0.01, 0, 0], phases=3).demonstration.log
    for phase, pulls in enumerate(log.pulls, 1):
        each = 2 * math.log(3 * phase * (phase + 1) / 0.01) / (0.8 * 0.5**phase) ** 2
        assert pulls.tolist() == [math.ceil(each)] * 3


def test_without_noise_an_arm_falls_once_its_gap_passes_twice_epsilon():
    run = small_run(noise_sd=1e-9)
    gaps = run.instance.means.max() - run.instance.means
    for phase, gone in enumerate(np.cumsum(run.demonstration.log.eliminated, axis=0), 1):
        assert (gone == (gaps > 2 * 0.5**phase)).all()
    assert run.regret == pytest.approx(run.demonstration.log.counts @ gaps)


def test_pooled_errors_have_the_spread_of_least_squares():
    runs = [run_on(np.eye(2), [0.0, 0.0], phases=1, seed=seed) for seed in range(400)]
    count = runs[0].demonstration.log.counts[0]
    assert np.std([run.pooled for run in runs]) == pytest.approx(0.2 / count**0.5, rel=0.08)


def test_a_horizon_is_met_exactly_and_its_last_phase_eliminates_nothing():
    log = small_run(horizon=5000).demonstration.log
    assert (log.rounds, log.cut_short) == (5000, True)
    assert not log.eliminated[-1].any()


def test_a_run_of_trillions_of_rounds_holds_counts_alone():
    run = small_run(phases=20)
    assert run.demonstration.log.rounds > 10**14
    assert run.demonstration.log.pulls.shape == (20, 40)
    assert not run.demonstration.log.eliminated[:, run.instance.oracle.best_arm].any()
