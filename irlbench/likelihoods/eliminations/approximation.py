"""A Gaussian near the posterior, for the sampler's metric and its starting points.

The state is a stack of blocks of length d: θ, then each phase's fit. Each phase's region is replaced
by a Gaussian factor, fitted given those before it, as in assumed density filtering. Early phases go
first, because a late phase with few arms has feasible points far from the mass.

The solvers see only the rows of a region that have been found tight, so the number of arms matters little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from irlbench.core import Gaussian, Mismatch
from irlbench.core.arrays import Floats, Ints
from irlbench.samplers.barrier import as_observations
from irlbench.samplers.leaders import Region
from irlbench.samplers.polytope import Polytope

LEADERS_TRIED = 3
# Of each kind of bound, so many rows are added at a time, and at most so often.
ROWS_A_FEATURE, MAX_ADDITIONS = 6, 100


class Guide(NamedTuple):
    """The tight rows of a phase's region, and one under whose lead the decision is possible."""

    rows: Ints
    leader: int


def approximate(unconstrained: Gaussian, regions: Sequence[Region]) -> tuple[Gaussian, list[Guide]]:
    """Raises `Mismatch` if a region is empty."""
    d, near, guides = regions[0].rows.shape[1], unconstrained, []
    for index, region in enumerate(regions):
        guide, rows = _stand_in(index, region, near.marginal(block_of(index, d)))
        factor = np.zeros((len(rows), len(near.mean) + 1))
        factor[:, block_of(index, d)], factor[:, -1] = rows[:, :-1], rows[:, -1]
        near = near.given(factor)
        guides.append(guide)
    return near, guides


def inner_state(near: Gaussian, regions: Sequence[Region], guides: Sequence[Guide]) -> Floats:
    """The state nearest to this Gaussian's mean that meets every constraint."""
    d, guides = regions[0].rows.shape[1], list(guides)
    fits = [near.marginal(block_of(index, d)) for index in range(len(regions))]
    for _ in range(MAX_ADDITIONS):
        parts = []
        for index, (region, fit, guide) in enumerate(zip(regions, fits, guides, strict=True)):
            part, leader = region.only(guide.rows), int(np.searchsorted(*guide))
            if part.ranking(fit.mean)[0] != leader:
                leader, _ = _nearest_leader(index, part, fit, leader, tried=1)
            parts.append(part.polytope(leader)[0])
        normals = block_diag(np.zeros((0, d)), *(part.normals for part in parts))
        joint = Polytope(normals, np.concatenate([part.offsets for part in parts]))
        point = joint.whitened(*near).inner_point()
        if point is None:
            break
        state, outside = near.mean + near.factor @ point, False
        for index, region in enumerate(regions):
            if not region.holds(state[block_of(index, d)]):
                rows = _with_tightest(region, guides[index].rows, state[block_of(index, d)])
                outside |= len(rows) > len(guides[index].rows)
                guides[index] = guides[index]._replace(rows=rows)
        if not outside:
            return state
    raise RuntimeError("found no starting point that meets every constraint")


def block_of(index: int, d: int) -> slice:
    """Where a phase's fit lies in the state. The index counts from 0."""
    return slice((index + 1) * d, (index + 2) * d)


def _mismatch(index: int) -> Mismatch:
    return Mismatch(f"no θ could have made the eliminations of phase {index + 1}")


def _with_tightest(region: Region, rows: Ints, point: Floats) -> Ints:
    return np.union1d(rows, region.tightest(point, ROWS_A_FEATURE * len(point)))


def _stand_in(index: int, region: Region, cavity: Gaussian) -> tuple[Guide, Floats]:
    """Observations that stand in for the region. Rows are added until they hold a point that all do."""
    if not region.contender.any():
        raise _mismatch(index)
    rows = region.tightest(cavity.mean, ROWS_A_FEATURE * len(cavity.mean))
    for _ in range(MAX_ADDITIONS):
        start = _nearest_leader(index, region.only(rows), cavity, None)[1]
        point, count = cavity.mean + cavity.factor @ start, len(rows)
        rows = _with_tightest(region, rows, point)
        part = region.only(rows)
        leader = part.ranking(point)[0]
        if part.holds(point) or len(rows) == count:
            faces, hands_over = part.polytope(leader)
            return Guide(rows, int(rows[leader])), as_observations(faces, cavity, start, hands_over)
    raise RuntimeError(f"found no fit that gives the eliminations of phase {index + 1}")


def _feasible_leader(index: int, region: Region) -> int:
    if region.contender.all():
        # The longest row is a vertex of the hull, so it leads in its own direction.
        return int(np.linalg.norm(region.rows, axis=1).argmax())
    direction = region.separator()
    if direction is None:
        raise _mismatch(index)
    return int(region.ranking(direction)[0])


def _nearest_leader(
    index: int, region: Region, near: Gaussian, known: int | None, tried: int = LEADERS_TRIED
) -> tuple[int, Floats]:
    """The leader whose polytope comes closest to the Gaussian, and a whitened point inside."""
    found, leaders = [], region.ranking(near.mean)[:tried].tolist()
    for leader in dict.fromkeys(leaders if known is None else [*leaders, known]):
        point = region.polytope(leader)[0].whitened(*near).inner_point()
        if point is not None:
            found.append((leader, point))
            if not point.any():
                break
    if found:
        return min(found, key=lambda pair: pair[1] @ pair[1])
    if tried == 0:
        raise _mismatch(index)
    return _nearest_leader(index, region, near, _feasible_leader(index, region), tried=0)
