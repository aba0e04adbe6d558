"""Sparse G-optimal designs in the span of a set of arms."""

from functools import cache

import numpy as np
from scipy.optimize import nnls

from irlbench.core.arrays import Floats, Ints
from irlbench.learners.least_squares import span_basis

# The certificate: no arm's leverage exceeds the rank by more than this share.
DESIGN_TOLERANCE = 1e-9
MAX_NEWTON_STEPS = 500
# The weight that holds the sum of a design at one inside the least-squares problem.
SUM_WEIGHT = 1e3


def whiten(vectors: Floats, support: Floats, weights: Floats) -> Floats:
    """The vectors in coordinates where the design's Gram matrix is the identity."""
    root = np.linalg.qr(support * np.sqrt(weights)[:, None], mode="r")
    return vectors @ np.linalg.inv(root)


def second_moments(vectors: Floats) -> Floats:
    """Each a·aᵀ as a row, packed so that dot products are Frobenius products."""
    rows, columns, scale = _packing(vectors.shape[1])
    return vectors[:, rows] * vectors[:, columns] * scale


@cache
def _packing(size: int) -> tuple[Ints, Ints, Floats]:
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2.0))


def g_optimal_design(vectors: Floats) -> Floats:
    """Weights on at most r(r+1)/2 + 1 arms, with max ‖a‖²_{V⁻¹} = r, the rank.

    Each Newton step on log det V is a non-negative least-squares problem over the support and
    the arms of highest leverage, whose solution is sparse.
    """
    design = np.zeros(len(vectors))
    points = vectors @ span_basis(vectors)
    rank = points.shape[1]
    if rank == 0:
        design[0] = 1.0
        return design
    support = _spanning_rows(points)
    weights = np.full(rank, 1 / rank)
    for _ in range(MAX_NEWTON_STEPS):
        # Whitening the last step's points keeps every later factorisation well conditioned.
        points = whiten(points, points[support], weights)
        leverage = np.einsum("ij,ij->i", points, points)
        if leverage.max() <= rank * (1 + DESIGN_TOLERANCE):
            design[support] = weights
            return design
        width = min(len(points), 4 * rank * (rank + 1))
        candidates = np.union1d(support, np.argpartition(-leverage, width - 1)[:width])
        current = np.zeros(len(candidates))
        current[np.searchsorted(candidates, support)] = weights
        improved = _newton_step(points[candidates], current)
        support, weights = candidates[improved > 0], improved[improved > 0]
    raise RuntimeError(f"the design did not converge in {MAX_NEWTON_STEPS} Newton steps")


def _spanning_rows(points: Floats) -> Ints:
    """Greedy pivoting: each row is the farthest from the span of those before it."""
    rank, chosen = points.shape[1], []
    remainder, lengths = np.eye(rank), np.einsum("ij,ij->i", points, points)
    longest = lengths.max()
    for _ in range(rank):
        chosen.append(int(lengths.argmax()))
        pivot = remainder @ points[chosen[-1]]
        pivot /= np.linalg.norm(pivot)
        remainder -= np.outer(pivot, pivot)
        lengths -= (points @ pivot) ** 2
        # Subtraction loses what is small beside the first lengths, so measure that afresh.
        if len(chosen) < rank and lengths.max() < 1e-6 * longest:
            points = points @ remainder
            lengths = np.einsum("ij,ij->i", points, points)
    return np.sort(chosen)


def _newton_step(points: Floats, current: Floats) -> Floats:
    """Near X = I, log det X is −‖X − 2I‖²/2 plus a constant."""
    rank = points.shape[1]
    moments = second_moments(points).T
    identity = moments @ current
    # The shift by the rank is the sum's Lagrange multiplier at the optimum, which makes the
    # optimum a fixed point although the sum is held by a finite weight.
    target, _ = nnls(
        np.vstack([moments, np.full(len(points), SUM_WEIGHT)]),
        np.append(2 * identity, SUM_WEIGHT - rank / SUM_WEIGHT),
        maxiter=50 * len(points),
    )
    target[target < 1e-12] = 0.0
    target /= target.sum()
    change = np.linalg.eigvalsh((points.T * target) @ points) - 1
    if np.linalg.norm(change) < 0.5:
        return target
    steps = np.linspace(0.02, 1.0, 50)
    gains = np.log(np.maximum(1 + np.outer(steps, change), 1e-300)).sum(axis=1)
    step = steps[gains.argmax()]
    return (1 - step) * current + step * target
