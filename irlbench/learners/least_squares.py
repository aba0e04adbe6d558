"""Least squares from each arm's pulls and summed rewards."""

import numpy as np

from irlbench.core.arms import feature_units
from irlbench.core.arrays import Floats, Ints

# A direction counts as spanned if its singular value is over this share of the greatest.
RANK_TOLERANCE = 1e-9


def span_basis(vectors: Floats) -> Floats:
    """An orthonormal basis of the rows' span, as columns."""
    _, singular, rotation = np.linalg.svd(np.linalg.qr(vectors, mode="r"), full_matrices=False)
    return rotation[singular > RANK_TOLERANCE * singular[0]].T


def least_squares(vectors: Floats, counts: Ints, reward_totals: Floats) -> Floats:
    """The fit in the span of the pulled arms."""
    pulled, units = counts > 0, feature_units(vectors)
    root = np.sqrt(counts[pulled])
    design, response = vectors[pulled] / units * root[:, None], reward_totals[pulled] / root
    return np.linalg.lstsq(design, response, rcond=RANK_TOLERANCE / root.max())[0] / units


def logistic_regression(vectors: Floats, counts: Floats, clicks: Floats, baseline: float) -> Floats:
    """Fit θ to each row's clicks. A ridge of 1 keeps it finite where they can be told apart perfectly."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss(theta: Floats) -> tuple[float, Floats]:
        odds = baseline + vectors @ theta
        value = counts @ np.logaddexp(0, odds) - clicks @ odds + theta @ theta / 2
        return value, (counts * expit(odds) - clicks) @ vectors + theta

    return minimize(loss, np.zeros(vectors.shape[1]), jac=True, options={"maxiter": 1000}).x
