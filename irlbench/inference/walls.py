"""The few constraints near the posterior, and straight-line motion that bounces off them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from irlbench.inference.guide import Gaussian
from irlbench.inference.regions import Region

MAX_BOUNCES = 5000


class Walls(NamedTuple):
    """The nearest `width` rows of each of B regions, padded with rows that never bind."""

    rows: Any  # (B, d, width)
    low: Any  # (B, width)
    high: Any
    contender: Any

    def scores(self, vector: Array) -> Array:
        blocks, d, _ = self.rows.shape
        parts = vector[: blocks * d].reshape(blocks, d)
        return sum(self.rows[:, axis] * parts[:, axis, None] for axis in range(d))  # type: ignore[return-value]

    def leaders(self, position: Array) -> Array:
        return jnp.where(self.contender, self.scores(position), -jnp.inf).argmax(axis=1)

    def gaps(self, vector: Array, leaders: Array) -> Array:
        scores = self.scores(vector)
        return jnp.take_along_axis(scores, leaders[:, None], axis=1, mode="clip") - scores

    def enclose(self, position: Array) -> Array:
        gaps = self.gaps(position, self.leaders(position))
        return ((self.contender | (self.low <= gaps)) & (gaps <= self.high)).all()


def usual_width(d: int) -> int:
    """Walls a region that are enough for most posteriors."""
    return 16 * max(2, round(d * d / 16))


def nearest_walls(regions: list[Region], guide: Gaussian, visited: np.ndarray, width: int) -> Walls:
    """Rank each region's rows by how many standard deviations they are from a bound.

    An arm that leads in a `visited` state is always taken.
    """
    d = regions[0].rows.shape[1]
    shape = (len(regions), width)
    walls = Walls(
        np.zeros((len(regions), d, width)),
        np.full(shape, -np.inf),
        np.full(shape, np.inf),
        np.zeros(shape, dtype=bool),
    )
    for index, region in enumerate(regions):
        nearest = np.arange(len(region.rows))
        if len(nearest) > width:
            points = visited[:, index * d : (index + 1) * d]
            nearest = np.argsort(_distances(region, guide.block(index, d), points))[:width]
        for padded, values in zip(walls, region, strict=True):
            padded[index, ..., : len(nearest)] = values[nearest].T
    return walls


def _distances(region: Region, block: Gaussian, points: np.ndarray) -> np.ndarray:
    contenders = np.flatnonzero(region.contender)
    leaders = contenders[(points @ region.rows[contenders].T).argmax(axis=1)]
    distances = np.full(len(region.rows), np.inf)
    for leader in np.argsort(-np.bincount(leaders))[: min(4, len(set(leaders)))]:
        ahead = region.rows[leader] - region.rows
        gap, spread = ahead @ block.mean, np.linalg.norm(ahead @ block.factor, axis=1)
        room = np.minimum(gap - region.low, region.high - gap)
        distances = np.minimum(distances, np.where(spread > 0, room, 1) / np.maximum(spread, 1e-99))
    distances[leaders] = -np.inf
    return distances


class Flight(NamedTuple):
    position: Array
    momentum: Array
    leaders: Array
    bounces: Array


def fly(walls: Walls, factor: Array, flight: Flight, duration: Array) -> Flight:
    """Move at the velocity factor · momentum, reflecting off each wall that is met.

    Where a contender overtakes the leader, it takes the lead and the motion goes straight on.
    """
    blocks, d, width = walls.rows.shape

    def next_event(state: tuple[Flight, Array]) -> tuple[Flight, Array]:
        (position, momentum, leaders, bounces), time_left = state
        velocity = (factor * momentum).sum(axis=1)
        gaps, rates = walls.gaps(position, leaders), walls.gaps(velocity, leaders)
        bound = jnp.where(rates > 0, walls.high, walls.low)
        times = jnp.where(rates == 0, jnp.inf, (bound - gaps) / rates).ravel()
        first = times.argmin()
        block, row = lax.div(first, width), lax.rem(first, width)
        time = jnp.clip(times[first], 0, time_left)
        hit = time < time_left
        overtakes = walls.contender[block, row] & (rates[block, row] < 0)

        ahead = walls.rows[block, :, leaders[block]] - walls.rows[block, :, row]
        normal = (ahead[:, None] * lax.dynamic_slice_in_dim(factor, block * d, d)).sum(axis=0)
        reflected = momentum - 2 * (momentum * normal).sum() / (normal * normal).sum() * normal
        moved = Flight(
            position + time * velocity,
            jnp.where(hit & ~overtakes, reflected, momentum),
            jnp.where(hit & overtakes & (jnp.arange(blocks) == block), row, leaders),
            bounces + hit,
        )
        return moved, time_left - time

    def flying(state: tuple[Flight, Array]) -> Array:
        return (state[1] > 0) & (state[0].bounces < MAX_BOUNCES)

    return lax.while_loop(flying, next_event, (flight, duration))[0]
