"""The kernel's target is the model's density, and its shortcuts change nothing."""

import jax
import numpy as np
import numpyro
import pytest
from helpers import moment_errors, small_run
from numpyro.infer import MCMC
from numpyro.infer.util import log_density
from scipy.stats import multivariate_normal, norm

import irlbench
from irlbench.core.computing import computing
from irlbench.inference.kernel import ReflectiveHMC, Tuning
from irlbench.inference.model import elimination_model
from irlbench.inference.problem import pose
from irlbench.inference.walls import nearest_walls


@pytest.fixture(scope="module")
def demonstration():
    return small_run(noise_sd=1.0).demonstration


@pytest.fixture(scope="module")
def problem(demonstration):
    with computing():
        yield pose(demonstration, np.random.default_rng(0))


def sample(model, problem, width, draws=2000):
    walls = jax.device_put(nearest_walls(problem.regions, problem.guide, problem.starts, width))
    kernel = ReflectiveHMC(model, Tuning(walls, problem.guide.factor, 0.3))
    mcmc = MCMC(kernel, num_warmup=100, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.PRNGKey(0), *problem.model_args, init_params=problem.starts[0])
    return jax.vmap(kernel.sites)(mcmc.get_samples()), mcmc.get_extra_fields()


@pytest.fixture(scope="module")
def reference(problem):
    return sample(elimination_model, problem, width=48, draws=8000)


def test_the_kernel_reports_the_models_density_at_every_draw(problem, reference):
    sites, fields = reference
    model = jax.vmap(lambda at: log_density(elimination_model, problem.model_args, {}, at)[0])
    assert np.isfinite(fields["lp"]).all()
    np.testing.assert_allclose(fields["lp"], model(sites), rtol=1e-10)
    assert sites["theta"].dtype == np.float64


def test_the_models_density_is_the_formula(demonstration, problem, reference):
    vectors, log = demonstration.arms.vectors, demonstration.log
    rng, allowed, offsets = np.random.default_rng(0), [], []
    for draw in range(0, 8000, 100):
        theta = np.asarray(reference[0]["theta"][draw])
        z = np.asarray(reference[0]["z"][draw]) + rng.normal(scale=0.004, size=(3, 3))
        value, agrees = norm.logpdf(theta, scale=3**-0.5).sum(), True
        for phase, axes in enumerate(problem.evidence.axes):
            gram, used = (vectors.T * log.pulls[phase]) @ vectors, axes.any(axis=0)
            covariance = np.linalg.inv(axes[:, used].T @ gram @ axes[:, used])
            value += multivariate_normal.logpdf(z[phase, used], theta @ axes[:, used], covariance)
            value += norm.logpdf(z[phase, ~used]).sum()
            scores = (vectors @ axes @ z[phase])[log.active[phase]]
            dropped = scores.max() - scores > 0.5**phase
            agrees &= (dropped == log.eliminated[phase][log.active[phase]]).all()
        ours = log_density(elimination_model, problem.model_args, {}, {"theta": theta, "z": z})[0]
        assert np.isfinite(ours) == agrees
        allowed.append(agrees)
        offsets += [float(ours) - value] * bool(agrees)
    assert 5 < sum(allowed) < 75
    np.testing.assert_allclose(offsets, 0, atol=1e-8)


def test_a_constraint_added_to_the_model_moves_the_draws(problem, reference):
    theta = np.asarray(reference[0]["theta"])
    cut = min(float(np.median(theta[:, 0])), problem.starts[0, 0] - 1e-6)

    def edited(*arguments):
        with numpyro.handlers.trace() as trace:
            elimination_model(*arguments)
        numpyro.factor("cut", jax.numpy.where(trace["theta"]["value"][0] > cut, 0.0, -np.inf))

    edited_theta = np.asarray(sample(edited, problem, width=48)[0]["theta"])
    assert edited_theta[:, 0].min() > cut > theta[:, 0].min()
    assert moment_errors(edited_theta[None], theta[theta[:, 0] > cut][::3]).max() < 4


def test_leaving_walls_out_changes_the_speed_alone(problem, reference):
    sites, fields = sample(elimination_model, problem, width=3, draws=12_000)
    assert fields["missed_wall"].mean() > 0.1
    theta = np.asarray(reference[0]["theta"])[::3]
    assert moment_errors(np.asarray(sites["theta"])[None], theta).max() < 4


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
