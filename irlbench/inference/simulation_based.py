"""Sequential approximate Bayesian computation, on each arm's pulls and the number of rounds."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_t

from irlbench.core import Demonstration, Estimate, StepLog, Unsupported, progress
from irlbench.core.arrays import Floats, Ints
from irlbench.inference.priors import sample_prior
from irlbench.inference.sampling import posterior_estimate
from irlbench.policies.step_play import play_many
from irlbench.policies.stepwise import StepLearner

GENERATIONS = 8
# The share of all simulations that the posterior keeps, and of its particles that must count.
KEPT, LEAST_EFFECTIVE = 0.05, 0.2
# With more arms than this, pulls are compared through the moments of their features.
MOST_ARMS_COMPARED = 64
KERNELS = 64
# Either is some minutes of work.
MOST_COMPILED_ROUNDS, MOST_PLAIN_ROUNDS = 5e8, 1e8


def abc_posterior(
    demonstration: Demonstration,
    prior: Any,
    simulations: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Estimate:
    """Each generation proposes around the best so far. All are weighted as one mixture."""
    size, d = simulations // GENERATIONS, demonstration.arms.d
    vectors, log = demonstration.arms.vectors, demonstration.log
    most = (
        MOST_COMPILED_ROUNDS
        if isinstance(demonstration.learner, StepLearner)
        else MOST_PLAIN_ROUNDS
    )
    if isinstance(log, StepLog) and log.rounds * simulations > most:
        raise Unsupported(f"{simulations} simulations of {log.rounds} rounds would take too long")
    observed = _summaries(vectors, log.counts[None])
    theta, distances, proposals = np.zeros((0, d)), np.zeros(0), list[tuple[Floats, Any]]()
    new = sample_prior(prior, rng, size)
    for generation in range(GENERATIONS):
        progress.report(f"abc: generation {generation + 1} of {GENERATIONS}")
        misses = np.linalg.norm(
            _summaries(vectors, _simulate(demonstration, new, rng)) - observed, axis=1
        )
        # Jitter breaks exact ties, which would otherwise favour the first generation.
        misses = np.where(prior.support(new), misses + 1e-12 * rng.random(size), np.inf)
        theta, distances = np.vstack([theta, new]), np.append(distances, misses)
        kept = theta[np.argsort(distances)[: max(int(KEPT * len(theta)), 4 * d)]]
        weights = _weights(kept, prior, proposals)
        if generation + 1 < GENERATIONS:
            centres = kept[rng.choice(len(kept), KERNELS, p=weights**0.5 / (weights**0.5).sum())]
            kernel = multivariate_t(
                np.zeros(d), np.atleast_2d(np.cov(kept.T)) / 2, df=5, allow_singular=True
            )
            proposals.append((centres, kernel))
            new = centres[np.arange(size) % KERNELS] + kernel.rvs(size, rng).reshape(size, d)
    effective = float(1 / (weights @ weights))
    draws = {"theta": kept[rng.choice(len(kept), shape, p=weights)]}
    note = f"approximate: ABC on the nearest {len(kept)} of {len(theta)} simulations"
    found = posterior_estimate(draws, prior, None, rng, note, approximate=True, independent=True)
    found = replace(found, diagnostics={"ess_bulk": effective})
    if effective >= LEAST_EFFECTIVE * len(kept):
        return found
    return replace(found, status="unconverged", detail=f"{note}, of which {effective:.0f} count")


def _simulate(demonstration: Demonstration, theta: Floats, rng: np.random.Generator) -> Ints:
    vectors, noise_sd = demonstration.arms.vectors, demonstration.noise_sd
    learner = demonstration.learner.lasting_as(demonstration.log)
    if isinstance(learner, StepLearner):
        return play_many(learner, learner.board(vectors, noise_sd), theta, rng)
    return np.array([learner.play(vectors, guess, noise_sd, rng).log.counts for guess in theta])


def _summaries(vectors: Floats, counts: Ints) -> Floats:
    rounds = counts.sum(axis=1, keepdims=True)
    shares = counts / rounds
    if len(vectors) <= MOST_ARMS_COMPARED:
        return np.hstack([np.sqrt(shares), np.log(rounds) / 4])
    unit = vectors / (np.linalg.norm(vectors, axis=1).max() or 1.0)
    products = (unit[:, :, None] * unit[:, None, :]).reshape(len(unit), -1)
    return np.hstack([shares @ unit, shares @ products, np.log(rounds) / 4])


def _weights(theta: Floats, prior: Any, proposals: list[tuple[Floats, Any]]) -> Floats:
    density = np.asarray(prior.log_prob(theta))
    mixture = [
        logsumexp(kernel.logpdf(theta[:, None] - centres).reshape(len(theta), -1), axis=1)
        - np.log(KERNELS)
        for centres, kernel in proposals
    ]
    return softmax(density - logsumexp([density, *mixture], axis=0))
