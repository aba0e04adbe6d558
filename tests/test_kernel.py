"""The kernel's target is the model's density, and its shortcuts change nothing."""

from dataclasses import dataclass

import jax
import numba
import numpy as np
import pytest
import xarray as xr
from helpers import moment_errors, small_run
from scipy.signal import lfilter
from scipy.stats import multivariate_normal, norm, truncnorm

import irlbench
from irlbench.core import Assumptions, Effort, Gaussian
from irlbench.core.arviz_import import import_arviz
from irlbench.core.computing import computing
from irlbench.inference.pilot import _without_lost_chains
from irlbench.inference.plain_model import PlainModel
from irlbench.samplers import leaders
from irlbench.samplers.chains import Chains, Problem
from irlbench.samplers.convergence import diagnose, shortfall
from irlbench.samplers.course import Confined, Grounds
from irlbench.samplers.jumps import Jumps
from irlbench.samplers.propagation import Sites, log_chance
from irlbench.samplers.targets import Shifted, allowed
from irlbench.samplers.unions import Unions
from irlbench.samplers.walls import within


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
    rng, verdicts = np.random.default_rng(0), []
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
        verdicts.append(agrees)
    assert 5 < sum(verdicts) < 75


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


@pytest.mark.quick
@pytest.mark.parametrize("length", [10, 51, 400])
@pytest.mark.parametrize("memory", [-0.6, 0.0, 0.95])
def test_the_diagnostics_are_arvizs(length, memory):
    az, rng = import_arviz(), np.random.default_rng(length)
    draws = lfilter([1], [1, -memory], rng.normal(size=(4, length, 3)), axis=1)
    draws[0, :, 1] += 1
    draws[..., 2] = draws[..., 2].round(1)
    for values in np.moveaxis(draws, 2, 0):
        data = xr.Dataset({"x": (("chain", "draw"), values)})
        expected = {
            "r_hat": az.rhat(data),
            "ess_bulk": az.ess(data, method="bulk"),
            "ess_tail": az.ess(data, method="tail", prob=(0.05, 0.95)),
        }
        assert diagnose([values]) == pytest.approx({k: float(x["x"]) for k, x in expected.items()})


@pytest.mark.parametrize(
    ("learner", "view", "settings"),
    [
        ("phased_elimination", "decisions", {"phases": 4}),
        ("phased_elimination", "actions", {"phases": 4}),
        ("lingape", "decisions", {"epsilon": 0.3}),
        ("lingape", "actions", {"epsilon": 0.3}),
        ("linucb", "decisions", {"horizon": 20}),
    ],
)
def test_walls_that_claim_to_be_exact_allow_just_what_the_rule_does(learner, view, settings):
    instance = irlbench.make_instance(d=2, n_arms=300 if learner[0] == "p" else 4)
    seen = irlbench.demonstrate(instance, learner, view=view, **settings).demonstration
    with computing():
        model, rng = PlainModel.of(seen, Assumptions()), np.random.default_rng(0)
        problem = model.pose(model.likelihood(Effort()), 4, rng)
        mean, factor = problem.approximation
        grounds = Grounds(problem.confined, len(mean))
        limits = grounds.select_constraints(problem.approximation, problem.starts, 0)[1]
        steps = rng.normal(size=(2000, factor.shape[1])) * np.geomspace(0.01, 30, 2000)[:, None]
        positions = np.resize(problem.starts, (2000, len(mean))) + steps @ factor.T
        expected = allowed(problem.target, positions)
    assert problem.exact_walls and 100 < expected.sum() < 1900
    assert [holds(limits, x.ravel()) for x in grounds.points(positions)] == expected.tolist()


@numba.njit
def holds(limits, points):
    return within(limits, points)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Line:
    """A standard normal outside the gap between two ends, and `bonus` higher in log density past 1.5."""

    gap: np.ndarray
    bonus: float = 0.0

    def smooth(self, position):
        return self.bonus * (position[0] > 1.5) - position[0] ** 2 / 2

    def allows(self, position):
        return (position[0] <= self.gap[0]) | (position[0] >= self.gap[1])

    def record(self, position):
        return {"latent": {"x": position[0]}}


def on_line(target, starts, walls=(), exact_walls=True):
    confined = [Confined(each, np.ones((1, 1, 1)), slice(1)) for each in walls]
    near, starts = Gaussian(np.zeros(1), np.eye(1)), np.array(starts)[:, None]
    with computing():
        problem = Problem(target, confined, near, starts, 1, 2, exact_walls)
        draws, diagnostics = Chains(problem, np.random.default_rng(0)).sample(1000, 16_000)
    return draws["latent"]["x"], shortfall(diagnostics)


@pytest.mark.slow
def test_a_density_that_only_seems_quadratic_is_still_sampled_exactly():
    draws, reason = on_line(Line(np.zeros(2), bonus=2.0), [0.0] * 4)
    weight = np.exp(2) * norm.sf(1.5)
    assert reason is None
    assert np.mean(draws > 1.5) == pytest.approx(weight / (weight + norm.cdf(1.5)), abs=0.04)


def test_walls_that_wrongly_claim_to_be_exact_are_given_up():
    draws, reason = on_line(Line(np.array([-np.inf, 1.5])), [2.0] * 4)
    assert reason is None and draws.min() >= 1.5
    assert draws.mean() == pytest.approx(truncnorm.mean(1.5, np.inf), abs=0.06)


def test_chains_jump_between_modes_that_walls_part(monkeypatch):
    target = Line(np.array([-2.0, 2.5]))
    sides = Unions(np.array([[[-1.0]], [[1.0]]]), np.array([[2.0], [2.5]]), np.zeros(2, int), 1)
    draws, reason = on_line(target, [-3.0, -3.0, 3.0, 3.0], [sides])
    assert reason is None
    share = norm.sf(2.5) / (norm.sf(2.5) + norm.sf(2.0))
    assert np.mean(draws > 0) == pytest.approx(share, abs=0.05)
    monkeypatch.setattr(Jumps, "move", lambda self, positions, *_: positions)
    assert on_line(target, [-3.0, -3.0, 3.0, 3.0], [sides])[1] is not None


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_the_target_passes_through_the_compiled_loop(monkeypatch, error):
    def fail(self, shift):
        raise error

    monkeypatch.setattr(Shifted, "allows", fail)
    with pytest.raises(error):
        on_line(Line(np.zeros(2)), [0.0] * 4, exact_walls=False)


def test_very_many_arms_give_starts_that_meet_every_wall():
    instance = irlbench.make_instance("l5", d=4, n_arms=60_000)
    with computing():
        model = PlainModel.of(irlbench.demonstrate(instance).demonstration, Assumptions())
        problem = model.pose(model.likelihood(Effort()), 8, np.random.default_rng(0), dispersion=30)
        assert allowed(problem.target, problem.starts).all()
