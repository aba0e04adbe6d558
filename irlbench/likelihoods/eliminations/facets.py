"""Each phase's region as a few small polytopes, for the smooth likelihood."""

import numpy as np

from irlbench.core import Gaussian
from irlbench.likelihoods.eliminations.approximation import Guide
from irlbench.samplers.barrier import as_observations
from irlbench.samplers.polytope import Polytope

# The smooth likelihood sums over this many leaders a phase, out of those seen at random points.
MOST_PIECES, MOST_RIVALS, POINTS = 6, 32, 400
FACETS_A_FEATURE, CANDIDATES_A_FEATURE = 8, 24


def likely_pieces(guide: Guide, near: Gaussian) -> list[Polytope]:
    """They have facets alone, lie within the region, and do not overlap.

    That no kept arm trails another by too much is one convex condition. Only that the others trail
    the leader calls for a piece for each leader.
    """
    fit, d, rng = near.seen_through(guide.view), len(guide.view), np.random.default_rng(0)
    rows = np.union1d(guide.rows, guide.region.tightest(fit.mean, CANDIDATES_A_FEATURE * d))
    region, known = guide.region.only(rows), int(np.searchsorted(rows, guide.leader))
    points = fit.mean + 2 * rng.normal(size=(POINTS, fit.factor.shape[1])) @ fit.factor.T
    seen = [*region.leaders(points).tolist(), known, *region.ranking(fit.mean).tolist()]
    rivals = list(dict.fromkeys(seen))[:MOST_RIVALS]
    kept, gone = np.isfinite(region.high), region.trails
    convex = Polytope.stacked(
        Polytope(region.rows[kept] - region.rows[x], -region.high[kept]) for x in rivals
    )
    heads = [known]
    if gone.any():
        possible = (
            x for x in rivals if region.polytope(x)[0].whitened(*fit).inner_point() is not None
        )
        heads = [x for x, _ in zip(possible, range(MOST_PIECES), strict=False)] or heads
    pieces = []
    for head in heads:
        beaten = Polytope(region.rows[head] - region.rows[gone], region.low[gone])
        leads = Polytope(region.rows[head] - region.rows[heads], np.zeros(len(heads)))
        whole = Polytope.stacked([convex, beaten, leads])
        pieces += _facets(whole, fit, FACETS_A_FEATURE * max(d, 2))
    return pieces


def _facets(polytope: Polytope, near: Gaussian, most: int) -> list[Polytope]:
    """The polytope without its redundant walls, or nothing if it is too thin to enter."""
    real = polytope.normals.any(axis=1)
    polytope = Polytope(polytope.normals[real], polytope.offsets[real])
    start = polytope.whitened(*near).inner_point()
    if start is None:
        return []
    soft = np.zeros(len(polytope.offsets), dtype=bool)
    within = near.given(as_observations(polytope, near, start, soft))
    whitened = polytope.whitened(*within)
    inside = whitened.inner_point()
    if inside is None:
        return []
    rows = whitened.facets(inside, most)
    return [Polytope(polytope.normals[rows], polytope.offsets[rows])]
