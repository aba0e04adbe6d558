"""The learners that maximise their reward, and their posteriors, against a plain NumPy loop."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import APPROXIMATE, assert_alike
from scipy.special import softmax
from scipy.stats import multivariate_normal

import irlbench
from irlbench.core import Gaussian
from irlbench.core.computing import computing
from irlbench.core.streams import stream
from irlbench.likelihoods.chain import rounds_chain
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


def run_of(name, rounds, **changes):
    return irlbench.demonstrate(
        INSTANCE, name, noise_sd=NOISE, horizon=rounds, **CASES[name] | changes
    )


@pytest.mark.parametrize("name", CASES)
def test_the_posterior_and_the_evidence_come_near_brute_force(name, monkeypatch):
    seen = run_of(name, 12).demonstration
    reference, evidence = by_brute_force(name, CASES[name], seen)
    found = irlbench.estimate(seen, draws=1000)
    filtered = irlbench.estimate(seen, draws=1000, route="filter")
    for each, route, limits in ((found, "ep", PROPAGATED), (filtered, "filter", APPROXIMATE)):
        assert (each.status, each.approximate, each.route) == ("ok", True, route)
        assert_alike(each.posterior.theta, reference, *limits)
        assert each.diagnostics["log_evidence"] == pytest.approx(evidence, abs=0.4)
    assert found.evidence == pytest.approx(filtered.evidence, abs=0.4)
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
        ("lints", irlbench.make_instance(d=2, n_arms=20), {"scale": 0.4}),
        ("beta_ts", irlbench.make_instance("plain", n_arms=3), {}),
    ],
)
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
    both = [irlbench.estimate(seen, route=route, draws=1000) for route in ("ep", "filter")]
    assert both[0].evidence == pytest.approx(both[1].evidence, abs=0.5)
    sites = [x.posterior.draws for x in both]
    draws = [
        np.dstack([x["theta"] / x["alpha"][..., None], np.log(x["alpha"]), np.log(x["noise_sd"])])
        for x in sites
    ]
    assert_alike(draws[0], draws[1].reshape(-1, 4), *APPROXIMATE)


@pytest.mark.parametrize("prior", ["Laplace(0, 0.3)", "Uniform(-0.5, 2)", "Normal(0, 1000)"])
def test_any_prior_is_honoured(prior):
    seen = run_of("softmax", 150).demonstration
    found, filtered = (
        irlbench.estimate(seen, prior=prior, route=route, draws=1000) for route in ("ep", "filter")
    )
    assert found.status == "ok" and found.evidence == pytest.approx(filtered.evidence, abs=0.4)
    assert_alike(found.posterior.theta, filtered.posterior.theta, *PROPAGATED)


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


@pytest.mark.quick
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
def test_with_no_scale_stated_the_direction_is_learnt_and_the_settings_come_back():
    run = irlbench.demonstrate(INSTANCE, "softmax", noise_sd=NOISE, temperature=0.15, horizon=600)
    seen = run.demonstration.with_settings(
        {"noise_sd": "unknown", "temperature": "LogNormal(-2, 1)"}
    )
    found = irlbench.estimate(replace(seen, recorded=True))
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
    assert "do not follow the chances" in (
        found.detail if found.status == "mismatch" else found.warnings[0]
    )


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
