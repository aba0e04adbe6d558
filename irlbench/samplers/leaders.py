"""Regions in which every row's gap to the leading row has bounds.

The leader is the contender of highest score. That gives a polytope for each leader, and a union of
them in all, in the space that the rows alone take.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.samplers.barrier import Frame
from irlbench.samplers.polytope import Polytope, nearest_point
from irlbench.samplers.walls import Survey, Walls, offsets_of

MAX_WIDTH = 1024


class Region(NamedTuple):
    """low ≤ the leader's score − each row's score ≤ high."""

    rows: Floats
    low: Floats
    high: Floats
    contender: Bools

    @classmethod
    def of(cls, polytope: Polytope) -> "Region":
        """The same set, led by a first row of zeros."""
        rows = np.vstack([np.zeros(polytope.normals.shape[1]), -polytope.normals])
        low = np.append(0.0, polytope.offsets)
        return cls(rows, low, np.full(len(low), np.inf), np.arange(len(low)) == 0)

    @property
    def trails(self) -> Bools:
        """Which rows must stay behind the leader, and never take the lead."""
        return ~self.contender & (self.low > -np.inf)

    def only(self, rows: Ints | Bools) -> "Region":
        """Without the other rows."""
        return Region(*(values[rows] for values in self))

    def ranking(self, point: Floats) -> Ints:
        """The contenders, best first."""
        contenders = np.flatnonzero(self.contender)
        return contenders[np.argsort(-(self.rows[contenders] @ point), kind="stable")]

    def gaps(self, point: Floats) -> Floats:
        """The leader's score less each row's."""
        scores = self.rows @ point
        return np.subtract(scores.max(where=self.contender, initial=-np.inf), scores, out=scores)

    def holds(self, point: Floats) -> bool:
        """Whether the point is inside."""
        gaps = self.gaps(point)
        return bool((gaps >= self.low).all() and (gaps <= self.high).all())

    def tightest(self, point: Floats, count: int) -> Ints:
        """Of each kind of bound, so many rows that come closest to it at the point, or are past it."""
        gaps, found = self.gaps(point), []
        kinds = self.contender, self.trails, self.high < np.inf
        for kind, room in zip(kinds, (gaps, gaps - self.low, self.high - gaps), strict=True):
            rows = np.flatnonzero(kind)
            found.append(
                rows[np.argpartition(room[rows], count)[:count]] if len(rows) > count else rows
            )
        return np.unique(np.concatenate(found))

    def leaders(self, points: Floats) -> Ints:
        """The rows that lead at some of these points, the most frequent first."""
        contenders = np.flatnonzero(self.contender)
        counts = np.bincount((points @ self.rows[contenders].T).argmax(axis=1))
        return contenders[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]

    def polytope(self, leader: int) -> tuple[Polytope, Bools]:
        """The part where `leader` leads, and which of its faces merely hand over the lead."""
        ahead = self.rows[leader] - self.rows
        differs = ahead.any(axis=1)
        below = np.isfinite(self.low) & (differs | (self.low > 0))
        above = np.isfinite(self.high) & differs
        faces = Polytope(
            np.vstack([ahead[below], -ahead[above]]),
            np.concatenate([self.low[below], -self.high[above]]),
        )
        return faces, np.append(self.contender[below], np.zeros(above.sum(), dtype=bool))

    def separator(self) -> Floats | None:
        """A direction that ranks all rows with a `high` above all that trail, if any does.

        Some multiple of it lies in the region.
        """
        kept, gone = self.rows[np.isfinite(self.high)], self.rows[self.trails]
        if len(kept) == 0:
            kept = self.rows[self.contender].mean(axis=0, keepdims=True)
        rows = np.vstack([kept, gone]) - kept.mean(axis=0)
        rows = np.column_stack([rows / (np.abs(rows).max() or 1.0), np.ones(len(rows))])
        rows[len(kept) :] *= -1
        point = nearest_point(Polytope(rows, np.zeros(len(rows))), margin=1.0)
        return None if point is None else point[:-1]

    def within(self, mean: Floats, factor: Floats, radius: float) -> Ints:
        """The rows that can lead or meet a bound within so many standard deviations of the mean."""
        gaps = self.gaps(mean)
        # No gap moves by more than this, which rules out most rows at little cost.
        widest = (
            2
            * radius
            * max(self.rows.max(), -self.rows.min())
            * np.linalg.norm(factor, axis=1).sum()
        )
        rows = np.flatnonzero((gaps - widest <= self.low) | (gaps + 2 * widest >= self.high))
        part, gaps = self.only(rows), gaps[rows]
        moves = (part.rows[np.where(part.contender, gaps, np.inf).argmin()] - part.rows) @ factor
        reach = radius * np.sqrt(np.einsum("ij,ij->i", moves, moves))
        # By so much may another leader widen every gap.
        lift = np.max(reach - gaps, where=part.contender, initial=0)
        return rows[(gaps - reach <= part.low) | (gaps + reach + lift >= part.high)]

    def nearest(self, mean: Floats, factor: Floats, visited: Floats, most: int) -> "Region":
        """The rows fewest standard deviations from a bound. Those that led when visited come first."""
        leaders, distances = self.leaders(visited), np.full(len(self.rows), np.inf)
        for leader in leaders[:4]:
            ahead = self.rows[leader] - self.rows
            gap, spread = ahead @ mean, np.linalg.norm(ahead @ factor, axis=1)
            room = np.where(spread > 0, np.minimum(gap - self.low, self.high - gap), 1)
            distances = np.minimum(distances, room / np.maximum(spread, 1e-99))
        distances[leaders] = -np.inf
        return self.only(np.argsort(distances)[:most])


class Regions(NamedTuple):
    """An `Enclosure` with a region for each point."""

    regions: Sequence[Region]

    def walls(self) -> Walls:
        """A piece for each region."""
        parts, *others = zip(*self.regions, strict=True)
        starts = offsets_of([len(part) for part in parts])
        rows = np.concatenate(parts, out=np.empty((starts[-1], parts[0].shape[1])))
        low, high, contender = map(np.concatenate, others)
        return Walls(rows, low, high, contender, starts, np.arange(len(starts)))

    def survey(self, frame: Frame, radius: float, visited: Floats, effort: int) -> Survey:
        """At no effort, as many near rows a region as are enough for most posteriors."""
        near, close = [], []
        for index, region in enumerate(self.regions):
            mean, factor, seen = frame.base[index], frame.loadings[index], visited[:, index]
            rows = region.within(mean, factor, radius)
            close.append(region.only(rows))
            if (np.linalg.norm(np.linalg.solve(factor, (seen - mean).T), axis=0) > radius).any():
                rows = np.union1d(rows, region.leaders(seen))
            chosen = region.only(rows).nearest(mean, factor, seen, usual_width(len(mean), effort))
            # Gaps are differences, which would lose their digits beside a large common part.
            near.append(chosen._replace(rows=chosen.rows - chosen.rows[0]))
        return Survey(Regions(near).walls(), Regions(close).walls())


def usual_width(d: int, effort: int) -> int:
    """How many of a region's rows are near."""
    return int(min(16 * max(2, round(d * d / 16)) * 2**effort, MAX_WIDTH))
