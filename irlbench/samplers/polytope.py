"""Points and faces of a polytope {x : normals · x ≥ offsets}."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from irlbench.core.arrays import Floats, Ints

MAX_CUTTING_ROUNDS = 200
# So few rows are solved at once, which is quicker than finding those that matter.
FEW_ROWS = 512
# In standard deviations; a thin polytope leaves room only for the smaller one.
MARGINS = (1e-2, 1e-6)
# Walls that meet only farther out than this are parallel, but for rounding.
FARTHEST = 1e9
RAYS = 2000
# Rays are shot at this many times the facets that are wanted, the nearest first.
CANDIDATES = 8


class Polytope(NamedTuple):
    """One wall a row."""

    normals: Floats
    offsets: Floats

    @classmethod
    def stacked(cls, polytopes: Iterable["Polytope"]) -> "Polytope":
        """Their intersection."""
        return cls(*map(np.concatenate, zip(*polytopes, strict=True)))

    def whitened(self, mean: Floats, factor: Floats) -> "Polytope":
        """The same set in terms of u, where x = mean + factor · u, with unit normals."""
        normals = factor.T @ self.normals.T
        lengths = np.maximum(np.sqrt(np.einsum("ij,ij->j", normals, normals)), 1e-150)
        normals /= lengths
        return Polytope(normals.T, (self.offsets - self.normals @ mean) / lengths)

    def inner_point(self) -> Floats | None:
        """A point a little inside, near the origin, or None if there is none."""
        for margin in MARGINS:
            point = nearest_point(self, margin)
            if point is not None and np.linalg.norm(point) < FARTHEST:
                return point
        return None

    def facets(self, inside: Floats, most: int) -> Ints:
        """The walls that rays from a point meet most often. None of them is redundant."""
        slack = np.maximum(self.normals @ inside - self.offsets, 1e-12)
        near = np.argsort(slack)[: CANDIDATES * most]
        if len(near) == 0:
            return near
        rays = np.random.default_rng(0).normal(size=(RAYS, len(inside)))
        closeness = -rays @ self.normals[near].T / slack[near]
        met = closeness.argmax(axis=1)[closeness.max(axis=1) > 0]
        hits = np.bincount(met, minlength=len(near))
        return near[np.argsort(-hits, kind="stable")[: min(most, np.count_nonzero(hits))]]


def nearest_point(polytope: Polytope, margin: float) -> Floats | None:
    """The point of least norm that is `margin` inside, or None if there is none.

    This is Lawson and Hanson's least-distance programme, on the rows that are found violated.
    """
    normals, offsets = polytope.normals, polytope.offsets + margin
    size = normals.shape[1]
    point, used = np.zeros(size), np.zeros(len(offsets), dtype=bool)
    for _ in range(MAX_CUTTING_ROUNDS):
        shortfall = offsets - normals @ point
        violated = np.flatnonzero(shortfall > margin / 2)
        if len(violated) == 0:
            return point
        if used[violated].any():
            return None
        used[violated[np.argsort(-shortfall[violated])[: 4 * size + 8]]] = True
        if len(offsets) <= FEW_ROWS:
            # A far wall, or one with no normal, would set the scale and cost the rest their digits.
            used |= shortfall > -100 * max(1.0, shortfall.max())
        rows = np.flatnonzero(used)
        scale = max(1.0, np.abs(offsets[rows]).max(), float(np.linalg.norm(point)))
        system = np.vstack([normals[rows].T, offsets[rows] / scale])
        multipliers, _ = nnls(system, np.eye(size + 1)[-1], maxiter=100 * len(rows))
        # Solving on the binding rows is more precise than reading the point off the residual.
        binding = rows[multipliers > 0]
        point = np.linalg.lstsq(normals[binding], offsets[binding])[0]
    return None
