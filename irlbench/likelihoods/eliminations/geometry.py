"""Each phase's decision, as the set of the points that give it."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats, Ints, padded
from irlbench.likelihoods.eliminations.phases import Eliminations
from irlbench.samplers.leaders import Region, Regions, usual_width
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.unions import MOST_PIECES, HalfSpaces, Unions
from irlbench.samplers.walls import Enclosure, Together

# In standard deviations: the walls harden through these widths, in the search for a first point.
SOFTNESS = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4)
STARTS, MAX_ITERATIONS = 4, 100
# A straight path between two pieces is tested at so many points.
PATH_POINTS = 50


class Pairs(NamedTuple):
    """Under `width` and `interval`: no survivor is beaten, and each fallen arm is by some survivor.

    Fallen arms need not be counted as rivals, since whatever beats one beats all that it beats.
    The set need not be connected, and `islands` are pieces of it that a first search missed.
    """

    unbeaten: Polytope
    beaten: Polytope  # of shapes (fallen arms, rivals, p) and (fallen arms, rivals)
    islands: tuple[Polytope, ...] = ()

    def enclosures(self) -> list[tuple[Enclosure, int]]:
        """Give each with the number of its points, which are all the phase's one."""
        count, _, size = self.beaten.normals.shape
        width, found = usual_width(size, effort=0), list[tuple[Enclosure, int]]()
        if len(self.unbeaten.offsets):
            found.append((Unions.of(self.unbeaten)._replace(usual_walls=width), 1))
        if count:
            found.append((HalfSpaces(*self.beaten, width // 4), count))
        return found

    def pieces_near(self, near: Gaussian) -> list[Polytope]:
        """Find convex parts of the set, in each of which every fallen arm has one rival that beats it.

        The search is local, so to find none is no proof that the set is empty.
        """
        count, rivals, size = self.beaten.normals.shape
        flat = Polytope(self.beaten.normals.reshape(-1, size), self.beaten.offsets.ravel())
        walls, unions = self.unbeaten.whitened(*near), flat.whitened(*near)

        def best_rivals(u: Floats) -> Ints:
            room = (unions.normals @ u - unions.offsets).reshape(count, rivals)
            return np.arange(count) * rivals + room.argmax(axis=1)

        def energy(u: Floats, width: float) -> tuple[float, Floats]:
            value, gradient = u @ u / 2, u.copy()
            for normals, offsets in (walls, _rows(unions, best_rivals(u))):
                misses = np.maximum(1 - (normals @ u - offsets) / width, 0)
                value, gradient = value + misses @ misses / 2, gradient - misses @ normals / width
            return value, gradient

        starts = 3 * np.random.default_rng(0).normal(size=(STARTS, near.factor.shape[1]))
        starts[0], starts[1] = 0, unions.normals.sum(axis=0) / max(len(unions.offsets), 1)
        tried = dict[bytes, Polytope | None]()
        for u in starts:
            for width in SOFTNESS:
                options = {"maxiter": MAX_ITERATIONS}
                u = minimize(energy, u, (width,), "L-BFGS-B", jac=True, options=options).x
                if (key := best_rivals(u).tobytes()) not in tried:
                    piece = Polytope.stacked([self.unbeaten, _rows(flat, best_rivals(u))])
                    tried[key] = None if piece.whitened(*near).inner_point() is None else piece
                if tried[key] is not None:
                    break
        return [piece for piece in tried.values() if piece is not None]

    def with_islands(self, near: Gaussian, inside: Floats) -> "Pairs":
        """Search again, and keep the pieces that no straight path joins to a point `inside` the set."""
        islands, known = [], [inside]
        for piece in self.pieces_near(near):
            point = near.mean + near.factor @ piece.whitened(*near).inner_point()
            if not any(self._holds(np.linspace(point, x, PATH_POINTS)) for x in known):
                islands.append(piece)
                known.append(point)
        return self._replace(islands=tuple(islands))

    def _holds(self, points: Floats) -> bool:
        """Only the fallen arms are tested, since the survivors' part is convex."""
        beats = self.beaten.normals @ points.T >= self.beaten.offsets[..., None]
        return bool(beats.any(axis=1).all())


class ByLeader(NamedTuple):
    """Under `leader`: a polytope for each arm that may lead, since the widths change with it.

    So two leaders' polytopes need not touch.
    """

    pieces: list[Polytope]

    @classmethod
    def of(cls, walls: Polytope, unit: float) -> "ByLeader":
        """From shapes (walls, leaders, p) and (walls, leaders). Most leaders are impossible."""
        size, pieces = walls.normals.shape[2], []
        for normals, offsets in zip(*(x.swapaxes(0, 1) for x in walls), strict=True):
            piece = _rows(Polytope(normals, offsets), np.flatnonzero(np.isfinite(offsets)))
            if piece.whitened(np.zeros(size), unit * np.eye(size)).inner_point() is not None:
                pieces.append(piece)
        return cls(pieces)

    def enclosures(self) -> list[tuple[Enclosure, int]]:
        """Give the one, with its one point."""
        count, walls = len(self.pieces), max(1, *(len(x.offsets) for x in self.pieces))
        normals = np.array([padded(x.normals, (walls,)) for x in self.pieces])
        offsets = np.array([padded(x.offsets, (walls,), -np.inf) for x in self.pieces])
        width = min(count, MOST_PIECES) * usual_width(normals.shape[2], effort=0)
        return [(Unions(normals, offsets, np.zeros(count, dtype=int), 1, width), 1)]


Decision = Region | Pairs | ByLeader


def parts_near(decision: Decision, near: Gaussian) -> list[tuple[float, Region]]:
    """Give the parts of a decision's set in which a chain may start, with their distances if several."""
    if isinstance(decision, Region):
        return [(0.0, decision)]
    if isinstance(decision, Pairs):
        pieces = [*decision.pieces_near(near), *decision.islands]
    else:
        pieces = decision.pieces
    points = [(piece.whitened(*near).inner_point(), piece) for piece in pieces]
    return [(float(np.linalg.norm(x)), Region.of(piece)) for x, piece in points if x is not None]


def _rows(polytope: Polytope, rows: Ints) -> Polytope:
    return Polytope(polytope.normals[rows], polytope.offsets[rows])


def decisions(eliminations: Eliminations) -> list[Decision]:
    """An arm of unseen fate is in each phase that may have dropped it."""
    fates = (100 * eliminations.gone.sum(axis=0) - eliminations.kept.sum(axis=0)).astype(np.int16)
    # In the order of their fates, those in play are always the first so many.
    order = _first_copies(eliminations.arms, fates)
    order = order[np.argsort(fates[order], kind="stable")]
    found, arms = list[Decision](), eliminations.arms.take(order, axis=1)
    describe = _region if eliminations.widths is None else _pairs
    for phase, frame in enumerate(eliminations.frames):
        # Stored by column, many short rows are scored fastest.
        found.append(describe(eliminations, phase, order, (frame.T @ arms[:, : len(order)]).T))
        order = order[~eliminations.gone[phase, order]]
    return found


def enclose(found: list[Decision], loadings: Floats) -> tuple[Enclosure, Floats]:
    """Give the walls of all the decisions, and the loadings of the points that they enclose."""
    if regions := [each for each in found if isinstance(each, Region)]:
        return Regions(regions), loadings
    by_phase = [each.enclosures() for each in found if not isinstance(each, Region)]
    parts = [part for own in by_phase for part in own]
    counts = [sum(count for _, count in own) for own in by_phase]
    return Together(parts, loadings.shape[1]), np.repeat(loadings, counts, axis=0)


def _region(eliminations: Eliminations, phase: int, arms: Ints, rows: Floats) -> Region:
    kept, gone = eliminations.kept[phase, arms], eliminations.gone[phase, arms]
    threshold, unit = eliminations.thresholds[phase], eliminations.threshold_units[phase]
    if not unit:
        # At a threshold of 0 a lone survivor must lead, which the fallen arms' bounds say already.
        high = np.where(kept & (threshold > 0), threshold, np.inf)
        return Region(rows, np.where(gone, threshold, 0.0), high, ~gone)
    # An arm of known fate is a second row, whose score is raised by the threshold.
    raised, falls = rows[kept | gone] + unit * np.eye(rows.shape[1])[-1], gone[kept | gone]
    return Region(
        np.vstack([rows[~gone], raised]),
        np.append(np.zeros((~gone).sum()), np.where(falls, 0.0, -np.inf)),
        np.append(np.full((~gone).sum(), np.inf), np.where(falls, np.inf, 0.0)),
        np.append(np.ones((~gone).sum(), dtype=bool), np.zeros(len(raised), dtype=bool)),
    )


def _pairs(eliminations: Eliminations, phase: int, arms: Ints, rows: Floats) -> Pairs | ByLeader:
    assert eliminations.widths is not None
    kept, gone = eliminations.kept[phase, arms], eliminations.gone[phase, arms]
    threshold, unit = eliminations.thresholds[phase], eliminations.threshold_units[phase]
    if np.isinf(threshold):
        kept, threshold = np.zeros(len(arms), dtype=bool), 0.0
    # At [a, b]: b beats a if this row times the point is over the offset.
    widths = eliminations.widths[phase][np.ix_(arms, arms[~gone])]
    leads = rows[~gone] - rows[:, None]
    differ = leads.any(axis=2)
    leads[..., -1] -= unit * widths
    if not eliminations.any_rival:
        sides = gone[:, None] * 1.0 - (kept[:, None] & differ)
        ahead = (rows[~gone] - rows[~gone, None], np.where(differ[~gone], 0.0, -np.inf))
        decided = (sides[..., None] * leads, np.where(sides, sides * threshold * widths, -np.inf))
        walls = Polytope.stacked([Polytope(*ahead), Polytope(*decided)])
        return ByLeader.of(walls, threshold * widths.mean() or 1.0)
    tested = kept[:, None] & differ
    return Pairs(
        Polytope(-leads[tested], -threshold * widths[tested]),
        Polytope(leads[gone], threshold * widths[gone]),
    )


def _first_copies(arms: Floats, fates: Ints) -> Ints:
    """One of each set of arms that share both their features and their recorded fate."""
    marks = np.sort(sum(np.sqrt(2 + index) * x for index, x in enumerate(arms)))
    if np.diff(marks).all():
        return np.arange(len(fates))
    keys = np.ascontiguousarray(np.vstack([arms + 0.0, fates]).T)
    return np.sort(np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_index=True)[1])
