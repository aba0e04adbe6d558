"""Hamiltonian Monte Carlo that reflects off walls, after Afshar and Domke (2015).

A draw takes a few Metropolis-adjusted trajectories that bounce off the nearby walls, and keeps their
end only if the whole target, with every constraint, allows it. That is a reversible proposal followed
by its Metropolis test, so leaving distant walls out is exact. Now and then one short step ignores the
walls, so that no state that the target allows is shut out.

A chain's place is its shift from where it began, in coordinates in which the posterior is about
standard normal. The C chains move abreast, so that one call gives the model's gradient for all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.samplers.course import Course
from irlbench.samplers.flights import MAX_BOUNCES, Flights, fly, launch
from irlbench.samplers.native import native
from irlbench.samplers.walls import Limits, within

MAX_LEAPFROG_STEPS = 256
# A trajectory's duration, in units in which the posterior's standard deviation is one.
SHORTEST_PATH, LONGEST_PATH = 1.2, 2.6
UNWALLED_SHARE = 1 / 64
# The shortest steps, as a share of the usual ones.
FINEST = 0.01


class States(NamedTuple):
    """Each chain's shift, with the smooth log density and its gradient there."""

    shift: Floats
    lp: Floats
    gradient: Floats

    def copied(self) -> "States":
        """In arrays of its own."""
        return States(*(np.array(values) for values in self))


class Quadratic(NamedTuple):
    """A log density, by its value and gradient at each chain's zero shift, and its diagonal curvature."""

    lp: Floats
    gradient: Floats
    curvature: Floats


class Plan(NamedTuple):
    """The randomness of D draws of T trajectories. Drawing it beforehand, in bulk, is far cheaper."""

    walled: Bools  # (D,)
    sizes: Floats  # (D, T), as is the next
    counts: Ints
    momenta: Floats  # (D, T, C, n)
    coins: Floats  # (D, T, C)


class Trace(NamedTuple):
    """What became of each chain in each draw."""

    shift: Floats  # (C, D, n)
    lp: Floats  # (C, D), as are the rest
    acceptance_rate: Floats
    bounces: Ints
    missed_wall: Bools


def make_plan(
    rng: np.random.Generator, shape: tuple[int, ...], step_size: float, fine_share: float
) -> Plan:
    """For momenta of this shape. The `fine_share` take shorter steps, which a funnel's neck needs."""
    # Each trajectory's settings are drawn alike, so their sequence is reversible too.
    jitter, length, kind = rng.random((3, *shape[:2]))
    walled = rng.random((shape[0], 1)) >= UNWALLED_SHARE
    sizes = step_size * 2 ** (0.5 - 1.5 * jitter)
    durations = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * length
    counts = np.clip(np.round(durations / sizes), 1, np.where(walled, MAX_LEAPFROG_STEPS, 1))
    sizes = np.where(walled & (kind >= fine_share), sizes, step_size * FINEST**jitter)
    momenta, coins = rng.standard_normal(shape), rng.random(shape[:3])
    return Plan(walled[:, 0], sizes, counts.astype(np.int64), momenta, coins)


def run_plan(
    plan: Plan,
    course: Course,
    limits: Limits,
    flights: Flights,
    points: Floats,
    start: States,
    density: Quadratic | Callable[[States], None],
    allows: Callable[[Floats], Bools] | None,
) -> Trace:
    """From zero shift, where the walls' `points` are as given.

    `density` fills in the states at their shifts. Without `allows`, the walls alone judge each draw.
    With a quadratic as well, the loop never leaves compiled code.
    """
    chains, size = start.shift.shape
    shape = chains, len(plan.walled)
    trace = Trace(
        np.zeros((*shape, size)),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape, dtype=np.int64),
        np.zeros(shape, dtype=bool),
    )
    states = start.copied(), start.copied(), start.copied()
    quadratic, evaluate = (density, None) if isinstance(density, Quadratic) else (None, density)
    loop = _draws if evaluate is None and allows is None else _draws.py_func
    flags = np.zeros((2, chains), dtype=bool)
    scratch = np.zeros(points.shape)
    loop(
        plan,
        course,
        limits,
        flights,
        points,
        *states,
        quadratic,
        evaluate,
        allows,
        *flags,
        scratch,
        trace,
    )
    return trace


@native
def _draws(
    plan: Plan,
    course: Course,
    limits: Limits,
    flights: Flights,
    points: Floats,
    present: States,
    proposal: States,
    moving: States,
    quadratic: Quadratic,
    evaluate: Callable[[States], None] | None,
    allows: Callable[[Floats], Bools] | None,
    enclosed: Bools,
    allowed: Bools,
    moved: Floats,
    trace: Trace,
) -> None:
    for draw in range(len(plan.walled)):
        walled = plan.walled[draw]
        for trajectory in range(plan.sizes.shape[1]):
            size, momenta = plan.sizes[draw, trajectory], plan.momenta[draw, trajectory]
            launch(course, flights, moving.shift)
            if trajectory == 0:
                for chain in range(len(enclosed)):
                    enclosed[chain] = flights.enclosed[chain] or not walled
            for step in range(plan.counts[draw, trajectory]):
                before, time = (momenta, size / 2) if step == 0 else (flights.momentum, size)
                _kick(flights.momentum, before, moving.gradient, time)
                fly(course, flights, moving.shift, size, walled)
                if evaluate is None:
                    _evaluate(quadratic, moving)
                else:
                    evaluate(moving)
            _kick(flights.momentum, flights.momentum, moving.gradient, size / 2)
            coins = plan.coins[draw, trajectory]
            _metropolis(proposal, moving, flights, momenta, coins, trace, draw)
        if allows is None:
            _judge(course.spread, limits, points, proposal.shift, moved, allowed)
        else:
            allowed[:] = allows(proposal.shift)
        _commit(present, proposal, moving, enclosed, allowed, walled, trace, draw)


@native
def _kick(momentum: Floats, before: Floats, gradient: Floats, time: float) -> None:
    for chain in range(len(momentum)):
        for entry in range(momentum.shape[1]):
            momentum[chain, entry] = before[chain, entry] + time * gradient[chain, entry]


@native
def _evaluate(quadratic: Quadratic, states: States) -> None:
    (first_lp, first_gradient, curvature), (shift, lp, gradient) = quadratic, states
    for chain in range(len(shift)):
        rise = 0.0
        for entry in range(len(curvature)):
            first = first_gradient[chain, entry]
            gradient[chain, entry] = first - curvature[entry] * shift[chain, entry]
            rise += (first + gradient[chain, entry]) / 2 * shift[chain, entry]
        lp[chain] = first_lp[chain] + rise


@native
def _metropolis(
    start: States,
    end: States,
    flights: Flights,
    momenta: Floats,
    coins: Floats,
    trace: Trace,
    draw: int,
) -> None:
    """Both states become the one that is kept."""
    for chain in range(len(coins)):
        gain = end.lp[chain] - start.lp[chain]
        for entry in range(momenta.shape[1]):
            gain += (momenta[chain, entry] ** 2 - flights.momentum[chain, entry] ** 2) / 2
        # A flight that ran out of bounces cannot be retraced.
        valid = flights.bounces[chain] < MAX_BOUNCES and -np.inf < gain < np.inf
        chance = np.exp(min(gain, 0.0)) if valid else 0.0
        trace.acceptance_rate[chain, draw] += chance
        trace.bounces[chain, draw] += flights.bounces[chain]
        if coins[chain] < chance:
            _copy(end, start, chain)
        else:
            _copy(start, end, chain)


@native
def _judge(
    spread: Floats, limits: Limits, points: Floats, shift: Floats, moved: Floats, allowed: Bools
) -> None:
    np.dot(shift, spread.T, moved)
    for chain in range(len(shift)):
        for entry in range(moved.shape[1]):
            moved[chain, entry] += points[chain, entry]
        allowed[chain] = within(limits, moved[chain])


@native
def _commit(
    present: States,
    proposal: States,
    moving: States,
    enclosed: Bools,
    allowed: Bools,
    walled: bool,
    trace: Trace,
    draw: int,
) -> None:
    """All three states become the next draw."""
    for chain in range(len(allowed)):
        if allowed[chain] and enclosed[chain]:
            _copy(proposal, present, chain)
        else:
            _copy(present, proposal, chain)
            _copy(present, moving, chain)
            trace.missed_wall[chain, draw] = walled
        trace.lp[chain, draw] = present.lp[chain]
        for entry in range(present.shift.shape[1]):
            trace.shift[chain, draw, entry] = present.shift[chain, entry]


@native
def _copy(source: States, target: States, chain: int) -> None:
    target.lp[chain] = source.lp[chain]
    for entry in range(source.shift.shape[1]):
        target.shift[chain, entry] = source.shift[chain, entry]
        target.gradient[chain, entry] = source.gradient[chain, entry]
