"""The posterior against brute force: keep the prior draws on which the learner repeats the log."""

from dataclasses import replace

import numpy as np
import pytest
from brute_force import circle, replay_many
from helpers import moment_errors, run_on

import irlbench
from irlbench.estimators.bayes import Bayes
from irlbench.learners.phased_elimination import PhasedElimination

# Of 4 to 6 comparisons, each is this many standard errors off once in 15,000.
LIMIT = 4.0
LEARNER = {"phases": 3, "noise_sd": 1.5}


CASES = {
    "circle": (circle(10, 1), [0.7, -0.5]),
    "uneven norms": (np.random.default_rng(2).normal(size=(10, 2)) / 2, [-0.6, 0.8]),
    "three dimensions": (np.random.default_rng(3).normal(size=(9, 3)) / 2, [0.3, -0.6, 0.5]),
}


def rejection_sample(demonstration, draw_theta=None, least=500):
    rng, d, accepted = np.random.default_rng(0), demonstration.arms.d, []
    for _ in range(20):
        shape = (500_000, d)
        theta = draw_theta(rng, shape) if draw_theta else rng.normal(0, d**-0.5, shape)
        accepted.extend(theta[replay_many(demonstration, theta, demonstration.noise_sd, rng)])
        if len(accepted) >= least:
            return np.array(accepted)
    pytest.fail(f"only {len(accepted)} draws were accepted")


def chains_of(demonstration, **settings):
    estimate = irlbench.estimate(demonstration, draws=1500, **settings)
    assert estimate.status == "ok"
    return estimate.posterior.draws


@pytest.mark.parametrize("view", ["decisions", "actions"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow_but("circle", "three")
def test_posterior_matches_rejection_sampling(case, view):
    demonstration = run_on(*CASES[case], view=view, **LEARNER).demonstration
    errors = moment_errors(chains_of(demonstration)["theta"], rejection_sample(demonstration))
    assert errors.max() < LIMIT


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow_but("circle")
def test_posterior_matches_rejection_sampling_through_the_simulator_itself(case):
    # One run at a time is slow, so fewer arms and phases make the log likelier.
    vectors, theta = CASES[case]
    demonstration = run_on(vectors[:6], theta, phases=2, noise_sd=1.5).demonstration
    d = demonstration.arms.d

    class Remembering(PhasedElimination):
        def pulls(self, phase, vectors, active, known={}):  # noqa: B006
            key = phase, active.tobytes()
            if key not in known:
                known[key] = super().pulls(phase, vectors, active)
            return known[key]

    rng, learner, accepted = np.random.default_rng(1), Remembering(phases=2), []
    for theta in rng.normal(0, d**-0.5, (100_000, d)):
        log = learner.play(demonstration.arms.vectors, theta, 1.5, rng).log
        if (log.eliminated == demonstration.log.eliminated).all():
            accepted.append(theta)
        if len(accepted) == 150:
            break
    assert len(accepted) == 150
    assert moment_errors(chains_of(demonstration)["theta"], np.array(accepted)).max() < LIMIT


def test_the_comparison_catches_a_model_with_the_wrong_noise():
    demonstration = run_on(*CASES["circle"], **LEARNER).demonstration
    planted = chains_of(replace(demonstration, noise_sd=0.75))["theta"]
    assert moment_errors(planted, rejection_sample(demonstration)).max() > LIMIT


@pytest.mark.parametrize(
    ("prior", "draw"),
    [
        ("Laplace(0, 0.3)", lambda rng, shape: rng.laplace(0, 0.3, shape)),
        ("HalfNormal(1)", lambda rng, shape: abs(rng.normal(size=shape))),
    ],
)
@pytest.mark.slow_but("HalfNormal")
def test_a_users_prior_gives_the_exact_posterior(prior, draw):
    demonstration = run_on(circle(10, 1), [0.8, 0.05], **LEARNER).demonstration
    reference = rejection_sample(demonstration, draw)
    assert moment_errors(chains_of(demonstration, prior=prior)["theta"], reference).max() < LIMIT
    assert moment_errors(chains_of(demonstration)["theta"], reference).max() > LIMIT


def test_an_unknown_noise_level_gives_the_exact_posterior():
    demonstration = run_on(*CASES["circle"], **LEARNER).demonstration
    rng = np.random.default_rng(0)
    theta, noise_sd = rng.normal(0, 2**-0.5, (600_000, 2)), rng.lognormal(0.5, 0.8, 600_000)
    accepted = replay_many(demonstration, theta, noise_sd, rng)
    draws = chains_of(demonstration, noise_prior="LogNormal(0.5, 0.8)")
    ours = np.dstack([draws["theta"], np.log(draws["noise_sd"])])
    assert moment_errors(ours, np.column_stack([theta, np.log(noise_sd)])[accepted]).max() < LIMIT


def test_the_oracle_gives_the_exact_posterior_on_its_plane():
    run = run_on(*CASES["three dimensions"], **LEARNER)
    oracle, vectors = run.instance.oracle, run.instance.arms.vectors
    best = vectors[oracle.best_arm]

    def on_the_plane(rng, shape):
        theta = rng.normal(0, 3**-0.5, shape)
        theta += np.outer(oracle.best_mean - theta @ best, best) / (best @ best)
        return theta[(theta @ vectors.T).argmax(axis=1) == oracle.best_arm]

    estimate = irlbench.estimate(run.demonstration, Bayes(oracle=True, draws=1500), oracle=oracle)
    reference = rejection_sample(run.demonstration, on_the_plane)
    assert np.allclose(estimate.posterior.theta @ best, oracle.best_mean)
    assert moment_errors(estimate.posterior.draws["theta"], reference).max() < LIMIT
