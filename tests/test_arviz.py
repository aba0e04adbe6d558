"""Stored posteriors in ArviZ's own tools, under whichever version is installed."""

import arviz
import matplotlib
import numpy as np
import pytest
from brute_force import ARMS, circle, replay_many
from helpers import run_on, small_run
from scipy.stats import norm

import irlbench
from irlbench.evaluation.groups import posterior_groups
from irlbench.inference.arviz_data import netcdf_bytes

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("ignore:Estimated shape parameter")]
OLD = arviz.__version__.startswith("0.")


def steps(learner="linucb", horizon=12):
    return run_on(ARMS, [0.9, 0.3], learner, noise_sd=0.5, horizon=horizon).demonstration


@pytest.mark.parametrize(
    "make", [lambda: small_run().demonstration, steps], ids=["phases", "steps"]
)
def test_loo_compare_predictive_plots_and_sensitivity(make, tmp_path):
    matplotlib.use("Agg")
    demonstration, fits = make(), {}
    for name, prior in (("default", None), ("wrong", "Normal(-0.3, 0.05)")):
        found = irlbench.estimate(demonstration, prior=prior)
        groups = posterior_groups(demonstration, found, 5, np.random.default_rng(0))
        (tmp_path / f"{name}.nc").write_bytes(netcdf_bytes(groups))
        fits[name] = arviz.from_netcdf(tmp_path / f"{name}.nc")
    theta, sd = fits["default"].posterior["theta"].values, demonstration.arms.d**-0.5
    np.testing.assert_allclose(
        fits["default"].log_prior["theta"], norm.logpdf(theta, 0, sd).sum(axis=2)
    )
    assert np.isfinite(getattr(arviz.loo(fits["default"]), "elpd_loo" if OLD else "elpd"))
    assert list(arviz.compare(fits).index) == ["default", "wrong"]
    if OLD:
        assert arviz.plot_ppc(fits["default"]) is not None
        sensitivity = arviz.psens(fits["wrong"], component="prior")
    else:
        assert arviz.plot_ppc_dist(fits["default"], var_names=["arm_pulls"]) is not None
        sensitivity = arviz.psense(fits["wrong"], group="prior")
    # ArviZ's own threshold for a prior that matters.
    assert sensitivity["theta"].max() > 0.05


def test_the_log_likelihood_is_the_share_of_replays_that_give_the_log():
    demonstration = run_on(circle(10, 1), [0.7, -0.5], phases=3, noise_sd=1.5).demonstration
    data = irlbench.to_arviz(demonstration, irlbench.estimate(demonstration), replays=0)
    assert data.log_likelihood["log"].dims == ("chain", "draw", "phase")
    rng, count = np.random.default_rng(0), 40_000
    for draw in range(0, 250, 50):
        theta = np.tile(data.posterior["theta"].values[0, draw], (count, 1))
        share = len(replay_many(demonstration, theta, 1.5, rng)) / count
        assert data.log_likelihood["log"].values[0, draw].sum() == pytest.approx(
            np.log(share), abs=0.25
        )


@pytest.mark.parametrize(("estimator", "settings"), [("abc", {}), ("bayes", {"exact_rounds": 0})])
def test_independent_draws_do_not_pose_as_chains(estimator, settings):
    demonstration = steps("lints", 80)
    found = irlbench.estimate(demonstration, estimator, **settings)
    data = irlbench.to_arviz(demonstration, found, replays=0)
    assert found.approximate and "r_hat" not in found.diagnostics
    assert data.posterior["theta"].shape == (1, 1000, 2)
    assert np.isnan(arviz.rhat(data)["theta"]).all()
    np.testing.assert_allclose(data.posterior["theta"].mean(["chain", "draw"]), found.theta)
    assert (arviz.ess(data)["theta"] <= found.diagnostics["ess_bulk"]).all()
