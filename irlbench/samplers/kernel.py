"""Hamiltonian Monte Carlo that reflects off walls, after Afshar and Domke (2015).

A draw takes a few Metropolis-adjusted trajectories that bounce off the nearby walls, and keeps their
end only if the whole target, with every constraint, allows it. That is a reversible proposal followed
by its Metropolis test, so leaving distant walls out is exact. Now and then one short step ignores the
walls, so that no state that the target allows is shut out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from irlbench.core.arrays import Array, Scalar
from irlbench.samplers.walls import MAX_BOUNCES, Course, Flight, fly, locate, times

MAX_LEAPFROG_STEPS = 256
# A trajectory's duration, in units in which the posterior's standard deviation is one.
SHORTEST_PATH, LONGEST_PATH = 1.2, 2.6
UNWALLED_SHARE = 1 / 64
# The shortest steps, as a share of the usual ones.
FINEST = 0.01


class Density(NamedTuple):
    """A log density: `smooth` where the hard constraints `allow` a position, and −∞ elsewhere."""

    smooth: Callable[[jax.Array], jax.Array]
    allows: Callable[[jax.Array], jax.Array]


class Tuning(NamedTuple):
    """What makes the kernel fast. None of it changes the distribution that it samples.

    The `fine_share` of the trajectories take shorter steps, which a funnel's neck needs.
    """

    course: Course
    factor: Array  # a square root of the posterior's covariance
    step_size: Scalar
    fine_share: Scalar


class State(NamedTuple):
    """A position, with the smooth log density and its gradient there."""

    position: jax.Array
    lp: jax.Array
    gradient: jax.Array


class Noise(NamedTuple):
    """The randomness of a draw of T trajectories. Drawing it beforehand, in bulk, is far cheaper."""

    momenta: Array  # (T, n), standard normal
    uniforms: Array  # (T, 5)


def draw_noise(rng: np.random.Generator, shape: tuple[int, ...], size: int) -> Noise:
    """For draws whose trajectories have this shape, and momenta this size."""
    return Noise(rng.normal(size=(*shape, size)), rng.random((*shape, 5)))


def init(density: Density, position: jax.Array) -> State:
    """The state at a position that the density allows."""
    return State(position, *jax.value_and_grad(density.smooth)(position))


def step(
    density: Density, tuning: Tuning, state: State, noise: Noise
) -> tuple[State, dict[str, jax.Array]]:
    """The next draw, and its statistics."""
    # Each trajectory's settings are drawn alike, so their sequence is reversible too.
    jitter, length, kind, coins, escape = jnp.transpose(noise.uniforms)
    unwalled = escape[0] < UNWALLED_SHARE
    sizes = tuning.step_size * 2 ** (0.5 - 1.5 * jitter)
    durations = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * length
    counts = jnp.clip(jnp.round(durations / sizes), 1, jnp.where(unwalled, 1, MAX_LEAPFROG_STEPS))
    sizes = jnp.where(
        unwalled | (kind < tuning.fine_share), tuning.step_size * FINEST**jitter, sizes
    )

    def metropolis(start: State, settings: Sequence[Array]) -> tuple[State, jax.Array]:
        momentum, size, count, coin = settings
        end, flight = _trajectory(density, tuning, start, momentum, size, count, unwalled)
        gain = end.lp - start.lp + (momentum**2 - flight.momentum**2).sum() / 2
        # A flight that ran out of bounces cannot be retraced.
        valid = (flight.bounces < MAX_BOUNCES) & jnp.isfinite(gain)
        chance = jnp.where(valid, jnp.exp(jnp.minimum(gain, 0)), 0.0)
        return _either(coin < chance, end, start), jnp.array([chance, flight.bounces])

    settings: Sequence[Array] = noise.momenta, sizes, counts.astype(int), coins
    proposal, outcomes = lax.scan(metropolis, state, settings)
    _, enclosed = locate(tuning.course, times(tuning.course.loadings, state.position).T)
    allowed = density.allows(proposal.position) & (enclosed | unwalled)
    state = _either(allowed, proposal, state)
    return state, {
        "lp": state.lp,
        "acceptance_rate": outcomes[:, 0].mean(),
        "bounces": outcomes[:, 1].sum().astype(int),
        "missed_wall": ~unwalled & ~allowed,
    }


def _trajectory(
    density: Density,
    tuning: Tuning,
    start: State,
    momentum: Array,
    size: Array,
    count: Array,
    unwalled: Array,
) -> tuple[State, Flight]:
    """Leapfrog steps, whose drifts are flights among the walls."""

    def kicked(flight: Flight, gradient: jax.Array, time: Array) -> Flight:
        return flight._replace(momentum=flight.momentum + time * (gradient @ tuning.factor))

    def position(flight: Flight) -> jax.Array:
        return start.position + times(tuning.factor, flight.shift)

    def leapfrog(index: int, carry: tuple[Flight, jax.Array]) -> tuple[Flight, jax.Array]:
        flight = kicked(*carry, jnp.where(index == 0, size / 2, size))
        flight = fly(tuning.course, flight, size, unwalled)
        return flight, jax.grad(density.smooth)(position(flight))

    points = times(tuning.course.loadings, start.position).T
    places, _ = locate(tuning.course, points)
    flight = Flight(
        jnp.zeros_like(momentum), jnp.asarray(momentum), points, points, places, jnp.zeros((), int)
    )
    flight, gradient = lax.fori_loop(0, count, leapfrog, (flight, start.gradient))
    end = State(position(flight), density.smooth(position(flight)), gradient)
    return end, kicked(flight, gradient, size / 2)


def _either(first: Array, one: State, other: State) -> State:
    return State(*(jnp.where(first, x, y) for x, y in zip(one, other, strict=True)))
