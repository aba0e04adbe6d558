"""Sequential approximate Bayesian computation, on each arm's pulls and the number of rounds.

The generations are weighted as one mixture, as in adaptive multiple importance sampling (Cornuet et
al. 2012).
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from numpyro.distributions import Distribution
from scipy.special import logsumexp, ndtr

from irlbench.core import Demonstration, Estimate, PhaseLog, StepLog, Unsupported, progress
from irlbench.core.arrays import Floats, Ints
from irlbench.inference.estimates import approximate_estimate
from irlbench.inference.priors import sample_prior, unscaled
from irlbench.inference.setting_priors import ScorePrior, unknown_priors
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.likelihoods.chain.source import PRIOR_SCALE
from irlbench.samplers.importance import resample

GENERATIONS = 8
# The share of all simulations that the posterior keeps, and of its particles that must count.
KEPT, LEAST_EFFECTIVE = 0.05, 0.2
# With more arms than this, pulls are compared through the moments of their features.
MOST_ARMS_COMPARED = 64
KERNELS = 64


class Proposal(NamedTuple):
    """An even mixture of Student's t, one around each centre. `root` is a square root of their shape."""

    centres: Floats
    root: Floats

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """One draw a row."""
        steps = scipy.stats.multivariate_t.rvs(None, np.eye(len(self.root)), 5, count, rng).reshape(
            count, -1
        )
        return self.centres[np.arange(count) % len(self.centres)] + steps @ self.root.T

    def log_density(self, theta: Floats) -> Floats:
        """At each row."""
        steps = (theta[:, None] - self.centres) @ np.linalg.inv(self.root).T
        densities = scipy.stats.multivariate_t(None, np.eye(len(self.root)), df=5).logpdf(steps)
        volume = np.log(len(self.centres)) + np.log(np.diag(self.root)).sum()
        return logsumexp(densities.reshape(len(theta), -1), axis=1) - volume


def _covariance(draws: Floats) -> Floats:
    """Positive even if the draws lie in a plane."""
    covariance = np.atleast_2d(np.cov(draws.T))
    return covariance + np.diag(1e-10 * np.diag(covariance) + 1e-200)


def abc_posterior(
    demonstration: Demonstration,
    prior: Distribution,
    simulations: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Estimate:
    """Each generation proposes around the best so far."""
    size, d = simulations // GENERATIONS, demonstration.arms.d
    rounds = demonstration.log.rounds
    if rounds * simulations > demonstration.learner.most_simulated_rounds:
        raise Unsupported(f"{simulations} simulations of {rounds} rounds would take too long")
    unknown, plain = unknown_priors(demonstration), unscaled(prior)
    if isinstance(prior, UnknownScale):  # No proposal could follow its tails in θ itself.
        unknown[PRIOR_SCALE] = ScorePrior(*prior.log_scale)
    theta, missed, proposals = np.zeros((0, d + len(unknown))), np.zeros(0), list[Proposal]()

    def unpacked(rows: Floats) -> tuple[Floats, dict[str, Floats]]:
        """Give θ and the settings."""
        own, scores = rows[..., :d], np.moveaxis(rows[..., d:], -1, 0)
        values = {
            key: x.quantile(ndtr(u)) for (key, x), u in zip(unknown.items(), scores, strict=True)
        }
        if PRIOR_SCALE in values:
            own = np.asarray(plain.mean) + values.pop(PRIOR_SCALE)[..., None] * (
                own - np.asarray(plain.mean)
            )
        return own, values

    # A row holds θ, and then a standard score for each unknown setting.
    new = np.hstack([sample_prior(plain, rng, size), rng.normal(size=(size, len(unknown)))])
    for generation in range(GENERATIONS):
        progress.report(f"abc: generation {generation + 1} of {GENERATIONS}")
        misses = np.where(
            plain.support(new[:, :d]),
            distances(demonstration, *unpacked(new), rng),
            np.inf,
        )
        theta, missed = np.vstack([theta, new]), np.append(missed, misses)
        kept = theta[np.argsort(missed)[: max(int(KEPT * len(theta)), 4 * theta.shape[1])]]
        density = np.asarray(plain.log_prob(kept[:, :d])) + scipy.stats.norm.logpdf(
            kept[:, d:]
        ).sum(axis=1)
        log_weights = density - logsumexp(
            [density, *(x.log_density(kept) for x in proposals)], axis=0
        )
        if generation + 1 < GENERATIONS:
            centres, _ = resample(kept, log_weights / 2, (KERNELS,), rng)
            proposals.append(Proposal(centres, np.linalg.cholesky(_covariance(kept) / 2)))
            new = proposals[-1].sample(size, rng)
    draws, effective = resample(kept, log_weights, shape, rng)
    own, values = unpacked(draws)
    detail = f"approximate: ABC on the nearest {len(kept)} of {len(theta)} simulations"
    found = replace(
        approximate_estimate({"theta": own, **values}, prior, rng, detail, effective),
        route="abc",
    )
    if effective < LEAST_EFFECTIVE * len(kept):
        return found.unconverged(f"only {effective:.0f} of ABC's simulations count")
    return found


def distances(
    demonstration: Demonstration,
    theta: Floats,
    settings: Mapping[str, Floats],
    rng: np.random.Generator,
) -> Floats:
    """How far a run on each row of `theta`, and of the settings, falls from the log."""
    arms, log = demonstration.arms, demonstration.log
    if settings:
        counts = np.array([x.counts for x in replays(demonstration, theta, settings, rng)])
    else:
        learner = demonstration.learner.lasting_as(log)
        counts = learner.play_many(arms.vectors, theta, demonstration.noise_sd, rng)
    misses = _summaries(arms.ordinary, counts) - _summaries(arms.ordinary, log.counts[None])
    # Jitter breaks exact ties, which would otherwise favour the first runs.
    return np.linalg.norm(misses, axis=1) + 1e-12 * rng.random(len(theta))


def replays(
    demonstration: Demonstration,
    theta: Floats,
    settings: Mapping[str, Floats],
    rng: np.random.Generator,
) -> Iterator[PhaseLog | StepLog]:
    """Give the log of a run on each row of `theta`, and of the settings."""
    for index, row in enumerate(theta):
        own = demonstration.with_settings({key: float(x[index]) for key, x in settings.items()})
        yield own.learner.replay(own, row, rng).log


def _summaries(vectors: Floats, counts: Ints) -> Floats:
    rounds = counts.sum(axis=1, keepdims=True)
    shares = counts / rounds
    if len(vectors) <= MOST_ARMS_COMPARED:
        return np.hstack([np.sqrt(shares), np.log(rounds) / 4])
    unit = vectors / (np.linalg.norm(vectors, axis=1).max() or 1.0)
    products = (unit[:, :, None] * unit[:, None, :]).reshape(len(unit), -1)
    return np.hstack([shares @ unit, shares @ products, np.log(rounds) / 4])
