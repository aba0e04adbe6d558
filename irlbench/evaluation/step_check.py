"""The model check for a step-by-step log."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from irlbench.core import Demonstration, Mismatch, StepLog, Unsupported
from irlbench.core.arrays import Floats
from irlbench.estimators.bayes import Bayes
from irlbench.evaluation.assumptions import LEVEL, Assumptions, too_unlikely
from irlbench.evaluation.thompson_check import check_thompson
from irlbench.inference.priors import theta_prior
from irlbench.inference.routes import posterior, usable_checkpoints
from irlbench.inference.steps.chains import StepChains
from irlbench.policies.checkpoints import checkpoints_at
from irlbench.policies.lingape import LinGapE
from irlbench.policies.lints import LinTS
from irlbench.policies.linucb import LinUCB
from irlbench.policies.xy_static import XYStatic

# Each pull is held to its leader and challenger through this many rounds, a stretch at a time.
ROUNDS_CHECKED, STRETCH = 200_000, 5000
# The decisions must be too unlikely in each of this many blocks of draws.
BLOCKS = 4
REPLAYS = 200
SPANS = 4


def check_steps(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> None:
    """Raises `Mismatch`. Where the rule gives no likelihood to check, replays stand in."""
    learner, prior = demonstration.learner, assumed.prior
    if isinstance(learner, XYStatic):
        _check_static(demonstration, learner, rng)
        return
    with suppress(Unsupported):
        if isinstance(learner, LinGapE | LinUCB):
            _check_decisions(demonstration, prior, rng)
            return
        # Under a smaller perturbation, the fit's interpolation of the rewards would show.
        if isinstance(learner, LinTS) and (learner.scale or np.inf) >= demonstration.noise_sd:
            check_thompson(demonstration, theta_prior(prior, demonstration.arms.d), rng)
            return
    _check_replays(demonstration, prior, rng)


def _check_static(
    demonstration: Demonstration, learner: XYStatic, rng: np.random.Generator
) -> None:
    log, vectors = demonstration.step_log, demonstration.arms.vectors
    # With ε = 0 and equal arms it would all but never stop, and its pulls depend on neither.
    endless = replace(learner, epsilon=0, horizon=min(log.rounds, ROUNDS_CHECKED))
    expected = endless.play(vectors, np.zeros(vectors.shape[1]), 1.0, rng).log
    assert isinstance(expected, StepLog)
    for index in np.flatnonzero(expected.pulled != log.pulled[: expected.rounds])[:1]:
        raise Mismatch(f"xy_static would not make the pull of round {index + 1}")


def _check_decisions(demonstration: Demonstration, prior: Any, rng: np.random.Generator) -> None:
    log, settings = demonstration.step_log, Bayes()
    points = usable_checkpoints(demonstration, settings)
    if points.pairs is not None:
        end = min(log.rounds, ROUNDS_CHECKED)
        for start in range(len(demonstration.arms), end, STRETCH):
            checkpoints_at(
                demonstration, np.arange(start, min(start + STRETCH, end))
            ).possible_pairs()
    # A chain that starts far out is strained whatever the log, and is slow to come back.
    chains = StepChains(points, theta_prior(prior, demonstration.arms.d), 2, rng, disperse=False)
    chains.run(50, adapt=True)
    if all(chains.run(25, adapt=True)["chance"].mean() < LEVEL for _ in range(BLOCKS)):
        raise Mismatch(
            f"the decisions up to round {log.rounds} need {too_unlikely(demonstration.noise_sd)}"
        )


def _check_replays(demonstration: Demonstration, prior: Any, rng: np.random.Generator) -> None:
    """The log must be no stranger among replays from its own posterior than the strangest of them."""
    log, vectors = demonstration.step_log, demonstration.arms.vectors
    found = posterior(demonstration, Bayes(prior=prior, exact_rounds=0), rng)
    if found.posterior is None or log.rounds > ROUNDS_CHECKED:
        raise Unsupported(found.detail if found.posterior is None else "it is too long to replay")
    learner = demonstration.learner.lasting_as(log)
    ends = np.geomspace(1, log.rounds, SPANS + 2)[2:].round().astype(int)
    guesses = found.posterior.theta[rng.choice(len(found.posterior.theta), REPLAYS)]
    logs = [
        log,
        *(learner.play(vectors, theta, demonstration.noise_sd, rng).log for theta in guesses),
    ]
    summaries = np.array([_summaries(each, ends) for each in logs])
    squares = (summaries - summaries.mean(axis=0)) ** 2
    strangeness = squares.sum(axis=2)
    # Every log is scored alike, so a true one comes out strangest once in REPLAYS + 1 at most.
    excess = np.stack([strangeness, squares[..., -1]], axis=2)
    excess = (excess - excess.mean(axis=0)) / (excess.std(axis=0) + 1e-12)
    rival = excess[1:].max()
    for span in np.flatnonzero(excess[0].max(axis=1) > rival)[:1]:
        raise Mismatch(
            f"the pulls up to round {ends[span]} are unlike all {REPLAYS} replays of {learner.name}"
        )


def _summaries(log: Any, ends: np.ndarray) -> Floats:
    """For each span: the root shares of the pulls, the span's length, and how often the arm changed."""
    rows = []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        part = log.pulled[start:end]
        shares = np.bincount(part, minlength=log.n_arms) / max(len(part), 1)
        changes = np.count_nonzero(np.diff(part)) / max(len(part), 1)
        rows.append([*np.sqrt(shares), len(part) / max(end - start, 1), changes])
    return np.array(rows)
