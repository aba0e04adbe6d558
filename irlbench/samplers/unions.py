"""Unions whose pieces are listed one by one, each a polytope."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core.arrays import Array, Bools, Floats, Ints
from irlbench.samplers.barrier import Frame, slacks, spreads
from irlbench.samplers.walls import Hit, across

# Pieces and walls farther than this many standard deviations are left to the model's own check.
REACH = 6.0
MOST_PIECES = 4
# The time by which a flight looks past a wall, to see whether another piece lies there.
GLANCE = 1e-7
# A point that no reward moves may lie on its wall.
ON_THE_WALL = 1e-9


class Place(NamedTuple):
    """Each point's piece, and that piece's walls, laid out so that all points are tested at once."""

    pieces: jax.Array  # (B,)
    normals: jax.Array  # (d, m, B)
    offsets: jax.Array  # (m, B)


class UnionWalls(NamedTuple):
    """For each of B points, the m nearest walls of Q pieces."""

    normals: Array  # (B, Q, d, m)
    offsets: Array  # (B, Q, m)
    real: Array  # (B, Q)

    @staticmethod
    def padding() -> tuple[object, ...]:
        return 0.0, -np.inf, False

    def locate(self, points: jax.Array) -> tuple[Place, jax.Array]:
        """Each point is given the piece that it is deepest in."""
        room = across(self.normals.transpose(2, 0, 1, 3), points[:, :, None, None]) - self.offsets
        depth = jnp.where(self.real, room.min(axis=2), -jnp.inf)
        pieces = depth.argmax(axis=1)
        own = jnp.arange(len(pieces)), pieces
        place = Place(
            pieces, jnp.transpose(self.normals[own], (1, 2, 0)), jnp.transpose(self.offsets[own])
        )
        return place, (depth.max(axis=1) > -ON_THE_WALL).all()

    def first_hit(self, place: Place, points: jax.Array, velocities: jax.Array) -> Hit:
        """A wall reflects unless another piece lies behind it."""
        rates, room = (
            across(place.normals, velocities),
            across(place.normals, points) - place.offsets,
        )
        times = jnp.where(rates < -1e-13, room / -rates, jnp.inf)
        soonest = times.min(axis=0)
        block = soonest.argmin()
        time, normal = soonest[block], place.normals[:, times[:, block].argmin(), block]
        if self.real.shape[1] == 1:
            return Hit(time, block, normal, jnp.bool(True), jnp.zeros((), int))
        beyond = points[:, block] + (jnp.maximum(time, 0) + GLANCE) * velocities[:, block]
        behind = across(self.normals[block].transpose(1, 0, 2), beyond) - self.offsets[block]
        others = self.real[block] & (jnp.arange(len(behind)) != place.pieces[block])
        entered = others & (behind >= 0).all(axis=1)
        return Hit(time, block, normal, ~entered.any(), entered.argmax())

    def enter(self, place: Place, hit: Hit, passes: jax.Array) -> Place:
        if self.real.shape[1] == 1:
            return place
        piece = jnp.where(passes, hit.piece, place.pieces[hit.block])
        new = piece, self.normals[hit.block, piece], self.offsets[hit.block, piece]
        return Place(*(old.at[..., hit.block].set(x) for old, x in zip(place, new, strict=True)))


class Unions(NamedTuple):
    """An `Enclosure`. Piece i belongs to point `owner[i]`; a point that owns none is free."""

    normals: Floats  # (pieces, m, d)
    offsets: Floats  # (pieces, m)
    owner: Ints  # in increasing order

    def only(self, pieces: Bools | Ints) -> "Unions":
        """The same unions, without the other pieces."""
        return Unions(self.normals[pieces], self.offsets[pieces], self.owner[pieces])

    def distances(self, means: Floats, covariances: Floats) -> Floats:
        """How far inside each wall its point is, in standard deviations."""
        room = slacks(self.normals, self.offsets, means[self.owner])
        return (room + 1e-12) / (spreads(self.normals, covariances[self.owner]) + 1e-15)

    def nearest(self, frame: Frame, visited: Floats, effort: int) -> UnionWalls:
        """Sizes rise in steps, so that few shapes are compiled."""
        reach, (count, d) = REACH * 2**effort, frame.base.shape
        distances = self.distances(frame.base, frame.covariances())
        depth = distances.min(axis=1)
        for points in visited:
            room = slacks(self.normals, self.offsets, points[self.owner])
            depth[room.min(axis=1) > -ON_THE_WALL] = np.inf
        order = np.lexsort([-depth, self.owner])
        place = np.arange(len(order)) - np.searchsorted(self.owner, self.owner)
        near = (place == 0) | ((depth[order] > -reach) & (place < MOST_PIECES))
        order, place = order[near], place[near]
        pieces = MOST_PIECES if place.any() else 1
        needed = np.quantile((distances[order] < reach).sum(axis=1), 0.98) if len(order) else 1
        width = min(int(4 * 2 ** np.ceil(np.log2(max(needed / 4, 1)))), distances.shape[1])

        walls, at = np.argsort(distances[order], axis=1)[:, :width], (self.owner[order], place)
        normals = np.zeros((count, pieces, d, width))
        offsets = np.full((count, pieces, width), -np.inf)
        real = np.tile(np.arange(pieces) == 0, (count, 1))
        normals[at] = self.normals[order[:, None], walls].transpose(0, 2, 1)
        offsets[at], real[at] = self.offsets[order[:, None], walls], True
        return UnionWalls(normals, offsets, real)
