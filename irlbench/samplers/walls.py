"""Straight-line motion that bounces off walls.

The walls confine B points of d numbers, each a linear function of the sampler's position, and each
to a union of polytopes. Arrays of points have the shape (d, B).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from irlbench.core import Gaussian
from irlbench.core.arrays import Array, Floats, padded
from irlbench.samplers.barrier import Frame

MAX_BOUNCES = 50_000
# Beyond this many entries, a library's matrix product beats one that XLA fuses with its neighbours.
FUSED_SIZE = 4096


class Hit(NamedTuple):
    """The first wall ahead of some points. Behind it may lie another `piece` of the same union."""

    time: jax.Array
    block: jax.Array
    normal: jax.Array
    reflects: jax.Array
    piece: jax.Array


class Walls(Protocol):
    """The walls near the posterior: a tuple of arrays, each with a row for each point."""

    def padding(self) -> tuple[object, ...]:
        """What fills each array, to give the walls of several logs one shape."""

    def locate(self, points: jax.Array) -> tuple[Any, jax.Array]:
        """The points' place, which says what piece of its union each is in, and whether all are inside."""

    def first_hit(self, place: Any, points: jax.Array, velocities: jax.Array) -> Hit:
        """Where these points, moving straight on, first leave their pieces."""

    def enter(self, place: Any, hit: Hit, passes: jax.Array) -> Any:
        """The place after this hit, if the point `passes` the wall."""


class Enclosure(Protocol):
    """All the walls of some points."""

    def nearest(self, frame: Frame, visited: Floats, effort: int) -> Walls:
        """Those near a standard normal in this frame. Each step of `effort` takes in more.

        The `visited` points, of shape (visits, B, d), stay inside.
        """


class Confined(NamedTuple):
    """An enclosure of the points loadings · position[columns]."""

    enclosure: Enclosure
    loadings: Floats  # (B, d, columns)
    columns: slice


class Course(NamedTuple):
    """The walls, and how the points move with a momentum of n numbers."""

    walls: tuple[Walls, ...]  # one for each kind, in the order of the points
    loadings: Array  # (B, d, position)
    spread: Array  # (B, d, n)
    coupling: Array  # (B, d, d, B): the covariance of each point with all the others


class Flight(NamedTuple):
    """`shift` is the way travelled, in the momentum's coordinates."""

    shift: jax.Array
    momentum: jax.Array
    points: jax.Array
    velocities: jax.Array
    places: tuple[Any, ...]
    bounces: jax.Array


def lay_course(
    confined: Sequence[Confined], metric: Gaussian, visited: Floats, effort: int
) -> Course:
    """Choose the walls near this Gaussian, and join those of one kind."""
    d = max((part.loadings.shape[1] for part in confined), default=0)
    kinds: dict[type, list[tuple[Walls, Floats]]] = {}
    for enclosure, own, columns in confined:
        loadings = np.zeros((len(own), d, len(metric.mean)))
        loadings[:, : own.shape[1], columns] = own
        frame = Frame(own @ metric.mean[columns], own @ metric.factor[columns])
        walls = enclosure.nearest(frame, (own @ visited[:, columns].T).transpose(2, 0, 1), effort)
        kinds.setdefault(type(walls), []).append((walls, loadings))
    parts = [loadings for kind in kinds.values() for _, loadings in kind]
    loadings = np.concatenate([np.zeros((0, d, len(metric.mean))), *parts])
    spread = loadings @ metric.factor
    coupling = np.tensordot(spread, spread, (2, 2)).transpose(0, 1, 3, 2)
    joined = tuple(_joined([walls for walls, _ in kind]) for kind in kinds.values())
    return Course(joined, loadings, spread, np.ascontiguousarray(coupling))


def _joined(parts: list[Walls]) -> Walls:
    fields = []
    for arrays, value in zip(
        zip(*map(jax.tree.leaves, parts), strict=True), parts[0].padding(), strict=True
    ):
        shape = np.max([array.shape[1:] for array in arrays], axis=0)
        fields.append(np.concatenate([padded(x, (len(x), *shape), value) for x in arrays]))
    return type(parts[0])(*fields)


def times(matrix: Array, vector: Array) -> jax.Array:
    """matrix · vector, in the way that is fastest at its size."""
    if matrix.size > FUSED_SIZE:
        return jnp.matmul(matrix.reshape(-1, len(vector)), vector).reshape(matrix.shape[:-1])
    return jnp.sum(matrix * vector, axis=-1)


def across(matrix: Array, vector: Array) -> jax.Array:
    """The sum over the first axis of matrix times vector, for a short first axis."""
    return jnp.asarray(sum(matrix[axis] * vector[axis] for axis in range(len(matrix))))


def locate(course: Course, points: jax.Array) -> tuple[tuple[Any, ...], jax.Array]:
    """The points' place among each kind of walls, and whether these hold them all."""
    found = [walls.locate(points[:, blocks]) for walls, blocks in _kinds(course)]
    return tuple(place for place, _ in found), jnp.array(
        [inside for _, inside in found], dtype=bool
    ).all()


def fly(course: Course, flight: Flight, duration: Array, unwalled: Array) -> Flight:
    """Go straight. At a wall, pass into the piece behind it if there is one, or else reflect."""
    if not course.walls:
        return flight._replace(shift=flight.shift + duration * flight.momentum)

    def next_event(state: tuple[Flight, jax.Array]) -> tuple[Flight, jax.Array]:
        now, time_left = state
        hits = [
            walls.first_hit(place, now.points[:, blocks], now.velocities[:, blocks])
            for (walls, blocks), place in zip(_kinds(course), now.places, strict=True)
        ]
        kind, hit = _soonest(course, hits)
        time = jnp.where(unwalled, time_left, jnp.clip(hit.time, 0, time_left))
        arrives = time < time_left
        response = across(course.coupling[hit.block], hit.normal)
        speed = (hit.normal * now.velocities[:, hit.block]).sum()
        inertia = (hit.normal * response[:, hit.block]).sum()
        impulse = jnp.where(arrives & hit.reflects, -2 * speed / inertia, 0)
        places = tuple(
            walls.enter(now.places[index], hits[index], arrives & ~hit.reflects & (kind == index))
            for index, walls in enumerate(course.walls)
        )
        moved = Flight(
            now.shift + time * now.momentum,
            now.momentum + impulse * across(course.spread[hit.block], hit.normal),
            now.points + time * now.velocities,
            now.velocities + impulse * response,
            places,
            now.bounces + arrives,
        )
        return moved, time_left - time

    def flying(state: tuple[Flight, jax.Array]) -> jax.Array:
        return (state[1] > 0) & (state[0].bounces < MAX_BOUNCES)

    flight = flight._replace(velocities=times(course.spread, flight.momentum).T)
    return lax.while_loop(flying, next_event, (flight, jnp.asarray(duration)))[0]


def _kinds(course: Course) -> list[tuple[Walls, slice]]:
    ends = np.cumsum([0, *(len(jax.tree.leaves(walls)[0]) for walls in course.walls)]).tolist()
    return [(walls, slice(*ends[kind : kind + 2])) for kind, walls in enumerate(course.walls)]


def _soonest(course: Course, hits: list[Hit]) -> tuple[jax.Array | int, Hit]:
    """Which kind of walls is hit first, and that hit in terms of all the points."""
    d = course.spread.shape[1]
    hits = [
        hit._replace(
            block=hit.block + blocks.start, normal=jnp.pad(hit.normal, (0, d - len(hit.normal)))
        )
        for hit, (_, blocks) in zip(hits, _kinds(course), strict=True)
    ]
    if len(hits) == 1:
        return 0, hits[0]
    kind = jnp.array([hit.time for hit in hits]).argmin()
    return kind, jax.tree.map(lambda *values: jnp.stack(values)[kind], *hits)
