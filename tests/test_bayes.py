import arviz
import matplotlib
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import run_on, small_run

import irlbench
from irlbench import Arms, Demonstration, InputError, PhaseLog
from irlbench.inference.arviz_data import netcdf_bytes
from irlbench.inference.priors import theta_prior
from irlbench.learners.phased_elimination import PhasedElimination

ARMS = irlbench.make_instance(d=3, n_arms=40).arms.vectors
THETA = np.array([0.6, -0.7, 0.3])


def posterior_of(run, **settings):
    estimate = irlbench.estimate(run.demonstration, **settings)
    assert estimate.status == "ok", estimate.detail
    assert estimate.diagnostics["r_hat"] <= 1.01
    assert estimate.diagnostics["ess_bulk"] >= 400
    draws = estimate.posterior.theta
    assert (abs(draws.mean(axis=0) - run.instance.theta) < 5 * draws.std(axis=0)).all()
    return draws


def test_one_dimension():
    draws = posterior_of(run_on(np.linspace(-1, 1, 30)[:, None], [0.8], phases=4))
    assert draws.std() < 0.05


def test_a_single_survivor():
    run = run_on(np.vstack([2 * ARMS[0], ARMS[1:]]), ARMS[0], phases=3)
    assert run.demonstration.log.active[-1].sum() == 1
    estimate = irlbench.estimate(run.demonstration)
    assert estimate.status == "ok"
    assert irlbench.answers(run.demonstration, estimate).probability_best[0] > 0.99


def test_no_elimination_shows_that_theta_is_small():
    run = run_on(ARMS, THETA / 100, phases=3)
    assert not run.demonstration.log.eliminated.any()
    assert np.linalg.norm(posterior_of(run), axis=1).max() < 0.25


def test_duplicate_and_zero_arms():
    vectors = np.vstack([ARMS[:19], ARMS[:19], np.zeros((2, 3))])
    assert posterior_of(run_on(vectors, THETA, phases=3)).std(axis=0).max() < 0.2


@pytest.mark.parametrize("view", ["decisions", "actions"])
def test_a_direction_that_the_arms_miss_keeps_its_prior(view):
    vectors = np.column_stack([ARMS[:, :2], ARMS[:, 0]])
    draws = posterior_of(run_on(vectors, THETA, phases=3, view=view), draws=1000)
    unseen = draws @ np.array([1, 0, -1]) / np.sqrt(2)
    assert unseen.mean() == pytest.approx(0, abs=0.05)
    assert unseen.std() == pytest.approx(3**-0.5, rel=0.07)


def test_a_first_phase_cut_short_leaves_the_prior():
    run = run_on(ARMS, THETA, horizon=20)
    assert posterior_of(run, draws=1000).std(axis=0) == pytest.approx(3**-0.5, rel=0.07)


def test_a_low_cap_ends_unconverged():
    estimate = irlbench.estimate(small_run().demonstration, draws=20, max_draws=20)
    assert estimate.status == "unconverged"
    assert "ESS" in estimate.detail


def test_eliminations_that_no_theta_gives_are_a_mismatch():
    log = PhaseLog([[40, 0, 40]], [[False, True, False]])
    arms = Arms(np.array([[-1.0], [0.0], [1.0]]))
    estimate = irlbench.estimate(Demonstration(arms, log, PhasedElimination(), 0.2))
    assert (estimate.status, estimate.theta) == ("mismatch", None)
    assert "phase 1" in estimate.detail


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ("Lapalce(0, 1)", "Laplace"),
        ("Normal([0, 0], 1)", "3 features"),
        ("Poisson(2)", "discrete"),
        ("Normal(0, -1)", "invalid"),
        ("print(1)", "no distribution"),
    ],
)
def test_a_bad_prior_names_its_fault(prior, cause):
    with pytest.raises(InputError, match=cause):
        irlbench.estimate(small_run().demonstration, prior=prior)


def test_answers_agree_with_a_direct_count():
    demonstration = small_run(noise_sd=1.0).demonstration
    estimate = irlbench.estimate(demonstration)
    found = irlbench.answers(demonstration, estimate)
    means = estimate.posterior.theta @ demonstration.arms.vectors.T
    gaps = means.max(axis=1, keepdims=True) - means
    np.testing.assert_allclose(found.probability_best, (gaps == 0).mean(axis=0))
    np.testing.assert_allclose(found.gap_high, np.quantile(gaps, 0.95, axis=0), atol=1e-12)
    assert found.information_gain > 2


def test_the_information_gain_of_a_gaussian_is_its_closed_form():
    from scipy.stats import norm

    from irlbench.evaluation.answers import information_gain

    draws = np.random.default_rng(0).normal(0.5, 0.1, (4, 5000, 2))
    posterior = irlbench.Posterior({"theta": draws}, log_prior=norm.logpdf(draws).sum(axis=2))
    assert information_gain(posterior) == pytest.approx(2 * (np.log(10) + 0.13 - 0.5), abs=0.03)


@pytest.mark.quick
def test_the_saved_posterior_opens_in_arviz(tmp_path):
    from irlbench.evaluation.groups import posterior_groups

    matplotlib.use("Agg")
    instance = irlbench.Instance(Arms(ARMS, features=("price", "size", "âge")), THETA)
    demonstration = irlbench.demonstrate(instance, phases=3).demonstration
    estimate = irlbench.estimate(demonstration)
    groups = posterior_groups(demonstration, estimate, 5, np.random.default_rng(0))
    (tmp_path / "bayes.nc").write_bytes(netcdf_bytes(groups))
    for data in (
        arviz.from_netcdf(tmp_path / "bayes.nc"),
        irlbench.to_arviz(demonstration, estimate),
    ):
        assert data.posterior["theta"].dims == ("chain", "draw", "feature")
        assert list(arviz.summary(data).index) == ["theta[price]", "theta[size]", "theta[âge]"]
        assert arviz.plot_trace(data) is not None
        assert data.prior["theta"].std() == pytest.approx(3**-0.5, rel=0.1)
        assert np.isfinite(data.sample_stats["lp"]).all()
        seen = data.observed_data["survivors"].values
        misses = [
            abs(data[f"{x}_predictive"]["survivors"] - seen).mean() for x in ("posterior", "prior")
        ]
        assert misses[0] < misses[1]


def test_a_list_of_priors_is_refused_with_the_way_to_write_it():
    with pytest.raises(irlbench.InputError, match="Normal"):
        irlbench.estimate(small_run().demonstration, prior=[dist.Laplace(0, 1)] * 3)


@pytest.mark.parametrize(
    "text", ["GaussianRandomWalk(2, 3)", "Independent(Laplace([0, 1, 0], 2), 1)"]
)
def test_a_count_in_a_priors_text_stays_whole(text):
    assert theta_prior(text, 3).event_shape == (3,)
