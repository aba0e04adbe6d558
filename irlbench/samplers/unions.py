"""Unions whose pieces are listed one by one, each a polytope."""

from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.samplers.barrier import Frame, slacks, spreads
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.walls import Survey, Walls, offsets_of

# Flights pass through walls farther than this many standard deviations, and never enter such pieces.
WALL_REACH, PIECE_REACH = 3.5, 6.0
MOST_PIECES = 4
# Near walls at no effort, of all the points together. Their number squared is held in memory.
USUAL_WALLS, MOST_WALLS = 2048, 8192
# A point that no reward moves may lie on its wall.
ON_THE_WALL = 1e-10


class Unions(NamedTuple):
    """An `Enclosure`. Piece i belongs to point `owner[i]`; a point that owns none is free."""

    normals: Floats  # (pieces, m, d)
    offsets: Floats  # (pieces, m)
    owner: Ints  # in increasing order
    n_points: int
    usual_walls: int = USUAL_WALLS

    @classmethod
    def of(cls, polytope: Polytope) -> "Unions":
        """One point in one piece."""
        return cls(polytope.normals[None], polytope.offsets[None], np.zeros(1, dtype=int), 1)

    def only(self, pieces: Bools | Ints) -> "Unions":
        """The same unions, without the other pieces."""
        return self._replace(
            normals=self.normals[pieces], offsets=self.offsets[pieces], owner=self.owner[pieces]
        )

    def distances(self, means: Floats, covariances: Floats) -> Floats:
        """How far inside each wall its point is, in standard deviations."""
        room = slacks(self.normals, self.offsets, means[self.owner])
        return (room + ON_THE_WALL) / (spreads(self.normals, covariances[self.owner]) + 1e-15)

    def walls(self, chosen: Bools | None = None) -> Walls:
        """All of them, or the `chosen` ones of each piece."""
        chosen = np.isfinite(self.offsets) if chosen is None else chosen
        low = self.offsets[chosen] - ON_THE_WALL
        return Walls(
            -self.normals[chosen],
            low,
            np.full(len(low), np.inf),
            np.zeros(len(low), dtype=bool),
            offsets_of(chosen.sum(axis=1)),
            offsets_of(np.bincount(self.owner, minlength=self.n_points)),
        )

    def survey(self, frame: Frame, radius: float, visited: Floats, effort: int) -> Survey:
        """Each point keeps its deepest piece, which comes first."""
        distances = self.distances(frame.base, frame.covariances())
        depth = distances.min(axis=1)
        place = np.arange(len(depth)) - np.searchsorted(self.owner, self.owner)
        order = np.lexsort([-depth, self.owner])
        close = order[(place == 0) | (depth[order] > -radius)]

        if place.any():
            room = self.normals @ visited.transpose(1, 2, 0)[self.owner] - self.offsets[..., None]
            depth[(room.min(axis=1) > -ON_THE_WALL).any(axis=1)] = np.inf
            order = np.lexsort([-depth, self.owner])
        reachable = (depth[order] > -PIECE_REACH * 2**effort) & (place < MOST_PIECES * 2**effort)
        near = order[(place == 0) | reachable]
        ranked, most = (
            np.sort(distances[near], axis=None),
            min(self.usual_walls * 2**effort, MOST_WALLS),
        )
        reach = min(WALL_REACH * 2**effort, ranked[most] if len(ranked) > most else np.inf)
        return Survey(
            self.only(near).walls(distances[near] < reach),
            self.only(close).walls(distances[close] <= radius),
        )


class HalfSpaces(NamedTuple):
    """An `Enclosure` of B points, each in a union of m half-spaces. About `usual` of the points are near."""

    normals: Floats  # (B, m, d)
    offsets: Floats  # (B, m)
    usual: int

    def walls(self, order: Ints | None = None) -> Walls:
        """All of them, or those with these flat indices, which go point by point."""
        count, size, d = self.normals.shape
        order = np.arange(count * size) if order is None else order
        pieces = self.normals.reshape(-1, 1, d)[order], self.offsets.reshape(-1, 1)[order]
        return Unions(*pieces, order // size, count).walls()

    def survey(self, frame: Frame, radius: float, visited: Floats, effort: int) -> Survey:
        """A near point has its deepest half-spaces, and each that was the deepest when it was visited."""
        count, size, _ = self.normals.shape
        sds = spreads(self.normals, frame.covariances()) + 1e-15
        depths = slacks(self.normals, self.offsets, frame.base) / sds
        ranked, near = np.argsort(-depths, axis=1), []
        for point in np.sort(np.argsort(depths.max(axis=1))[: self.usual * 2**effort]):
            seen = (visited[:, point] @ self.normals[point].T - self.offsets[point]) / sds[point]
            own = np.union1d(ranked[point, : MOST_PIECES * 2**effort], seen.argmax(axis=1))
            near.append(point * size + own)
        close = (ranked + size * np.arange(count)[:, None]).ravel()
        return Survey(self.walls(np.concatenate(near)), self.walls(close))
