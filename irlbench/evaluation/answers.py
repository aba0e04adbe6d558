"""What a posterior over θ says about the arms."""

from dataclasses import dataclass

import numpy as np

from irlbench.core import Demonstration, Estimate, InputError, Posterior
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_between

# Arms are taken in slices of about this many products with the draws, which stay in the cache.
SLICE_ENTRIES = 100_000


@dataclass(frozen=True, eq=False)
class Answers:
    """Arrays with an entry an arm, and the information gained over the prior in nats.

    Arms that tie for best share the probability. The gain is approximate: it gives the posterior
    the entropy of a Gaussian with the same covariance, which makes it a lower bound.
    """

    arms: tuple[str, ...]
    probability_best: Floats
    gap_mean: Floats
    gap_low: Floats
    gap_high: Floats
    information_gain: float


def require_posterior(estimate: Estimate) -> Posterior:
    """Raises `InputError` if the estimate has no draws."""
    if estimate.posterior is None:
        reason = f" ({estimate.status}: {estimate.detail})" if estimate.status != "ok" else ""
        raise InputError(f"this estimate has no draws{reason}")
    return estimate.posterior


def answers(demonstration: Demonstration, estimate: Estimate, level: float = 0.9) -> Answers:
    """A gap is the best mean less the arm's own; its interval is equal-tailed."""
    check_between("level", level, 0, 1)
    posterior, vectors = require_posterior(estimate), demonstration.arms.vectors
    draws = posterior.theta
    slices = np.array_split(
        vectors, min(len(vectors), 1 + len(vectors) * len(draws) // SLICE_ENTRIES)
    )
    best = np.max([(part @ draws.T).max(axis=0) for part in slices], axis=0)
    tie = 1e-12 * (1 + np.abs(best))
    ties = sum((best - part @ draws.T <= tie).sum(axis=0) for part in slices)
    places = (len(draws) - 1) * np.array([1 - level, 1 + level]) / 2
    below, columns = places.astype(int), []
    for part in slices:
        gaps = best - part @ draws.T
        chance = (gaps <= tie) @ (1 / ties) / len(draws)
        # To sort is several times as fast as `np.quantile`.
        gaps.sort(axis=1)
        lower, upper = gaps[:, below], gaps[:, np.minimum(below + 1, len(draws) - 1)]
        columns.append([chance, gaps.mean(axis=1), *(lower + (places - below) * (upper - lower)).T])
    chance, mean, low, high = np.concatenate(columns, axis=1)
    return Answers(demonstration.arms.ids, chance, mean, low, high, information_gain(posterior))


def information_gain(posterior: Posterior) -> float:
    """NaN if the prior is unknown, or if θ is held to a plane, where it has no density."""
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(posterior.theta.T)))
    if posterior.log_prior is None or variances[0] <= 1e-14 * variances[-1]:
        return np.nan
    entropy = np.log(2 * np.pi * np.e * variances).sum() / 2
    return max(0.0, float(-entropy - posterior.log_prior.mean()))
