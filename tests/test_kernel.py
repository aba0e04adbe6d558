"""The kernel's target is the model's density, and its shortcuts change nothing."""

import jax
import numpy as np
import pytest
from helpers import moment_errors, small_run
from scipy.stats import multivariate_normal, norm, truncnorm

import irlbench
from irlbench.core import Assumptions, Effort
from irlbench.core.computing import computing
from irlbench.models.pilot import _without_lost_chains
from irlbench.models.plain_model import PlainModel
from irlbench.samplers import leaders
from irlbench.samplers.chains import Chains
from irlbench.samplers.convergence import diagnose, shortfall
from irlbench.samplers.propagation import Sites, log_chance


@pytest.fixture(scope="module")
def demonstration():
    return small_run(noise_sd=1.0).demonstration


@pytest.fixture(scope="module")
def problem(demonstration):
    with computing():
        model = PlainModel.of(demonstration, Assumptions())
        yield model.pose(model.likelihood(Effort()), 4, np.random.default_rng(0))


def sample(problem, draws):
    chains = Chains(problem, np.random.default_rng(0))
    chains.warm_up()
    return chains.run(draws)


def test_the_targets_density_is_the_formula(demonstration, problem):
    vectors, log, target = demonstration.arms.vectors, demonstration.log, problem.target
    rng, allowed = np.random.default_rng(0), []
    for start in np.repeat(problem.starts, 20, axis=0):
        position = start + rng.normal(scale=0.003, size=12)
        theta, z = position[:3], position[3:].reshape(3, 3)
        value, agrees = norm.logpdf(theta, scale=3**-0.5).sum(), True
        for phase, axes in enumerate(target.hidden["log"].axes):
            gram, used = (vectors.T * log.pulls[phase]) @ vectors, axes.any(axis=0)
            covariance = np.linalg.inv(axes[:, used].T @ gram @ axes[:, used])
            value += multivariate_normal.logpdf(z[phase, used], theta @ axes[:, used], covariance)
            value += norm.logpdf(z[phase, ~used]).sum()
            scores = (vectors @ axes @ z[phase])[log.active[phase]]
            dropped = scores.max() - scores > 0.5**phase
            agrees &= (dropped == log.eliminated[phase][log.active[phase]]).all()
        assert target.smooth(position) == pytest.approx(value, abs=1e-8)
        assert target.allows(position) == agrees
        allowed.append(agrees)
    assert 5 < sum(allowed) < 75


def test_leaving_walls_out_changes_the_speed_alone(problem, monkeypatch):
    reference = sample(problem, 2000)["latent"]["theta"]
    assert reference.dtype == np.float64
    monkeypatch.setattr(leaders, "MAX_WIDTH", 3)
    pruned = sample(problem, 3000)
    assert pruned["statistics"]["missed_wall"].mean() > 0.1
    assert moment_errors(pruned["latent"]["theta"], reference.reshape(-1, 3)[::3]).max() < 4


def test_new_logs_of_one_shape_compile_nothing():
    compilations = []
    irlbench.estimate(small_run().demonstration)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration, **_: compilations.append(event) if "compile" in event else None
    )
    for trial in range(1, 5):
        irlbench.estimate(small_run(trial=trial).demonstration)
    assert not compilations
    jax.jit(lambda x: x + 17)(1.0)
    assert compilations


@pytest.mark.quick
def test_chains_that_linger_in_a_tail_have_not_converged():
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    assert shortfall(diagnose([draws])) is None
    # Each half of each chain visits its lowest values in one go.
    for half in draws.reshape(8, 500):
        low = half < -1.65
        half[:] = np.roll(np.concatenate([half[low], half[~low]]), 200)
    found = diagnose([np.hstack([draws, draws[::-1]])[:, :1000]])
    assert found["ess_tail"] < 400 and "tail ESS" in shortfall(found)
    assert shortfall(found | {"r_hat": 1.0, "ess_bulk": 1000}) is not None


@pytest.mark.parametrize("low", [-3.0, 0.0, 2.0, 6.0])
@pytest.mark.parametrize("width", [0.05, 1.0, np.inf])
def test_propagation_gives_a_slabs_chance_and_its_gradient(low, width):
    normals, none = np.array([[0.6, 0.8], [-0.6, -0.8]]), Sites(np.zeros(2), np.zeros(2))
    with computing():
        value, slope = jax.value_and_grad(
            lambda shift: log_chance(
                normals, np.array([low, -low - width]) + shift * np.array([1, -1]), none
            )[0]
        )(0.0)
    assert value == pytest.approx(np.log(norm.sf(low) - norm.sf(low + width)), abs=0.1)
    assert slope == pytest.approx(-truncnorm.mean(low, low + width), abs=0.03)


def test_a_pilot_chain_is_replaced_only_if_it_is_far_below_the_rest():
    draws = np.arange(3.0)[:, None, None] + np.random.default_rng(0).random((3, 200, 2))
    kept = _without_lost_chains(draws, np.array([[0.0], [-10], [-500]]))
    assert (
        (kept[:2] == draws[:2]).all() and kept[2].max() < 1 and (kept[2, -1] != kept[0, -1]).all()
    )
