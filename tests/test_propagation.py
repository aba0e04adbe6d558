"""The learners that maximise their reward, and their posteriors, against a plain NumPy loop."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import APPROXIMATE, assert_alike
from scipy.special import logsumexp, softmax
from scipy.stats import laplace, multivariate_t, norm, uniform

import irlbench
from irlbench.core.computing import computing
from irlbench.core.streams import stream
from irlbench.inference import integration
from irlbench.likelihoods.chain import explorations, rounds_chain
from irlbench.likelihoods.chain.arrays import interleaved

NOISE = 0.4
# What `assert_alike` allows expectation propagation.
PROPAGATED = 0.2, 0.2, 0.15
INSTANCE = irlbench.make_instance("contextual", d=2, n_arms=3, trial=1)
CASES = {
    "linucb": {"alpha": 1.0, "batch": 2, "forced": 1, "discount": 0.8},
    "lints": {"scale": 0.4, "explore": 0.2},
    "softmax": {"temperature": 0.15},
    "gradient": {"learning_rate": 0.6, "temperature": None},
}


def plain_chances(name, settings, offers, pulled, rewards, rng):
    """For many runs at once, with a row of rewards each: every offer's chance, round by round."""
    runs, d = len(rewards), offers.shape[2]
    gram, total, estimate = np.zeros((d, d)), np.zeros((runs, d)), np.zeros((runs, d))
    inverse, explore = np.eye(d), settings.get("explore", 0)
    for number, (vectors, slot) in enumerate(zip(offers, pulled, strict=True)):
        shake = rng.normal(size=(runs, d)) @ np.linalg.cholesky(inverse).T
        scores = (estimate + settings.get("scale", 0) * shake) @ vectors.T
        scores += settings.get("alpha", 0) * np.sqrt(np.diag(vectors @ inverse @ vectors.T))
        if settings.get("temperature"):
            chances = softmax(scores / settings["temperature"], axis=1)
        else:
            chances = np.eye(len(vectors))[scores.argmax(axis=1)]
        if number < settings.get("forced", 0):
            chances = np.ones_like(chances)
        yield (1 - explore) * chances + explore / len(vectors)
        x, discount = vectors[slot], settings.get("discount", 1)
        gram = discount * gram + np.outer(x, x)
        total = discount * total + np.outer(rewards[:, number], x)
        if name == "gradient":
            rate = min(settings["learning_rate"], 1 / (x @ x))
            estimate = estimate + rate * np.outer(rewards[:, number] - estimate @ x, x)
        elif (number + 1) % settings.get("batch", 1) == 0 or number + 1 == settings.get("forced"):
            inverse = np.linalg.inv(np.eye(d) + gram)
            estimate = total @ inverse


def by_brute_force(name, settings, seen, count=1_500_000):
    """Runs from the prior, each kept with its chance of making the log."""
    rng, offers, pulled = np.random.default_rng(0), seen.offers.vectors, seen.log.pulled
    theta = rng.normal(0, 2**-0.5, (count, 2))
    rewards = rng.normal(theta @ offers[np.arange(len(pulled)), pulled].T, NOISE)
    weights = np.ones(count)
    for slot, chances in zip(
        pulled, plain_chances(name, settings, offers, pulled, rewards, rng), strict=True
    ):
        weights *= chances[:, slot]
    assert weights.sum() ** 2 / (weights @ weights) > 1000
    return theta[rng.choice(count, 20_000, p=weights / weights.sum())], np.log(weights.mean())


def by_the_filter(found, prior, **lognormal):
    """Weigh points around an estimate by the filter. The columns are the log settings, then θ.

    θ is over the first setting, if there is one. `lognormal` has each setting's prior.
    """
    draws, rng = found.posterior.draws, np.random.default_rng(0)
    near = in_units(draws, lognormal)
    proposal = multivariate_t(near.mean(axis=0), 1.3 * np.cov(near.T), df=8)
    points = proposal.rvs(6000, rng)
    logs, theta = np.split(points, [len(lognormal)], axis=1)
    theta, log_unit = (
        theta * np.exp(logs[:, :1].sum(axis=1, keepdims=True)),
        logs[:, :1].sum(axis=1),
    )
    with computing():
        settings = dict(zip(lognormal, np.exp(logs.T), strict=True))
        terms = found.posterior.logs["log"].likelihood.terms(theta, settings)
    weights = terms.sum(axis=1) + prior.logpdf(theta).sum(axis=1) + theta.shape[1] * log_unit
    weights += sum(norm.logpdf(x, *own) for x, own in zip(logs.T, lognormal.values(), strict=True))
    weights -= proposal.logpdf(points)
    return rng.choice(points, 20_000, p=softmax(weights)), logsumexp(weights) - np.log(len(points))


def in_units(draws, settings):
    columns = [np.log(draws[key]).ravel() for key in settings]
    theta = draws["theta"].reshape(-1, 2)
    return np.column_stack([*columns, theta / np.exp(columns[0])[:, None] if columns else theta])


def run_of(name, rounds, **changes):
    return irlbench.demonstrate(
        INSTANCE, name, noise_sd=NOISE, horizon=rounds, **CASES[name] | changes
    )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow_but("linucb")
def test_the_posterior_and_the_evidence_come_near_brute_force(name, monkeypatch):
    seen = run_of(name, 12).demonstration
    reference, evidence = by_brute_force(name, CASES[name], seen)
    found = irlbench.estimate(seen, draws=1000)
    assert (found.status, found.approximate, found.route) == ("ok", True, "ep")
    assert_alike(found.posterior.theta, reference, *PROPAGATED)
    filtered, filters_evidence = by_the_filter(found, norm(0, 2**-0.5))
    assert_alike(filtered, reference, *APPROXIMATE)
    for each in (found.evidence.log, filters_evidence):
        assert each == pytest.approx(evidence, abs=0.4)
    assert found.evidence.log == pytest.approx(filters_evidence, abs=0.4)
    misstated = irlbench.estimate(replace(seen, noise_sd=4 * NOISE), draws=1000)
    with pytest.raises(AssertionError):
        assert_alike(misstated.posterior.theta, reference, *APPROXIMATE)

    # A planted bug: each choice is taken to have known its own reward.
    monkeypatch.setattr(rounds_chain, "interleaved", lambda steps: interleaved(steps + 1))
    planted = irlbench.estimate(replace(seen, noise_sd=NOISE + 1e-9), draws=1000)
    with pytest.raises(AssertionError):
        assert_alike(planted.posterior.theta, reference, *PROPAGATED)
        assert planted.evidence.log == pytest.approx(evidence, abs=0.4)


@pytest.mark.parametrize(
    ("name", "instance", "settings"),
    [
        *((name, INSTANCE, settings) for name, settings in CASES.items()),
        ("vw", INSTANCE, {"explore": 0.1}),
        ("softmax", INSTANCE, {"drift": 1.0, "discount": 0.9, "temperature": 0.15}),
        ("lints", irlbench.make_instance(d=2, n_arms=20), {"scale": 0.4}),
        ("beta_ts", irlbench.make_instance("plain", n_arms=3), {}),
    ],
)
@pytest.mark.slow_but("linucb", "softmax-instance2")
def test_the_sweeps_and_the_filter_in_jax_give_the_same_terms(name, instance, settings):
    run = irlbench.demonstrate(instance, name, noise_sd=NOISE, horizon=150, **settings)
    log = irlbench.estimate(run.demonstration).posterior.logs["log"]
    theta, noise = log.posterior["theta"][0, :2], np.array([NOISE, 1.5 * NOISE])
    with computing():
        terms = log.likelihood.terms(theta, {"noise_sd": noise})
        smooth = jax.vmap(log.likelihood.smooth)(theta, {"noise_sd": noise})
    np.testing.assert_allclose(terms, smooth, atol=0.002)
    assert abs(terms[0] - terms[1]).max() > 0.02


def test_unknown_settings_are_integrated_as_the_filter_integrates_them():
    seen = run_of("linucb", 300, discount=1.0).demonstration
    seen = seen.with_settings({"noise_sd": "unknown", "alpha": "unknown"})
    found, priors = irlbench.estimate(seen, draws=1000), {"alpha": (-0.5, 1), "noise_sd": (-1.2, 1)}
    filtered, evidence = by_the_filter(found, norm(0, 2**-0.5), **priors)
    assert found.evidence.log == pytest.approx(evidence, abs=0.5)
    assert_alike(in_units(found.posterior.draws, priors), filtered, *APPROXIMATE)


@pytest.mark.parametrize(
    ("prior", "same"),
    [
        ("Laplace(0, 0.3)", laplace(0, 0.3)),
        ("Uniform(-0.5, 2)", uniform(-0.5, 2.5)),
        ("Normal(0, 1000)", norm(0, 1000)),
    ],
)
@pytest.mark.slow_but("Laplace")
def test_any_prior_is_honoured(prior, same):
    found = irlbench.estimate(run_of("softmax", 150).demonstration, prior=prior, draws=1000)
    filtered, evidence = by_the_filter(found, same)
    assert found.status == "ok" and found.evidence.log == pytest.approx(evidence, abs=0.4)
    assert_alike(found.posterior.theta, filtered, *PROPAGATED)


def on_two_plain_arms(pulled, **settings):
    """Give the log as fixed arms, and a posterior by brute force, which takes it as offers."""
    seen = irlbench.demonstrate(
        irlbench.Instance(np.eye(2), [0, 0]),
        "linucb",
        noise_sd=NOISE,
        horizon=len(pulled),
        **settings,
    ).demonstration
    seen = replace(seen, log=replace(seen.log, pulled=np.array(pulled)))
    offers = irlbench.Offers(
        np.tile(np.eye(2), (len(pulled), 1, 1)), np.tile([0, 1], (len(pulled), 1))
    )
    as_offers = replace(seen, log=replace(seen.log, offers=offers))
    return seen, by_brute_force("linucb", settings, as_offers, 20_000_000 // len(pulled))[0]


def test_a_wall_that_is_met_again_and_again_leaves_the_posterior_as_wide_as_it_is(monkeypatch):
    seen, reference = on_two_plain_arms([0] + [1] * 400, alpha=0.01)
    assert_alike(
        irlbench.estimate(seen, route="ep", draws=1000).posterior.theta, reference, 0.3, 0.2, 0.15
    )
    # The planted bug is to trust the sites' own covariance.
    monkeypatch.setattr(integration, "widened", lambda sweeps, _: sweeps)
    planted = irlbench.estimate(replace(seen, noise_sd=NOISE + 1e-9), route="ep", draws=1000)
    with pytest.raises(AssertionError, match="spread"):
        assert_alike(planted.posterior.theta, reference, np.inf, 0.2, np.inf)


@pytest.mark.slow
def test_lone_pulls_that_may_have_explored_are_weighed_as_brute_force_weighs_them(monkeypatch):
    pulled = np.zeros(200, dtype=int)
    pulled[[30, 70, 71, 120, 180]] = 1
    seen, reference = on_two_plain_arms(pulled, alpha=0.01, explore=0.05)
    found = irlbench.estimate(seen, draws=1000)
    assert_alike(found.posterior.theta, reference, 0.4, 0.2, 0.2)
    # The planted bug is to take every lone pull for the leader's.
    monkeypatch.setattr(explorations, "LAPSE", -0.05 + 1e-12)
    with pytest.raises(AssertionError):
        assert_alike(irlbench.estimate(seen, draws=1000).posterior.theta, reference, 0.4, 0.2, 0.2)


@pytest.mark.parametrize("name", ["linucb", "gradient"])
def test_a_deterministic_learner_makes_the_plain_loops_choices(name):
    run = run_of(name, 1100)
    log = run.demonstration.log
    chances = plain_chances(
        name, CASES[name], log.offers.vectors, log.pulled, run.rewards[None], stream(0)
    )
    assert all(each[0, slot] == 1 for each, slot in zip(chances, log.pulled, strict=True))
    residuals = run.rewards - run.design[0] @ INSTANCE.theta
    assert residuals.std() == pytest.approx(NOISE, rel=0.1)


def test_a_softmaxs_propensities_tell_as_much_as_the_rewards():
    run = run_of("softmax", 200)
    log, (design, _) = run.demonstration.log, run.design
    offers = log.offers.vectors
    chances = np.vstack(
        list(
            plain_chances(
                "softmax", CASES["softmax"], offers, log.pulled, run.rewards[None], stream(0)
            )
        )
    )
    frame = pd.DataFrame(offers.reshape(-1, 2), columns=["a", "b"]).assign(
        round=np.repeat(range(200), 3),
        arm=np.tile(range(3), 200),
        chosen=np.eye(3)[log.pulled].ravel(),
        propensity=chances.ravel(),
    )

    def fit(table, **settings):
        seen = irlbench.read_demonstration(
            None, table, "softmax", noise_sd=NOISE, temperature=0.15, **settings
        )
        return irlbench.estimate(seen, prior="Normal(0, 1)", draws=1000)

    covariance = np.linalg.inv(np.eye(2) + design.T @ design / NOISE**2)
    exact = stream(0).multivariate_normal(
        covariance @ design.T @ run.rewards / NOISE**2, covariance, 20_000
    )
    assert_alike(fit(frame).posterior.theta, exact, *APPROXIMATE)
    assert (
        fit(frame.drop(columns="propensity")).posterior.theta.std(axis=0).mean()
        > 1.3 * exact.std(axis=0).mean()
    )
    shuffled = frame.assign(propensity=stream(0).permutation(chances).ravel())
    assert fit(shuffled).status == "mismatch"


@pytest.mark.quick
@pytest.mark.slow
def test_with_no_scale_stated_the_direction_is_learnt_and_the_settings_come_back():
    run = irlbench.demonstrate(INSTANCE, "softmax", noise_sd=NOISE, temperature=0.15, horizon=600)
    seen = run.demonstration.with_settings(
        {"noise_sd": "unknown", "temperature": "LogNormal(-2, 1)"}
    )
    found = irlbench.estimate(replace(seen, recorded=True), prior=dist.Normal(0, 2**-0.5))
    assert (found.status, found.warnings) == ("ok", ())
    turned, truth = (
        irlbench.directions(seen, found),
        INSTANCE.theta / np.linalg.norm(INSTANCE.theta),
    )
    assert not turned.scale_known and np.linalg.norm(turned.direction.mean - truth) < 0.15
    draws, norms = found.posterior.draws, np.linalg.norm(found.posterior.draws["theta"], axis=2)
    assert np.log(norms).std() > 0.25 > np.log(norms / draws["temperature"]).std()
    assert np.median(norms / draws["temperature"]) == pytest.approx(
        np.linalg.norm(INSTANCE.theta) / 0.15, rel=0.25
    )
    assert irlbench.estimate(seen, "abc").status == "unsupported"

    def model(demonstration):
        theta = numpyro.sample("theta", dist.Normal(0, 2**-0.5).expand([2]).to_event(1))
        irlbench.observe("run", demonstration, theta)

    own = irlbench.estimate(seen, model=model, draws=500)
    assert (own.status, own.warnings) == ("ok", ()) and "Gaussian likelihood" in own.detail
    both = [
        np.column_stack([x.posterior.theta, np.log(x.posterior.draws[key]).ravel()])
        for x, key in (
            (own, "temperature_of_run"),
            (irlbench.estimate(seen, draws=1000), "temperature"),
        )
    ]
    assert_alike(*both, *APPROXIMATE)


@pytest.mark.parametrize("fault", ["random", "sticky", "first slot"])
def test_the_check_refuses_choices_that_the_learner_would_not_make(fault):
    seen, rng = run_of("softmax", 600).demonstration, np.random.default_rng(0)
    assert irlbench.check_fit(seen) is None
    pulled = seen.log.pulled.copy()
    if fault == "random":
        # Sure of itself at first, and then at a loss.
        pulled[300:] = rng.integers(3, size=300)
    for number in np.flatnonzero(rng.random(600) < 0.4) if fault != "random" else []:
        pulled[number] = pulled[number - 1] if fault == "sticky" else 0
    found = irlbench.estimate(replace(seen, log=replace(seen.log, pulled=pulled), recorded=True))
    assert found.status == "mismatch" and "do not follow the chances" in found.detail


@pytest.mark.slow
def test_fixed_arms_keep_the_exact_route_with_batches_forced_rounds_and_random_ties():
    arms, settings = np.eye(2), {"alpha": 1.0, "batch": 2, "forced": 1, "ties": "random"}
    instance = irlbench.Instance(arms, [0.2, 0.6])
    seen = irlbench.demonstrate(
        instance, "linucb", noise_sd=NOISE, horizon=12, **settings
    ).demonstration
    found = irlbench.estimate(seen, draws=1000)
    assert (found.status, found.approximate) == ("ok", False)
    offers = irlbench.Offers(np.tile(arms, (12, 1, 1)), np.tile([0, 1], (12, 1)))
    reference, _ = by_brute_force(
        "linucb", settings, replace(seen, log=replace(seen.log, offers=offers))
    )
    assert_alike(found.posterior.theta, reference, 0.15, 0.1, 0.1)


@pytest.mark.slow
def test_pooling_finds_the_population_and_helps_a_short_log():
    rng, population = np.random.default_rng(0), np.array([0.8, -0.5])
    thetas, groups = rng.normal(population, 0.15, (5, 2)), {}
    for trial, (theta, rounds) in enumerate(zip(thetas, [5, 200, 200, 200, 200], strict=True)):
        instance = replace(
            irlbench.make_instance("contextual", d=2, n_arms=3, trial=trial), theta=theta
        )
        run = irlbench.demonstrate(
            instance, "softmax", noise_sd=NOISE, temperature=0.15, horizon=rounds, trial=trial
        )
        groups[f"user {trial}"] = run.demonstration
    found = irlbench.estimate_groups(groups, pool=True)
    assert {each.status for each in found.values()} == {"ok"}
    draws = found["user 0"].posterior.draws["population"].reshape(-1, 2)
    assert (abs(draws.mean(axis=0) - population) < 3 * draws.std(axis=0)).all() and draws.std(
        axis=0
    ).max() < 0.25
    alone = irlbench.estimate(groups["user 0"]).posterior.theta
    assert found["user 0"].posterior.theta.std(axis=0).mean() < 0.7 * alone.std(axis=0).mean()
    assert irlbench.estimate(groups["user 0"], pool=True).status == "unsupported"
