"""Importance sampling, with proposals that learn from the points so far.

Every point is weighted against the mixture of all the proposals (Cornuet, Marin, Mira and Robert
2012), so none is wasted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats

MAX_ROUNDS = 16
# Points are proposed in multiples of this many.
BLOCK = 64
# A quadratic is fitted to the log density once there are this many points for each coefficient.
POINTS_PER_COEFFICIENT = 2


class Weighted(NamedTuple):
    """Points, one a row, with their log weights."""

    points: Floats
    log_weights: Floats

    @property
    def effective(self) -> float:
        """Kish's effective number of the points. It is 0 if none has any weight."""
        weights = softmax(np.maximum(self.log_weights, -1e300))
        return float(1 / (weights @ weights)) if np.isfinite(self.log_weights).any() else 0.0

    @property
    def log_evidence(self) -> float:
        """The log of the density's integral."""
        return float(logsumexp(self.log_weights) - np.log(len(self.points)))


class Quadratic(NamedTuple):
    """gradient · u − u · curvature · u / 2, up to a constant."""

    gradient: Floats
    curvature: Floats


def resample(
    points: Floats, log_weights: Floats, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[Floats, float]:
    """Equally weighted draws, and the effective number of the points."""
    chosen = rng.choice(len(points), shape, p=softmax(np.maximum(log_weights, -1e300)))
    return points[chosen], Weighted(points, log_weights).effective


def adaptive_importance(
    log_density: Callable[[Floats], Floats],
    first: Gaussian,
    wanted: float,
    most: int,
    rng: np.random.Generator,
) -> Weighted:
    """Go on until `wanted` points are effective, or `most` are drawn."""
    size = len(first.mean)
    proposal, used = first, list[tuple[Gaussian, int]]()
    points, values = np.zeros((0, size)), np.zeros(0)
    count = float(np.clip(points_for_quadratic(size), 2 * BLOCK, 6 * BLOCK))
    for _ in range(MAX_ROUNDS):
        used.append((proposal, BLOCK * int(np.ceil(min(count, most - len(points)) / BLOCK))))
        fresh = _draw(*used[-1], rng)
        points, values = np.vstack([points, fresh]), np.append(values, log_density(fresh))
        shares = [_log_density(each, points) + np.log(n / len(points)) for each, n in used]
        found = Weighted(points, values - logsumexp(shares, axis=0))
        if found.effective >= wanted or len(points) >= most or found.effective == 0:
            break
        proposal, efficiency = _improved(proposal, found, values)
        count = min(
            1.1 * (wanted - found.effective) / efficiency, 3 * len(points), most / 8 + BLOCK
        )
    return found


def points_for_quadratic(size: int) -> int:
    """The number that `fit_quadratic` needs."""
    return POINTS_PER_COEFFICIENT * (size + 1) * (size + 2) // 2


def fit_quadratic(u: Floats, values: Floats, weights: Floats) -> Quadratic:
    """By weighted least squares."""
    size = u.shape[1]
    rows, columns = np.triu_indices(size)
    design = np.column_stack([np.ones(len(u)), u, u[:, rows] * u[:, columns]])
    weighted = design.T * weights
    gram = weighted @ design
    gram += 1e-10 * gram[0, 0] * np.eye(len(gram))
    coefficients = np.linalg.solve(gram, weighted @ (values - values.max()))
    half = np.zeros((size, size))
    half[rows, columns] = coefficients[1 + size :]
    return Quadratic(coefficients[1 : 1 + size], -half - half.T)


def _improved(proposal: Gaussian, found: Weighted, values: Floats) -> tuple[Gaussian, float]:
    """The better of a fit to the weighted moments and one to the log density, and its efficiency."""
    real = np.isfinite(values)
    points, log_weights, values = found.points[real], found.log_weights[real], values[real]
    u = np.linalg.solve(proposal.factor, (points - proposal.mean).T).T
    size = u.shape[1]
    # Tempered weights keep a few heavy points from deciding the fit.
    for power in 0.8 ** np.arange(40):
        weights = softmax(power * log_weights)
        if 1 / (weights @ weights) >= min(6 * size, len(u) / 3):
            break
    trust = 1 / (1 + 1.5 * size * (weights @ weights))
    mean = weights @ u
    spread = ((u - mean).T * weights) @ (u - mean)
    fits = [Gaussian(mean, np.linalg.cholesky(trust * spread + (1 - trust) * np.eye(size)))]
    if len(u) >= points_for_quadratic(size):
        gradient, curvature = fit_quadratic(u, values, np.sqrt(weights))
        curvatures, axes = np.linalg.eigh(curvature)
        factor = axes / np.sqrt(np.maximum(curvatures, 0.2))
        fits.append(Gaussian(factor @ (gradient @ factor), factor))
    candidates = [
        Gaussian(proposal.mean + proposal.factor @ fit.mean, proposal.factor @ fit.factor)
        for fit in fits
    ]
    weights, values = softmax(log_weights), values - found.log_evidence
    losses = [logsumexp(values - _log_density(each, points), b=weights) for each in candidates]
    return candidates[int(np.argmin(losses))], float(np.exp(-np.clip(min(losses), 0, 5)))


def _freedom(size: int) -> int:
    """Of the Student t that is proposed: heavy tails that still waste few points."""
    return 4 + 2 * size


def _draw(proposal: Gaussian, count: int, rng: np.random.Generator) -> Floats:
    size = len(proposal.mean)
    spread = np.sqrt(_freedom(size) / rng.chisquare(_freedom(size), (count, 1)))
    return proposal.mean + (spread * rng.normal(size=(count, size))) @ proposal.factor.T


def _log_density(proposal: Gaussian, points: Floats) -> Floats:
    size = len(proposal.mean)
    freedom = _freedom(size)
    squares = (np.linalg.solve(proposal.factor, (points - proposal.mean).T) ** 2).sum(axis=0)
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2)
    volume = size / 2 * np.log(freedom * np.pi) + np.linalg.slogdet(proposal.factor)[1]
    return constant - volume - (freedom + size) / 2 * np.log1p(squares / freedom)
