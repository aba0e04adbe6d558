"""Regions in which every row's gap to the leading row has bounds.

The leader is the contender of highest score. That gives a polytope for each leader, and a union of
them in all, in the space that the rows alone take.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from irlbench.core.arrays import Array, Bools, Floats, Ints
from irlbench.core.gaussian import triangular
from irlbench.samplers.barrier import Frame
from irlbench.samplers.polytope import Polytope, nearest_point
from irlbench.samplers.walls import Hit, across

MAX_WIDTH = 2048


class Region(NamedTuple):
    """low ≤ the leader's score − each row's score ≤ high."""

    rows: Floats
    low: Floats
    high: Floats
    contender: Bools

    @classmethod
    def of(cls, polytope: Polytope) -> "Region":
        """A plain polytope, in which a row of zeros leads throughout."""
        rows = np.vstack([np.zeros(polytope.normals.shape[1]), -polytope.normals])
        low = np.append(0.0, polytope.offsets)
        return cls(rows, low, np.full(len(rows), np.inf), np.arange(len(rows)) == 0)

    def ranking(self, point: Floats) -> Ints:
        """The contenders, best first."""
        contenders = np.flatnonzero(self.contender)
        return contenders[np.argsort(-(self.rows[contenders] @ point), kind="stable")]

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
        """A direction that ranks all rows with a `high` above all that do not contend, if any does.

        Some multiple of it lies in the region.
        """
        kept, gone = self.rows[np.isfinite(self.high)], self.rows[~self.contender]
        if len(kept) == 0:
            kept = self.rows[self.contender].mean(axis=0, keepdims=True)
        rows = np.vstack([kept, gone]) - kept.mean(axis=0)
        rows = np.column_stack([rows / (np.abs(rows).max() or 1.0), np.ones(len(rows))])
        rows[len(kept) :] *= -1
        point = nearest_point(Polytope(rows, np.zeros(len(rows))), margin=1.0)
        return None if point is None else point[:-1]

    def distances(self, mean: Floats, factor: Floats, visited: Floats) -> Floats:
        """How many standard deviations each row is from a bound. A row that led comes first."""
        leaders, distances = self.leaders(visited), np.full(len(self.rows), np.inf)
        for leader in leaders[:4]:
            ahead = self.rows[leader] - self.rows
            gap, spread = ahead @ mean, np.linalg.norm(ahead @ factor, axis=1)
            room = np.where(spread > 0, np.minimum(gap - self.low, self.high - gap), 1)
            distances = np.minimum(distances, room / np.maximum(spread, 1e-99))
        distances[leaders] = -np.inf
        return distances


class LeaderWalls(NamedTuple):
    """The nearest rows of each of B regions, padded with rows that never bind."""

    rows: Array  # (B, d, width)
    low: Array  # (B, width), as are the next two
    high: Array
    contender: Array

    @staticmethod
    def padding() -> tuple[object, ...]:
        return 0.0, -np.inf, np.inf, False

    def locate(self, points: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The place is each region's leader."""
        leaders = jnp.where(self.contender, self._scores(points), -jnp.inf).argmax(axis=1)
        gaps = self._gaps(points, leaders)
        return leaders, jnp.all((self.contender | (self.low <= gaps)) & (gaps <= self.high))

    def first_hit(self, place: jax.Array, points: jax.Array, velocities: jax.Array) -> Hit:
        """Where a contender overtakes the leader, it takes the lead and the motion goes on."""
        gaps, rates = self._gaps(points, place), self._gaps(velocities, place)
        bound = jnp.where(rates > 0, self.high, self.low)
        times = jnp.where(rates == 0, jnp.inf, (bound - gaps) / rates).ravel()
        first, width = times.argmin(), self.rows.shape[2]
        block, row = lax.div(first, width), lax.rem(first, width)
        overtakes = self.contender[block, row] & (rates[block, row] < 0)
        normal = self.rows[block, :, place[block]] - self.rows[block, :, row]
        return Hit(times[first], block, jnp.asarray(normal), ~overtakes, row)

    def enter(self, place: jax.Array, hit: Hit, passes: jax.Array) -> jax.Array:
        return jnp.where(passes & (jnp.arange(len(place)) == hit.block), hit.piece, place)

    def _scores(self, points: jax.Array) -> jax.Array:
        return across(self.rows.transpose(1, 0, 2), points[:, :, None])

    def _gaps(self, points: jax.Array, leaders: jax.Array) -> jax.Array:
        scores = self._scores(points)
        return jnp.take_along_axis(scores, leaders[:, None], axis=1, mode="clip") - scores


class Regions(NamedTuple):
    """An `Enclosure` with a region for each point."""

    regions: Sequence[Region]

    def nearest(self, frame: Frame, visited: Floats, effort: int) -> LeaderWalls:
        """At no effort, as many rows a region as are enough for most posteriors."""
        count, d = frame.base.shape
        width = min(16 * max(2, round(d * d / 16)) * 2**effort, MAX_WIDTH)
        shapes = [(count, d, width), *[(count, width)] * 3]
        walls = list(map(np.full, shapes, LeaderWalls.padding()))
        for index, region in enumerate(self.regions):
            nearest = np.arange(len(region.rows))
            if len(nearest) > width:
                factor = triangular(frame.loadings[index].T).T
                distances = region.distances(frame.base[index], factor, visited[:, index])
                nearest = np.argsort(distances)[:width]
            for chosen, values in zip(walls, region, strict=True):
                chosen[index, ..., : len(nearest)] = values[nearest].T
        return LeaderWalls(*walls)
