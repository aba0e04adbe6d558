from dataclasses import replace

import numpy as np
import pytest
from helpers import APPROXIMATE, SMALL, assert_alike, run_on, small_run

import irlbench
from irlbench import Posterior
from irlbench.evaluation.calibration import (
    RANK_DRAWS,
    assess,
    calibration_record,
    simultaneous_band,
)

pytestmark = pytest.mark.usefixtures("blank_figures")


def conjugate_calibration(narrowing=1.0, shift=0.0, trials=400):
    """θ ~ N(0, I) is seen with N(0, I/4) noise, so its posterior has a closed form."""
    rng, run, records = np.random.default_rng(0), run_on(np.eye(3), np.ones(3), phases=1), []
    for _ in range(trials):
        theta = rng.normal(size=3)
        seen = theta + rng.normal(size=3) / 2
        draws = 0.8 * seen + 0.2**0.5 * (shift + narrowing * rng.normal(size=(4, 250, 3)))
        trial = replace(run, instance=replace(run.instance, theta=theta))
        records.append(calibration_record(Posterior({"theta": draws}), trial))
    return assess(records)


def test_an_exact_posterior_passes():
    found = conjugate_calibration()
    assert found.verdict == "calibrated"
    assert list(found.ecdf) == ["θ[x0]", "θ[x1]", "θ[x2]", "norm", "best arm's gap"]
    np.testing.assert_allclose(found.coverage, [0.5, 0.9, 0.99], atol=0.035)


@pytest.mark.parametrize("fault", [{"narrowing": 0.7}, {"narrowing": 1.4}, {"shift": 0.3}])
def test_a_planted_fault_is_rejected(fault):
    assert conjugate_calibration(**fault).verdict == "miscalibrated"


def test_a_few_trials_pass_nothing():
    assert conjugate_calibration(trials=20).verdict == "too few trials"


def test_uniform_ranks_leave_the_band_as_often_as_it_says():
    low, high = simultaneous_band(200, 0.05)
    counts = np.random.default_rng(0).multinomial(200, [0.01] * (RANK_DRAWS + 1), size=20_000)
    ecdf = counts.cumsum(axis=1)[:, :-1]
    assert ((ecdf < low) | (ecdf > high)).any(axis=1).mean() == pytest.approx(0.05, abs=0.007)


@pytest.mark.slow
def test_the_experiment_checks_any_estimator_with_draws(cli):
    cli("experiment=calibration", *SMALL, "estimator=prior", "compare=[lp]", "trials=100")
    assert cli.read("tables/calibration.csv")["verdict"].tolist() == ["calibrated", "not checked"]
    assert "lp at" in cli.out and "cannot be checked" in cli.out
    assert len(list((cli.folder / "figures").glob("ranks-*"))) == 2


def test_the_experiment_rejects_an_estimator_with_another_prior(cli):
    cli(
        "experiment=calibration",
        *SMALL,
        "estimator=prior",
        "truth.prior=Normal(0.5, 0.3)",
        "trials=50",
    )
    assert "miscalibrated" in cli.out


@pytest.mark.slow
def test_the_truth_follows_the_estimators_priors(cli):
    priors = "estimator.prior=HalfNormal(0.5)", "estimator.noise_prior=LogNormal(0, 0.5)"
    results = cli("experiment=calibration", *SMALL, *priors, "trials=4")
    assert (cli.read("estimates.csv")["truth"] > 0).all()
    assert results["noise_sd_mean"].count() == 4


@pytest.mark.parametrize("name", ["nuts", "svi"])
@pytest.mark.slow
def test_approximate_methods_are_labelled_and_near_the_exact_posterior(name):
    demonstration = small_run().demonstration
    exact = irlbench.estimate(demonstration, draws=1000).posterior.theta
    found = irlbench.estimate(demonstration, name)
    assert found.approximate and "approximate" in found.detail
    assert_alike(found.posterior.theta, exact, *APPROXIMATE)
    with pytest.raises(AssertionError):
        planted = irlbench.estimate(demonstration, name, width=0.1)
        assert_alike(planted.posterior.theta, exact, *APPROXIMATE)
