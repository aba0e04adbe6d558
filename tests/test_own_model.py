"""A log inside a user's own NumPyro model, against rejection sampling."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from brute_force import ARMS, circle, replay_many, replay_steps
from helpers import APPROXIMATE, EXACT, assert_alike, run_on
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal
from scipy.stats import norm

import irlbench
from irlbench.estimators.bayes import Bayes

COUNT = 2_000_000
LOGS = {
    "phases": lambda: run_on(circle(10, 1), [0.7, -0.5], phases=3, noise_sd=1.5),
    "linucb": lambda: run_on(ARMS, [0.9, 0.3], "linucb", noise_sd=0.5, horizon=6, alpha=1.0),
    "lingape": lambda: run_on(
        ARMS, [0.9, 0.3], "lingape", noise_sd=0.5, epsilon=1.0, norm_bound=0.3
    ),
    "lints": lambda: run_on(ARMS, [0.9, 0.3], "lints", noise_sd=0.5, horizon=4, scale=1.0),
}


def model(demonstration, pull=2.0):
    tau = numpyro.sample("tau", dist.LogNormal(-0.5, 0.5))
    theta = numpyro.sample("theta", dist.Normal(0, tau).expand([2]).to_event(1))
    irlbench.observe("log", demonstration, theta)
    numpyro.sample("survey", dist.Normal(theta[0] + theta[1], 0.3), obs=0.6)
    numpyro.factor("belief", -pull * (theta[0] - tau) ** 2 - pull * tau)


def gives_the_log(demonstration, theta, rng, **settings):
    if demonstration.learner.in_phases:
        return replay_many(
            demonstration, theta, settings.get("noise_sd", demonstration.noise_sd), rng
        )
    return replay_steps(demonstration, theta, rng, **settings)[0]


def rejection_sample(demonstration):
    """θ and log τ under `model`."""
    rng = np.random.default_rng(0)
    tau = rng.lognormal(-0.5, 0.5, 4 * COUNT)
    theta = tau[:, None] * rng.normal(size=(len(tau), 2))
    weights = norm.pdf(0.6, theta.sum(axis=1), 0.3) * np.exp(
        -2 * (theta[:, 0] - tau) ** 2 - 2 * tau
    )
    kept = np.column_stack([theta, np.log(tau)])[rng.random(len(tau)) * weights.max() < weights]
    kept = kept[gives_the_log(demonstration, kept[:, :2], rng)]
    assert len(kept) > 1500
    return kept


def stacked(draws, *positive):
    theta = np.reshape(draws["theta"], (-1, 2))
    return np.column_stack([theta, *(np.log(np.ravel(draws[name])) for name in positive)])


@pytest.fixture(scope="module", params=LOGS)
def case(request):
    demonstration = LOGS[request.param]().demonstration
    return demonstration, rejection_sample(demonstration)


@pytest.mark.quick
@pytest.mark.slow_but("phases")
def test_our_kernel_honours_a_hyperprior_an_observed_site_and_a_factor(case):
    found = irlbench.estimate(case[0], model=model, draws=1000)
    assert (found.status, found.approximate, found.warnings) == ("ok", False, ())
    assert_alike(stacked(found.posterior.draws, "tau"), case[1], *EXACT)
    assert set(found.posterior.log_likelihoods) == {"survey", "belief"}


@pytest.mark.slow
def test_numpyros_nuts_comes_near(case):
    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0), case[0])
    assert_alike(stacked(mcmc.get_samples(), "tau"), case[1], *APPROXIMATE)


def test_the_comparison_catches_a_lost_factor_and_a_lost_correlation():
    demonstration = LOGS["phases"]().demonstration
    reference = rejection_sample(demonstration)
    planted = irlbench.estimate(demonstration, model=lambda seen: model(seen, pull=0.0), draws=1000)
    shuffled = np.random.default_rng(0).permuted(reference, axis=0)
    for draws in (stacked(planted.posterior.draws, "tau"), shuffled):
        with pytest.raises(AssertionError):
            assert_alike(draws, reference, *APPROXIMATE)


@pytest.mark.slow
def test_numpyros_svi_comes_near():
    demonstration, guide = LOGS["phases"]().demonstration, AutoMultivariateNormal(model)
    rate = numpyro.optim.Adam(lambda step: 0.05 * 0.997**step)
    fit = SVI(model, guide, rate, Trace_ELBO(8)).run(
        jax.random.key(0), 1200, demonstration, progress_bar=False
    )
    draws = guide.sample_posterior(jax.random.key(1), fit.params, sample_shape=(4000,))
    assert_alike(stacked(draws, "tau"), rejection_sample(demonstration), *APPROXIMATE)


@pytest.mark.parametrize(("name", "setting"), [("linucb", "alpha"), ("lints", "scale")])
@pytest.mark.slow
def test_priors_on_the_noise_and_on_a_setting(name, setting):
    def unsure(demonstration):
        theta = numpyro.sample("theta", dist.Normal(jnp.zeros(2), 0.7).to_event(1))
        settings = {
            key: numpyro.sample(key, dist.LogNormal(-0.3, 0.7)) for key in ("noise_sd", setting)
        }
        irlbench.observe("log", demonstration, theta, **settings)

    demonstration, rng = LOGS[name]().demonstration, np.random.default_rng(0)
    theta, (noise_sd, value) = rng.normal(0, 0.7, (COUNT, 2)), rng.lognormal(-0.3, 0.7, (2, COUNT))
    rows = gives_the_log(demonstration, theta, rng, noise_sd=noise_sd, **{setting: value})
    reference = np.column_stack([theta, np.log(noise_sd), np.log(value)])[rows]
    found = irlbench.estimate(demonstration, model=unsure, draws=4000)
    assert found.status == "ok"
    assert_alike(stacked(found.posterior.draws, "noise_sd", setting), reference, *EXACT)
    if name == "linucb":
        mcmc = MCMC(NUTS(unsure), num_warmup=300, num_samples=2000, progress_bar=False)
        mcmc.run(jax.random.key(0), demonstration)
        assert_alike(stacked(mcmc.get_samples(), "noise_sd", setting), reference, *APPROXIMATE)


@pytest.mark.slow
def test_logs_of_different_learners_share_a_theta_that_is_computed_and_constrained():
    first = LOGS["phases"]().demonstration
    second = run_on(ARMS, [0.9, 0.3], "linucb", noise_sd=0.5, horizon=4, alpha=1.0).demonstration

    def shared(first, second):
        tau = numpyro.sample("tau", dist.Uniform(0.3, 1.2))
        raw = numpyro.sample("raw", dist.Normal(jnp.zeros(2)).to_event(1))
        theta = numpyro.deterministic("theta", tau * raw)
        irlbench.observe("first", first, theta)
        with numpyro.handlers.scope(prefix="other"):
            irlbench.observe("second", second, theta + jnp.array([0.0, 0.6]))
        numpyro.factor("cut", jnp.where(theta[0] > 0.6, 0.0, -jnp.inf))

    rng = np.random.default_rng(0)
    tau = rng.uniform(0.3, 1.2, 8 * COUNT)
    kept = np.column_stack([tau[:, None] * rng.normal(size=(len(tau), 2)), np.log(tau)])
    kept = kept[kept[:, 0] > 0.6]
    kept = kept[gives_the_log(second, kept[:, :2] + [0, 0.6], rng)]
    kept = kept[gives_the_log(first, kept[:, :2], rng)]
    assert len(kept) > 1500
    data = irlbench.sample(shared, first, second, draws=1000, replays=2)
    assert_alike(stacked({k: v.values for k, v in data.posterior.items()}, "tau"), kept, *EXACT)
    assert set(data.log_likelihood.data_vars) == {"first", "other_second", "cut"}
    assert set(data.observed_data.data_vars) <= set(data.posterior_predictive.data_vars)


@pytest.mark.quick
@pytest.mark.slow
def test_a_models_other_data_are_never_served_from_an_earlier_compilation():
    demonstration = LOGS["phases"]().demonstration

    def surveyed(answer):
        theta = numpyro.sample("theta", dist.Normal(jnp.zeros(2)).to_event(1))
        irlbench.observe("log", demonstration, theta)
        numpyro.sample("survey", dist.Normal(theta[0], 0.01), obs=answer)

    for answer in (np.full(40, 0.6), np.append(np.full(39, 0.6), 4.6)):
        theta = irlbench.sample(surveyed, answer, replays=0).posterior["theta"]
        assert theta[..., 0].mean() == pytest.approx(answer.mean(), abs=0.002)

    with pytest.warns(UserWarning, match="did not converge"):
        data = irlbench.sample(surveyed, answer, draws=20, max_draws=20, replays=0)
    assert data.posterior.attrs["status"] == "unconverged"


def observing(extra=lambda theta: None, **settings):
    def simple(demonstration):
        theta = numpyro.sample("theta", dist.Normal(jnp.zeros(2)).to_event(1))
        sampled = {key: numpyro.sample(key, prior) for key, prior in settings.items()}
        irlbench.observe("log", demonstration, theta, **sampled)
        extra(theta)

    return simple


def subsampled(theta):
    with numpyro.plate("people", 10, subsample_size=5):
        numpyro.sample("answer", dist.Normal(theta[0]), obs=jnp.zeros(5))


def in_a_plate(demonstration):
    theta = numpyro.sample("theta", dist.Normal(jnp.zeros(2)).to_event(1))
    with numpyro.plate("copies", 3):
        irlbench.observe("log", demonstration, theta)


POSITIVE = dist.LogNormal()


def pair(name="theta"):
    return numpyro.sample(name, dist.Normal(jnp.zeros(2)))


def under_cond(seen):
    theta = pair()
    jax.lax.cond(theta[0] > 5, lambda: irlbench.observe("log", seen, theta), lambda: None)


REFUSED = {
    "'coin' is discrete": (
        "phases",
        observing(lambda _: numpyro.sample("coin", dist.Bernoulli(0.5))),
    ),
    "'weight' is a param": ("phases", observing(lambda _: numpyro.param("weight", 1.0))),
    "'axis' has no density": (
        "phases",
        observing(lambda _: numpyro.sample("axis", dist.ProjectedNormal(jnp.ones(2)))),
    ),
    "'never' has no finite": ("phases", observing(lambda _: numpyro.factor("never", -jnp.inf))),
    "'people' takes a subsample": ("phases", observing(subsampled)),
    "'log' is scaled": ("phases", numpyro.handlers.scale(observing(), 0.5)),
    "'log' is scaled, masked": ("phases", numpyro.handlers.mask(observing(), False)),
    "'log' is scaled, masked or repeated": ("phases", in_a_plate),
    "'log' is hidden": ("phases", numpyro.handlers.block(observing(), hide=["log"])),
    "'log' cannot infer iota": ("phases", observing(iota=dist.Uniform(0.5, 0.9))),
    "'log' cannot infer noise_sd": ("lingape", observing(noise_sd=POSITIVE)),
    "'log' cannot infer regularization": ("linucb", observing(regularization=POSITIVE)),
    "'log' needs a positive noise_sd": ("phases", observing(noise_sd=dist.Normal())),
    "Did you mean 'alpha'": ("linucb", observing(alpah=POSITIVE)),
    "never calls irlbench.observe": (
        "phases",
        lambda _: numpyro.sample("theta", dist.Normal(jnp.zeros(2))),
    ),
    "on the demonstration that it is given": (
        "phases",
        lambda _: observing()(LOGS["linucb"]().demonstration),
    ),
    "'log' is under vmap": (
        "phases",
        lambda seen: jax.vmap(lambda x: irlbench.observe("log", seen, x))(jnp.eye(2)),
    ),
    "unique names but got `theta`": (
        "phases",
        observing(lambda theta: numpyro.deterministic("theta", theta)),
    ),
    "needs a site 'theta'": (
        "phases",
        lambda seen: irlbench.observe("log", seen, numpyro.sample("x", dist.Normal(jnp.zeros(2)))),
    ),
    "'s' is given its value by a handler": (
        "phases",
        numpyro.handlers.substitute(lambda _: numpyro.sample("s", dist.Normal()), {"s": 1.0}),
    ),
    "'log' is under vmap, scan, cond": ("phases", under_cond),
    "before the site 'log', the model draws random numbers": (
        "phases",
        lambda seen: irlbench.observe("log", seen, pair() + jax.random.normal(numpyro.prng_key())),
    ),
    "'feature' has a name that ArviZ": ("phases", lambda _: pair("feature")),
    "'draw' has a name that ArviZ": ("phases", lambda _: pair("draw")),
    r"'log' needs a θ of shape \(2,\)": (
        "phases",
        lambda seen: irlbench.observe("log", seen, jnp.zeros(3)),
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_honoured_is_an_error_that_names_the_site(message):
    name, refused = REFUSED[message]
    with pytest.raises(irlbench.InputError, match=message):
        irlbench.estimate(LOGS[name]().demonstration, model=refused)


def test_a_learner_without_a_likelihood_cannot_be_observed():
    with pytest.raises(irlbench.InputError, match=r"'log' cannot be observed.*xy_static"):
        irlbench.sample(observing(), run_on(ARMS, [0.9, 0.3], "xy_static").demonstration)


def test_a_recorded_log_is_checked_in_any_model():
    seen = LOGS["phases"]().demonstration
    wrong = replace(
        seen, log=replace(seen.log, pulls=seen.log.pulls * [[1], [3], [1]]), recorded=True
    )
    assert irlbench.estimate(wrong, model=model).status == "mismatch"
    with pytest.raises(irlbench.Mismatch, match="at the site 'log', phase 2"):
        irlbench.sample(model, wrong)


def test_a_log_that_needs_more_noise_is_a_mismatch_in_a_model_too():
    seen = irlbench.demonstrate(irlbench.make_instance(d=2, n_arms=400), noise_sd=2).demonstration
    assert irlbench.check_fit(seen, Bayes(model=model)) is None
    assert "more noise" in irlbench.check_fit(replace(seen, noise_sd=0.1), Bayes(model=model))


def test_a_masked_prior_is_flat_and_gives_no_prior_draws():
    def flat(demonstration):
        theta = numpyro.sample("theta", dist.Normal(jnp.zeros(2), 0.01).mask(False).to_event(1))
        irlbench.observe("log", demonstration, theta)

    found = irlbench.estimate(LOGS["phases"]().demonstration, model=flat)
    assert (found.status, found.warnings, found.posterior.prior) == ("ok", (), {})
    assert irlbench.relative_error(found.theta, np.array([0.7, -0.5])) < 0.4


@pytest.mark.slow
def test_a_survey_that_contradicts_the_log_gets_a_warning():
    survey = observing(
        lambda theta: numpyro.sample("survey", dist.Normal(theta[0], 0.01), obs=-1.0)
    )
    assert (
        "very unlikely"
        in irlbench.estimate(LOGS["phases"]().demonstration, model=survey).warnings[0]
    )


@pytest.mark.slow
def test_a_models_file_is_hashed_and_gives_the_truth_of_a_calibration(cli, tmp_path):
    path = tmp_path / "my model.py"
    path.write_text(
        "import irlbench, numpyro, numpyro.distributions as dist\n"
        "def model(demonstration):\n"
        "    theta = numpyro.sample('theta', dist.Normal(3, 0.1).expand([2]).to_event(1))\n"
        "    irlbench.observe('log', demonstration, theta)\n"
    )
    words = (
        f"estimator.model={path}",
        "d=2",
        "n_arms=10",
        "demonstrator.phases=3",
        "trials=2",
        "replays=0",
    )
    assert set(cli("experiment=calibration", *words)["status"]) == {"ok"}
    assert cli.read("estimates.csv")["truth"].min() > 2.5
    path.write_text(path.read_text().replace("0.1", "0.2"))
    cli("experiment=calibration", *words, status=2)
    assert "has changed" in cli.err
    path.write_text(path.read_text() + "    numpyro.sample('coin', dist.Bernoulli(0.5))\n")
    cli(*words, status=2)
    assert "'coin' is discrete" in cli.err
