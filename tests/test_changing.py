"""A θ that drifts, logistic clicks and the learner's beliefs, against plain NumPy loops."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import APPROXIMATE, assert_alike
from scipy.special import expit, softmax

import irlbench
from irlbench.learners.parts.reward import Reward
from irlbench.likelihoods.chain import limits, rounds_chain
from irlbench.likelihoods.chain.arrays import bridge_to_the_end

NOISE, SPREAD = 0.4, 2**-0.5
INSTANCE = irlbench.make_instance("contextual", d=2, n_arms=3, trial=1)
CASES = {
    "softmax": {"temperature": 0.15, "drift": 1.5},
    "random_walk": {"temperature": 0.3, "drift": 1.5},
    "linucb": {"alpha": 0.5, "rewards": "logistic", "baseline": -1.0, "explore": 0.1},
    "logistic_ts": {"scale": 0.3},
}


def brute_force(name, seen, runs=600_000):
    """Give θ and the weights acted on halfway, each run kept with its chance of making the log."""
    settings, rng, rounds = CASES[name], np.random.default_rng(0), seen.log.rounds
    theta, size = rng.normal(0, SPREAD, (runs, 2)), settings.get("drift", 0) * SPREAD
    path = [theta]
    for _ in range(rounds - 1):
        path.insert(0, rng.normal(path[0], size / np.sqrt(rounds - 1)))
    inverse, estimate, weights = np.tile(np.eye(2), (runs, 1, 1)), np.zeros((runs, 2)), 1.0
    acted = []
    for current, offers, slot in zip(path, seen.offers.vectors, seen.log.pulled, strict=True):
        acted.append(current if name == "random_walk" else estimate)
        scores = acted[-1] @ offers.T
        if name == "linucb":
            scores += 0.5 * np.sqrt(np.diag(offers @ inverse[0] @ offers.T))
        if name == "logistic_ts":
            draws = np.linalg.cholesky(inverse) @ rng.normal(size=(runs, 2, 1))
            scores += 0.3 * draws[..., 0] @ offers.T
        chance, explore = scores.argmax(axis=1) == slot, settings.get("explore", 0)
        if "temperature" in settings:
            chance = softmax(scores / settings["temperature"], axis=1)[:, slot]
        weights = weights * ((1 - explore) * chance + explore / 3)
        x, foreseen, slope = offers[slot], estimate @ offers[slot], np.ones(runs)
        reward = rng.normal(current @ x, NOISE)
        if name in ("linucb", "logistic_ts"):
            reward = rng.random(runs) < expit(settings.get("baseline", 0) + current @ x)
        if name == "logistic_ts":
            foreseen, slope = expit(foreseen), expit(foreseen) * expit(-foreseen)
        along = inverse @ x
        gain = along / (1 + slope * (along @ x))[:, None]
        inverse = inverse - slope[:, None, None] * gain[..., None] * along[:, None]
        estimate = estimate + gain * (reward - foreseen)[:, None]
    assert weights.sum() ** 2 / (weights @ weights) > 500
    kept = rng.choice(runs, 20_000, p=weights / weights.sum())
    return theta[kept], acted[rounds // 2][kept], np.log(weights.mean())


def run_of(name, rounds, **changes):
    settings = CASES[name] | changes
    return irlbench.demonstrate(INSTANCE, name, noise_sd=NOISE, horizon=rounds, **settings)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow_but("softmax")
def test_the_posterior_the_evidence_and_the_beliefs_come_near_brute_force(name, monkeypatch):
    seen = run_of(name, 10).demonstration
    theta, halfway, evidence = brute_force(name, seen)
    found = irlbench.estimate(seen, draws=1000)
    assert_alike(found.posterior.theta, theta, *APPROXIMATE)
    assert found.evidence.log == pytest.approx(evidence, abs=0.5)
    # After five clicks, the weights take too few values for any Gaussian.
    if "drift" in CASES[name]:
        halfway /= 1.0 if found.rests_on else np.linalg.norm(halfway, axis=1, keepdims=True)
        believed = irlbench.beliefs(seen, found).query("round == 6")
        assert (abs(believed["mean"] - halfway.mean(axis=0)) < 0.5 * halfway.std(axis=0)).all()
        width = np.ptp(np.quantile(halfway, [0.05, 0.95], axis=0), axis=0)
        np.testing.assert_allclose(
            believed["high"] - believed["low"], width, atol=0.2 * width.max()
        )

    # The planted bugs: θ stays where it is, and a click's chance has the slope 1.
    monkeypatch.setattr(rounds_chain, "bridge_to_the_end", lambda x: bridge_to_the_end(0 * x))
    moments = Reward.moments
    monkeypatch.setattr(Reward, "moments", lambda self, x: (*moments(self, x)[:2], 1.0))
    planted = irlbench.estimate(replace(seen, noise_sd=NOISE + 1e-9), draws=1000)
    with pytest.raises(AssertionError):
        assert_alike(planted.posterior.theta, theta, *APPROXIMATE)


def test_the_simulated_drift_has_the_stated_size():
    player = run_of("random_walk", 5).demonstration.learner.drifting_by(np.array([1.0, 3.0]))
    rng, remaining = np.random.default_rng(0), np.linspace(1, 0, 20)
    paths = np.array([player._path(np.ones(2), remaining, rng) for _ in range(1000)])
    np.testing.assert_allclose(paths[:, 0].std(axis=0), [1.5, 4.5], rtol=0.08)
    assert (paths[:, -1] == 1).all()


def test_filtering_the_later_rounds_gives_about_the_posterior_of_refitting_them(monkeypatch):
    seen = irlbench.demonstrate(INSTANCE, "linucb", alpha=1.0, horizon=3000).demonstration
    whole = irlbench.estimate(seen, draws=1000)
    monkeypatch.setattr(limits, "MOST_KEPT", 26 * 500)
    seen = replace(seen, noise_sd=0.2 + 1e-9)
    found = irlbench.estimate(seen, draws=1000)
    assert_alike(found.posterior.theta, whole.posterior.theta, 0.35, 0.1, 0.1)
    assert found.evidence.log == pytest.approx(whole.evidence.log, abs=1.5)
    assert irlbench.beliefs(seen, found)["round"].max() == 3000
    start = irlbench.estimate(replace(seen, log=seen.log.first(500)), draws=1000)
    with pytest.raises(AssertionError):
        assert_alike(start.posterior.theta, whole.posterior.theta, 0.35, 0.1, 0.1)


def test_a_change_after_the_rounds_that_are_compared_is_found(monkeypatch):
    from benchmarks.production import KINDS, make_log, read
    from irlbench.inference import candidates

    monkeypatch.setattr(candidates, "MOST_ROUNDS", 400)
    log = make_log(KINDS["change"]._replace(change=0.6), np.random.default_rng(1)).log
    found = irlbench.estimate(read(log, 4, noise_sd=0.3, alpha=1.0), doubt=False)
    assert found.status == "mismatch" or "drift" in found.posterior.draws


def test_beliefs_need_a_learner_that_maximises():
    seen = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=40), phases=3).demonstration
    with pytest.raises(irlbench.InputError, match="maximises its reward"):
        irlbench.beliefs(seen, irlbench.estimate(seen))
