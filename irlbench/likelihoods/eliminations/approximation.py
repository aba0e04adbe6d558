"""A Gaussian near the posterior, for the sampler's metric and its starting points.

The state is θ and then each phase's hidden values. Each phase's region is replaced
by a Gaussian factor, fitted given those before it, as in assumed density filtering. Early phases go
first, because a late phase with few arms has feasible points far from the mass.

The solvers see only the rows of a region that have been found tight, so the number of arms matters little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlbench.core import Gaussian, Mismatch, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.likelihoods.eliminations.geometry import Decision, Pairs, parts_near
from irlbench.samplers.barrier import as_observations
from irlbench.samplers.leaders import Region
from irlbench.samplers.polytope import Polytope

LEADERS_TRIED = 3
# The beam keeps so many branches, within this log probability of the best.
MOST_BRANCHES, FAR_BEHIND = 12, 15.0
# In standard deviations of θ.
SAME_MODE = 1.0
# Of each kind of bound, so many rows are added at a time, and at most so often.
ROWS_A_FEATURE, MAX_ADDITIONS = 6, 100


class ImpossiblePhase(Mismatch):
    """No fit gives this phase's decision."""

    def __init__(self, phase: int, verdict: str = "could have made"):
        super().__init__(f"no θ {verdict} the eliminations of phase {phase}")
        self.phase = phase


class Guide(NamedTuple):
    """A phase's region, its tight rows, and one under whose lead the decision is possible.

    The phase's point is `view` times the state.
    """

    view: Floats
    region: Region
    rows: Ints
    leader: int


class Mode(NamedTuple):
    """A Gaussian near one part of the posterior, with that part's rough log probability."""

    near: Gaussian
    guides: tuple[Guide, ...] = ()
    log_mass: float = 0.0


def approximate(
    unconstrained: Gaussian, decisions: Sequence[Decision], loadings: Floats
) -> list[Mode]:
    """Give the modes, the heaviest first. Raises `Mismatch` if a decision has no point.

    There is only one, unless a decision has pieces that walls may part. An early phase's pieces are
    sought with little idea of θ, so they are sought again where all the phases together put it.
    """
    d = len(unconstrained.mean) - loadings.shape[2]
    views = np.dstack([np.zeros((*loadings.shape[:2], d)), loadings])
    modes = _beam_search(unconstrained, decisions, views, d)
    pairs = [each for each in decisions if isinstance(each, Pairs)]
    if not pairs:
        return modes
    likely = _with_theta_of(unconstrained, modes[0].near, d)
    state = inner_state(modes[0].near, modes[0].guides)
    pairs = [
        each.with_islands(likely.seen_through(view), view @ state)
        for each, view in zip(pairs, views, strict=True)
    ]
    return _beam_search(unconstrained, pairs, views, d) if any(x.islands for x in pairs) else modes


def _with_theta_of(unconstrained: Gaussian, near: Gaussian, d: int) -> Gaussian:
    """Hold θ about where `near` has it, and leave each phase's noise free."""
    mean, factor = near.marginal(slice(d))
    readings = np.column_stack([np.eye(d, len(near.mean)), mean])
    return unconstrained.given(np.linalg.pinv(factor) @ readings)


def _beam_search(
    unconstrained: Gaussian, decisions: Sequence[Decision], views: Floats, d: int
) -> list[Mode]:
    modes = [Mode(unconstrained)]
    for index, (decision, view) in enumerate(zip(decisions, views, strict=True)):
        branches = [
            (mode.log_mass - distance**2 / 2, mode, region)
            for mode in modes
            for distance, region in parts_near(decision, mode.near.seen_through(view))
        ]
        if not branches:
            raise ImpossiblePhase(index + 1, "was found that makes")
        branches.sort(key=lambda branch: -branch[0])
        likely = [x for x in branches[:MOST_BRANCHES] if x[0] > branches[0][0] - FAR_BEHIND]
        modes = _merged([_within(mode, index, view, region) for _, mode, region in likely], d)
    return modes


def _within(mode: Mode, index: int, view: Floats, region: Region) -> Mode:
    """The chance of a set is exp(−KL), of the Gaussian cut to that set from the whole one."""
    cavity = mode.near.seen_through(view)
    rows, leader, observations = _stand_in(index, region, cavity)
    cut = cavity.given(observations)
    moved = np.linalg.lstsq(cavity.factor, np.column_stack([cut.mean - cavity.mean, cut.factor]))[0]
    divergence = ((moved**2).sum() - len(moved)) / 2 - np.linalg.slogdet(moved[:, 1:])[1]
    return Mode(
        mode.near.given(np.column_stack([observations[:, :-1] @ view, observations[:, -1]])),
        (*mode.guides, Guide(view, region, rows, leader)),
        mode.log_mass - divergence,
    )


def _merged(modes: list[Mode], d: int) -> list[Mode]:
    """A mode whose θ is near a heavier one's adds its mass to that."""
    kept = list[Mode]()
    for mode in sorted(modes, key=lambda mode: -mode.log_mass):
        for number, other in enumerate(kept):
            mean, factor = other.near.marginal(slice(d))
            if np.linalg.norm(np.linalg.lstsq(factor, mode.near.mean[:d] - mean)[0]) < SAME_MODE:
                kept[number] = other._replace(log_mass=np.logaddexp(other.log_mass, mode.log_mass))
                break
        else:
            kept.append(mode)
    return sorted(kept, key=lambda mode: -mode.log_mass)


def inner_state(near: Gaussian, guides: Sequence[Guide]) -> Floats:
    """The state nearest to this Gaussian's mean that meets every constraint."""
    guides, fits = list(guides), [near.seen_through(guide.view) for guide in guides]
    for _ in range(MAX_ADDITIONS):
        parts = []
        for index, (fit, (view, region, rows, leader)) in enumerate(zip(fits, guides, strict=True)):
            part, leader = region.only(rows), int(np.searchsorted(rows, leader))
            if part.ranking(fit.mean)[0] != leader:
                leader, _ = _nearest_leader(index, part, fit, leader, tried=1)
            normals, offsets = part.polytope(leader)[0]
            parts.append(Polytope(normals @ view, offsets))
        point = Polytope.stacked(parts).whitened(*near).inner_point()
        if point is None:
            break
        state, outside = near.mean + near.factor @ point, False
        for index, (view, region, rows, _) in enumerate(guides):
            if not region.holds(view @ state):
                guides[index] = guides[index]._replace(
                    rows=_with_tightest(region, rows, view @ state)
                )
                outside |= len(guides[index].rows) > len(rows)
        if not outside:
            return state
    raise Unsupported("found no starting point that meets every constraint")


def _with_tightest(region: Region, rows: Ints, point: Floats) -> Ints:
    return np.union1d(rows, region.tightest(point, ROWS_A_FEATURE * len(point)))


def _stand_in(index: int, region: Region, cavity: Gaussian) -> tuple[Ints, int, Floats]:
    """Give the tight rows, a leader, and observations that stand in for the region.

    Rows are added until they hold a point that all do.
    """
    if not region.contender.any():
        raise ImpossiblePhase(index + 1)
    rows = region.tightest(cavity.mean, ROWS_A_FEATURE * len(cavity.mean))
    for _ in range(MAX_ADDITIONS):
        start = _nearest_leader(index, region.only(rows), cavity, None)[1]
        point, count = cavity.mean + cavity.factor @ start, len(rows)
        rows = _with_tightest(region, rows, point)
        part = region.only(rows)
        leader = part.ranking(point)[0]
        if part.holds(point) or len(rows) == count:
            faces, hands_over = part.polytope(leader)
            return rows, int(rows[leader]), as_observations(faces, cavity, start, hands_over)
    raise Unsupported(f"found no fit that gives the eliminations of phase {index + 1}")


def _feasible_leader(index: int, region: Region) -> int:
    if region.contender.all():
        # The longest row is a vertex of the hull, so it leads in its own direction.
        return int(np.linalg.norm(region.rows, axis=1).argmax())
    direction = region.separator()
    if direction is None:
        raise ImpossiblePhase(index + 1)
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
        raise ImpossiblePhase(index + 1)
    return _nearest_leader(index, region, near, _feasible_leader(index, region), tried=0)
