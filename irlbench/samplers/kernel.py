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
from irlbench.samplers.native import calling_back, inner, multiply, native
from irlbench.samplers.walls import Limits, within

MAX_LEAPFROG_STEPS = 256
# A trajectory's duration, in units in which the posterior's standard deviation is one.
SHORTEST_PATH, LONGEST_PATH = 1.2, 2.6
UNWALLED_SHARE = 1 / 64
# The shortest steps, as a share of the usual ones.
FINEST = 0.01
# What the compiled loop may ask for.
DENSITY, VERDICT = 0, 1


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


class Work(NamedTuple):
    """Room for a draw in the making: where it began, its last accepted point, and the point in flight."""

    present: States
    proposal: States
    moving: States
    enclosed: Bools  # (C,), as is the next: whether the near walls held its start
    allowed: Bools  # whether the target allows the proposal
    moved: Floats  # (C, B · d): the walls' points at the proposal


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
    proposal, moving = start.copied(), start.copied()
    enclosed, allowed = np.zeros((2, chains), dtype=bool)
    work = Work(start.copied(), proposal, moving, enclosed, allowed, np.zeros(points.shape))
    is_quadratic = isinstance(density, Quadratic)
    quadratic = density if is_quadratic else Quadratic(*start[1:], np.zeros(size))
    shortcuts = is_quadratic, allows is None

    def answer(need: int) -> None:
        if need == DENSITY and callable(density):
            density(moving)
        elif allows is not None:
            allowed[:] = allows(proposal.shift)

    # A trajectory that strays may meet infinite gradients, and is then rejected.
    with calling_back(answer) as ask, np.errstate(invalid="ignore"):
        _draws(plan, course, limits, flights, points, quadratic, *shortcuts, work, trace, ask)
    return trace


@native
def _draws(
    plan: Plan,
    course: Course,
    limits: Limits,
    flights: Flights,
    points: Floats,
    quadratic: Quadratic,
    is_quadratic: bool,
    exact_walls: bool,
    work: Work,
    trace: Trace,
    ask: Callable[[int], int],
) -> None:
    """What only the target can tell is asked for, and the answer is written into `work`."""
    for draw in range(len(plan.walled)):
        for trajectory in range(plan.sizes.shape[1]):
            _set_off(plan, course, flights, work, draw, trajectory)
            for step in range(plan.counts[draw, trajectory]):
                size = plan.sizes[draw, trajectory]
                _kick(flights.momentum, work.moving.gradient, size if step else size / 2)
                fly(course, flights, work.moving.shift, size, plan.walled[draw])
                if is_quadratic:
                    _evaluate(quadratic, work.moving)
                elif ask(DENSITY):
                    return
            _kick(flights.momentum, work.moving.gradient, plan.sizes[draw, trajectory] / 2)
            _metropolis(plan, flights, work, trace, draw, trajectory)
        if exact_walls:
            _judge(course.spread, limits, points, work)
        elif ask(VERDICT):
            return
        _commit(work, plan.walled[draw], trace, draw)


@inner
def _set_off(
    plan: Plan, course: Course, flights: Flights, work: Work, draw: int, trajectory: int
) -> None:
    launch(course, flights, work.moving.shift)
    for chain in range(len(work.enclosed)):
        if trajectory == 0:
            work.enclosed[chain] = flights.enclosed[chain] or not plan.walled[draw]
        for entry in range(flights.momentum.shape[1]):
            flights.momentum[chain, entry] = plan.momenta[draw, trajectory, chain, entry]


@inner
def _kick(momentum: Floats, gradient: Floats, time: float) -> None:
    for chain in range(len(momentum)):
        for entry in range(momentum.shape[1]):
            momentum[chain, entry] += time * gradient[chain, entry]


@inner
def _evaluate(quadratic: Quadratic, states: States) -> None:
    (first_lp, first_gradient, curvature), (shift, lp, gradient) = quadratic, states
    for chain in range(len(shift)):
        rise = 0.0
        for entry in range(len(curvature)):
            first = first_gradient[chain, entry]
            gradient[chain, entry] = first - curvature[entry] * shift[chain, entry]
            rise += (first + gradient[chain, entry]) / 2 * shift[chain, entry]
        lp[chain] = first_lp[chain] + rise


@inner
def _metropolis(
    plan: Plan, flights: Flights, work: Work, trace: Trace, draw: int, trajectory: int
) -> None:
    """The proposal and the moving state both become the one that is kept."""
    start, end = work.proposal, work.moving
    momenta, coins = plan.momenta[draw, trajectory], plan.coins[draw, trajectory]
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


@inner
def _judge(spread: Floats, limits: Limits, points: Floats, work: Work) -> None:
    shift, moved = work.proposal.shift, work.moved
    multiply(shift, spread, moved)
    for chain in range(len(shift)):
        for entry in range(moved.shape[1]):
            moved[chain, entry] += points[chain, entry]
        work.allowed[chain] = within(limits, moved[chain])


@inner
def _commit(work: Work, walled: bool, trace: Trace, draw: int) -> None:
    """All three states become the next draw."""
    present, proposal, moving, enclosed, allowed, _ = work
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


@inner
def _copy(source: States, target: States, chain: int) -> None:
    target.lp[chain] = source.lp[chain]
    for entry in range(source.shift.shape[1]):
        target.shift[chain, entry] = source.shift[chain, entry]
        target.gradient[chain, entry] = source.gradient[chain, entry]
