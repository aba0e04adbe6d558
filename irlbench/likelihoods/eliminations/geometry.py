"""Each phase's decision, as the set of the points that give it."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats, Ints
from irlbench.likelihoods.eliminations.phases import Eliminations
from irlbench.samplers.leaders import Region, Regions, usual_width
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.unions import HalfSpaces, Unions
from irlbench.samplers.walls import Enclosure, Together

# In standard deviations: the walls harden through these widths, in the search for a first point.
SOFTNESS = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4)
RESTARTS, MAX_ITERATIONS = 3, 100


class Pairs(NamedTuple):
    """Under `width` and `interval`: no survivor is beaten, and each fallen arm is by some survivor.

    Fallen arms need not be counted as rivals, since whatever beats one beats all that it beats.
    """

    unbeaten: Polytope
    beaten: Polytope  # of shapes (fallen arms, rivals, p) and (fallen arms, rivals)

    def enclosures(self) -> list[tuple[Enclosure, int]]:
        """Give each with the number of its points, which are all the phase's one."""
        count, _, size = self.beaten.normals.shape
        width, found = usual_width(size, effort=0), list[tuple[Enclosure, int]]()
        if len(self.unbeaten.offsets):
            found.append((Unions.of(self.unbeaten)._replace(usual_walls=width), 1))
        if count:
            found.append((HalfSpaces(*self.beaten, width // 4), count))
        return found

    def piece_near(self, near: Gaussian) -> Polytope | None:
        """Find a convex part of the set, in which each fallen arm has one rival that beats it.

        The set is no polytope, so None is no proof that it is empty.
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

        rng, u = np.random.default_rng(0), unions.normals.sum(axis=0) / max(len(unions.offsets), 1)
        for _ in range(RESTARTS):
            for width in SOFTNESS:
                options = {"maxiter": MAX_ITERATIONS}
                u = minimize(energy, u, (width,), "L-BFGS-B", jac=True, options=options).x
                piece = Polytope.stacked([self.unbeaten, _rows(flat, best_rivals(u))])
                if piece.whitened(*near).inner_point() is not None:
                    return piece
            u = 3 * rng.normal(size=len(u))
        return None


def _rows(polytope: Polytope, rows: Ints) -> Polytope:
    return Polytope(polytope.normals[rows], polytope.offsets[rows])


def decisions(eliminations: Eliminations) -> list[Region | Pairs]:
    """An arm of unseen fate is in each phase that may have dropped it."""
    fates = (100 * eliminations.gone.sum(axis=0) - eliminations.kept.sum(axis=0)).astype(np.int16)
    # In the order of their fates, those in play are always the first so many.
    order = _first_copies(eliminations.arms, fates)
    order = order[np.argsort(fates[order], kind="stable")]
    found, arms = list[Region | Pairs](), eliminations.arms.take(order, axis=1)
    describe = _region if eliminations.widths is None else _pairs
    for phase, frame in enumerate(eliminations.frames):
        # Stored by column, many short rows are scored fastest.
        found.append(describe(eliminations, phase, order, (frame.T @ arms[:, : len(order)]).T))
        order = order[~eliminations.gone[phase, order]]
    return found


def enclose(found: list[Region | Pairs], loadings: Floats) -> tuple[Enclosure, Floats]:
    """Give the walls of all the decisions, and the loadings of the points that they enclose."""
    if regions := [each for each in found if isinstance(each, Region)]:
        return Regions(regions), loadings
    by_phase = [each.enclosures() for each in found if isinstance(each, Pairs)]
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


def _pairs(eliminations: Eliminations, phase: int, arms: Ints, rows: Floats) -> Pairs:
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
