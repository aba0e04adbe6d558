"""Points of a polytope {u : normals · u ≥ offsets}, under a standard Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from irlbench.core.arrays import Floats

MAX_CUTTING_ROUNDS = 200
MAX_NEWTON_STEPS = 60
LEAST_WEIGHT = 1e-4


class Polytope(NamedTuple):
    normals: Floats
    offsets: Floats

    def whitened(self, mean: Floats, factor: Floats) -> "Polytope":
        """The same set in terms of u, where x = mean + factor · u, with unit normals."""
        normals = factor.T @ self.normals.T
        lengths = np.maximum(np.sqrt(np.einsum("ij,ij->j", normals, normals)), 1e-150)
        normals /= lengths
        return Polytope(normals.T, (self.offsets - self.normals @ mean) / lengths)


def nearest_point(polytope: Polytope, margin: float) -> Floats | None:
    """The point of least norm that is `margin` inside, or None if there is none.

    This is Lawson and Hanson's least-distance programme, on the rows that are found violated.
    """
    normals, offsets = polytope.normals, polytope.offsets + margin
    size = normals.shape[1]
    point, rows = np.zeros(size), np.zeros(0, dtype=int)
    for _ in range(MAX_CUTTING_ROUNDS):
        shortfall = offsets - normals @ point
        violated = np.flatnonzero(shortfall > margin / 2)
        if len(violated) == 0:
            return point
        if np.isin(violated, rows).any():
            return None
        worst = violated[np.argsort(-shortfall[violated])[: 4 * size + 8]]
        rows = np.concatenate([rows, worst])
        scale = max(1.0, np.abs(offsets[rows]).max(), float(np.linalg.norm(point)))
        system = np.vstack([normals[rows].T, offsets[rows] / scale])
        multipliers, _ = nnls(system, np.eye(size + 1)[-1], maxiter=100 * len(rows))
        # Solving on the binding rows is more precise than reading the point off the residual.
        binding = rows[multipliers > 0]
        point = np.linalg.lstsq(normals[binding], offsets[binding])[0]
    return None


def barrier_centre(polytope: Polytope, start: Floats, cap: Floats) -> tuple[Floats, Floats]:
    """Minimise ‖u‖²/2 − Σ weight · log(slack) from an interior point; return slacks and weights.

    A row's weight rises to its `cap` within two standard deviations and fades beyond, so that
    thousands of distant rows do not push the centre. The result only guides a sampler, so the
    last iterate serves if the steps run out.
    """
    normals, offsets = polytope
    point, identity = start, np.eye(len(start))
    slack = normals @ point - offsets
    weights = np.minimum(cap, len(start) * 4 / max(len(slack), 1))
    duals = weights / np.maximum(slack, 1e-3)
    for _ in range(MAX_NEWTON_STEPS):
        covariance = np.linalg.inv(identity + (normals.T * (duals / slack)) @ normals)
        step = covariance @ (normals.T @ (weights / slack) - point)
        slack_step = normals @ step
        dual_step = (weights - duals * slack_step) / slack - duals
        length = longest_step(slack, slack_step)
        point, slack = point + length * step, slack + length * slack_step
        duals = duals + longest_step(duals, dual_step) * dual_step
        variance = np.maximum(np.einsum("ij,ij->i", normals @ covariance, normals), 0)
        revised = np.clip(weights * np.minimum(2 * np.sqrt(variance) / slack, 2), LEAST_WEIGHT, cap)
        settled = np.abs(duals * slack - revised).max(initial=0) < 0.05
        if settled and np.abs(slack_step / slack).max(initial=0) < 0.1:
            break
        weights = revised
    return slack, np.minimum(duals * slack, cap)


def longest_step(values: Floats, change: Floats) -> float:
    """At most 1, and short of where a positive value would reach zero."""
    return 0.9 / max(0.9, float(np.max(-change / values, initial=0)))
