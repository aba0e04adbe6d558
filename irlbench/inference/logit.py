"""The conditional logit (McFadden 1974): every choice as a draw from one fixed softmax."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from irlbench.core import Demonstration
from irlbench.core.arrays import Floats

# The prior's spread, in log odds for a feature's typical difference between offers. It only keeps
# the answer finite where the choices can be told apart perfectly.
SPREAD = 30.0


class Logit(NamedTuple):
    """The features' weights, and the log likelihood that they gain over uniform choices."""

    weights: Floats
    gain: float


def fit_logit(demonstration: Demonstration, first: int = 0, spread: float = SPREAD) -> Logit:
    """To the rounds from `first` on. A direction that no choice depends on gets no weight."""
    log, offers = demonstration.step_log, demonstration.offers
    if offers is None:
        vectors = demonstration.arms.vectors[None]
        pulls = np.bincount(log.pulled[first:], minlength=log.n_arms)[None]
        offered = np.ones(pulls.shape, dtype=bool)
    else:
        vectors, offered = offers.vectors[first:], offers.arms[first:] >= 0
        pulls = offers.arms[first:] == log.pulled[first:, None]
    d, rounds = vectors.shape[2], pulls.sum(axis=1)
    uniform = offered / offered.sum(axis=1, keepdims=True)
    vectors = vectors - np.einsum("tk,tkd->td", uniform, vectors)[:, None]
    unit = np.sqrt(np.einsum("tk,tkd,tkd->d", uniform, vectors, vectors) / len(vectors))
    unit = np.where(unit > 1e-12 * unit.max(), unit, np.inf)
    vectors /= unit
    chosen = np.einsum("tk,tkd->d", pulls, vectors)

    def chances(weights: Floats) -> tuple[Floats, Floats]:
        scores = np.where(offered, vectors @ weights, -np.inf)
        totals = logsumexp(scores, axis=1)
        return np.exp(scores - totals[:, None]), totals

    def loss(weights: Floats) -> tuple[float, Floats]:
        shares, totals = chances(weights)
        value = rounds @ totals - chosen @ weights + weights @ weights / (2 * spread**2)
        expected = (rounds[:, None] * shares).ravel() @ vectors.reshape(-1, d)
        return value, expected - chosen + weights / spread**2

    def curvature(weights: Floats) -> Floats:
        shares, rows = chances(weights)[0], vectors.reshape(-1, d)
        means = np.einsum("tk,tkd->td", shares, vectors)
        squares = (rows.T * (rounds[:, None] * shares).ravel()) @ rows
        return squares - (means.T * rounds) @ means + np.eye(d) / spread**2

    start, options = np.zeros(d), {"maxiter": 100, "gtol": 1e-6 * rounds.sum()}
    found = minimize(loss, start, jac=True, hess=curvature, method="trust-exact", options=options)
    return Logit(found.x / unit, float(loss(start)[0] - found.fun))
