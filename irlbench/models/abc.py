"""Sequential approximate Bayesian computation, on each arm's pulls and the number of rounds.

The generations are weighted as one mixture, as in adaptive multiple importance sampling (Cornuet et
al. 2012).
"""

from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution
from scipy.special import logsumexp
from scipy.stats import multivariate_t

from irlbench.core import Demonstration, Estimate, Unsupported, progress
from irlbench.core.arrays import Floats, Ints
from irlbench.models.estimates import approximate_estimate
from irlbench.models.priors import sample_prior
from irlbench.samplers.importance import resample

GENERATIONS = 8
# The share of all simulations that the posterior keeps, and of its particles that must count.
KEPT, LEAST_EFFECTIVE = 0.05, 0.2
# With more arms than this, pulls are compared through the moments of their features.
MOST_ARMS_COMPARED = 64
KERNELS = 64


class Proposal(NamedTuple):
    """An even mixture of Student's t, one around each centre."""

    centres: Floats
    shape: Floats

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """One draw a row."""
        steps = multivariate_t.rvs(None, self.shape, 5, count, rng).reshape(count, -1)
        return self.centres[np.arange(count) % len(self.centres)] + steps

    def log_density(self, theta: Floats) -> Floats:
        """At each row."""
        kernel = multivariate_t(None, self.shape, df=5, allow_singular=True)
        densities = kernel.logpdf(theta[:, None] - self.centres).reshape(len(theta), -1)
        return logsumexp(densities, axis=1) - np.log(len(self.centres))


def abc_posterior(
    demonstration: Demonstration,
    prior: Distribution,
    simulations: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Estimate:
    """Each generation proposes around the best so far."""
    size, d = simulations // GENERATIONS, demonstration.arms.d
    vectors, log = demonstration.arms.vectors, demonstration.log
    learner = demonstration.learner.lasting_as(log)
    if log.rounds * simulations > learner.most_simulated_rounds:
        raise Unsupported(f"{simulations} simulations of {log.rounds} rounds would take too long")
    observed = _summaries(vectors, log.counts[None])
    theta, distances, proposals = np.zeros((0, d)), np.zeros(0), list[Proposal]()
    new = sample_prior(prior, rng, size)
    for generation in range(GENERATIONS):
        progress.report(f"abc: generation {generation + 1} of {GENERATIONS}")
        counts = learner.play_many(vectors, new, demonstration.noise_sd, rng)
        misses = np.linalg.norm(_summaries(vectors, counts) - observed, axis=1)
        # Jitter breaks exact ties, which would otherwise favour the first generation.
        misses = np.where(prior.support(new), misses + 1e-12 * rng.random(size), np.inf)
        theta, distances = np.vstack([theta, new]), np.append(distances, misses)
        kept = theta[np.argsort(distances)[: max(int(KEPT * len(theta)), 4 * d)]]
        density = np.asarray(prior.log_prob(kept))
        log_weights = density - logsumexp(
            [density, *(x.log_density(kept) for x in proposals)], axis=0
        )
        if generation + 1 < GENERATIONS:
            centres, _ = resample(kept, log_weights / 2, (KERNELS,), rng)
            proposals.append(Proposal(centres, np.atleast_2d(np.cov(kept.T)) / 2))
            new = proposals[-1].sample(size, rng)
    draws, effective = resample(kept, log_weights, shape, rng)
    detail = f"approximate: ABC on the nearest {len(kept)} of {len(theta)} simulations"
    found = approximate_estimate({"theta": draws}, prior, rng, detail, effective)
    if effective < LEAST_EFFECTIVE * len(kept):
        return found.unconverged(f"only {effective:.0f} of ABC's simulations count")
    return found


def _summaries(vectors: Floats, counts: Ints) -> Floats:
    rounds = counts.sum(axis=1, keepdims=True)
    shares = counts / rounds
    if len(vectors) <= MOST_ARMS_COMPARED:
        return np.hstack([np.sqrt(shares), np.log(rounds) / 4])
    unit = vectors / (np.linalg.norm(vectors, axis=1).max() or 1.0)
    products = (unit[:, :, None] * unit[:, None, :]).reshape(len(unit), -1)
    return np.hstack([shares @ unit, shares @ products, np.log(rounds) / 4])
