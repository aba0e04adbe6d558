"""A Gaussian near the posterior, for the sampler's metric and its starting points.

The state is a stack of blocks of length d: θ, then each phase's fit. Each phase's region is replaced
by a Gaussian factor, fitted given all the others, as in expectation propagation. Early phases go
first, because a late phase with few arms has feasible points far from the mass.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import block_diag

from irlbench.core import Gaussian, Mismatch
from irlbench.core.arrays import Floats
from irlbench.samplers.barrier import as_observations
from irlbench.samplers.leaders import Region
from irlbench.samplers.polytope import Polytope

SWEEPS = 2
LEADERS_TRIED = 3
# The smooth likelihood sums over this many leaders a phase, out of those seen at random points.
MOST_PIECES, MOST_RIVALS, POINTS = 6, 32, 400
FACETS_A_FEATURE = 8


def approximate(unconstrained: Gaussian, regions: Sequence[Region]) -> tuple[Gaussian, list[int]]:
    """The Gaussian, and for each phase a leader whose polytope is not empty."""
    d, size = regions[0].rows.shape[1], len(unconstrained.mean)
    factors = [np.zeros((0, size + 1)) for _ in regions]
    leaders = [_feasible_leader(index, region) for index, region in enumerate(regions)]
    for _ in range(SWEEPS):
        for index, region in enumerate(regions):
            factors[index] = factors[index][:0]
            cavity = unconstrained.given(np.vstack(factors)).marginal(_block(index, d))
            leaders[index], start = _nearest_leader(index, region, cavity, leaders[index])
            faces, hands_over = region.polytope(leaders[index])
            rows = as_observations(faces, cavity, start, hands_over)
            factors[index] = np.zeros((len(rows), size + 1))
            factors[index][:, _block(index, d)], factors[index][:, -1] = rows[:, :-1], rows[:, -1]
    return unconstrained.given(np.vstack(factors)), leaders


def inner_state(near: Gaussian, regions: Sequence[Region], leaders: Sequence[int]) -> Floats:
    """The state nearest to this Gaussian's mean that meets every constraint."""
    d, parts = regions[0].rows.shape[1], []
    for index, (region, leader) in enumerate(zip(regions, leaders, strict=True)):
        fit = near.marginal(_block(index, d))
        if region.ranking(fit.mean)[0] != leader:
            leader, _ = _nearest_leader(index, region, fit, leader, tried=1)
        parts.append(region.polytope(leader)[0])
    normals = block_diag(np.zeros((0, d)), *(part.normals for part in parts))
    joint = Polytope(normals, np.concatenate([part.offsets for part in parts]))
    point = joint.whitened(*near).inner_point()
    if point is None:
        raise RuntimeError("found no starting point that meets every constraint")
    return near.mean + near.factor @ point


def likely_pieces(
    near: Gaussian, regions: Sequence[Region], leaders: Sequence[int]
) -> list[list[Polytope]]:
    """Each phase's region as a few polytopes, of facets alone, that lie within it and do not overlap.

    That no kept arm trails another by too much is one convex condition. Only that the others trail
    the leader calls for a piece for each leader.
    """
    d, rng, parts = regions[0].rows.shape[1], np.random.default_rng(0), []
    for index, (region, known) in enumerate(zip(regions, leaders, strict=True)):
        fit = near.marginal(_block(index, d))
        points = fit.mean + 2 * rng.normal(size=(POINTS, fit.factor.shape[1])) @ fit.factor.T
        seen = [*region.leaders(points).tolist(), known, *region.ranking(fit.mean).tolist()]
        rivals = list(dict.fromkeys(seen))[:MOST_RIVALS]
        kept, gone = np.isfinite(region.high), ~region.contender
        convex = _stacked(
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
            pieces += _facets(_stacked([convex, beaten, leads]), fit, FACETS_A_FEATURE * max(d, 2))
        parts.append(pieces)
    return parts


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


def _stacked(polytopes: Iterable[Polytope]) -> Polytope:
    return Polytope(*map(np.concatenate, zip(*polytopes, strict=True)))


def _block(index: int, d: int) -> slice:
    return slice((index + 1) * d, (index + 2) * d)


def _mismatch(index: int) -> Mismatch:
    return Mismatch(f"no θ could have made the eliminations of phase {index + 1}")


def _feasible_leader(index: int, region: Region) -> int:
    if not region.contender.any():
        raise _mismatch(index)
    if region.contender.all():
        # The longest row is a vertex of the hull, so it leads in its own direction.
        return int(np.linalg.norm(region.rows, axis=1).argmax())
    direction = region.separator()
    if direction is None:
        raise _mismatch(index)
    return int(region.ranking(direction)[0])


def _nearest_leader(
    index: int, region: Region, near: Gaussian, known: int, tried: int = LEADERS_TRIED
) -> tuple[int, Floats]:
    """The leader whose polytope comes closest to the Gaussian, and a whitened point inside."""
    found = []
    for leader in dict.fromkeys([*region.ranking(near.mean)[:tried].tolist(), known]):
        point = region.polytope(leader)[0].whitened(*near).inner_point()
        if point is not None:
            found.append((leader, point))
            if not point.any():
                break
    if not found:
        raise _mismatch(index)
    return min(found, key=lambda pair: pair[1] @ pair[1])
