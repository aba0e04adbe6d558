"""Straight-line motion that bounces off the near walls, for C chains abreast."""

from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.samplers.course import Course
from irlbench.samplers.native import inner, multiply

MAX_BOUNCES = 50_000
# The time by which a flight looks past a wall, to see whether another piece lies there.
GLANCE = 1e-7


class Flights(NamedTuple):
    """A gap is the leader's score less a row's. Rows outside a point's present piece have no `low`."""

    momentum: Floats  # (C, n)
    base: Floats  # (C, W + 1): the scores where the shift is zero
    scratch: Floats  # (C, W + 1)
    gaps: Floats  # (C, W), as are the next two
    rates: Floats
    low: Floats
    leaders: Ints  # (C, segments)
    bounces: Ints  # (C,)
    enclosed: Bools  # (C,): whether the near walls held the start

    @classmethod
    def on(cls, course: Course, base: Floats) -> "Flights":
        """With room for the work."""
        chains, (count, size) = len(base), course.slopes.shape
        return cls(
            np.zeros((chains, size)),
            base,
            np.zeros((chains, count)),
            np.zeros((chains, count - 1)),
            np.zeros((chains, count - 1)),
            np.zeros((chains, count - 1)),
            np.zeros((chains, len(course.segments) - 1), dtype=np.int64),
            np.zeros(chains, dtype=np.int64),
            np.zeros(chains, dtype=bool),
        )


@inner
def launch(course: Course, flights: Flights, shift: Floats) -> None:
    """Find each segment's leader, and give each point the piece that it is deepest in."""
    _, low, high, contender, starts, pieces = course.walls
    segments, scores, gaps = course.segments, flights.scratch, flights.gaps
    base, bounds, leaders = flights.base, flights.low, flights.leaders
    multiply(shift, course.columns, scores)
    for chain in range(len(shift)):
        for segment in range(len(segments) - 1):
            leader = len(low)
            for row in range(segments[segment], segments[segment + 1]):
                scores[chain, row] += base[chain, row]
                if contender[row] and (
                    leader == len(low) or scores[chain, row] > scores[chain, leader]
                ):
                    leader = row
            leaders[chain, segment] = leader
            for row in range(segments[segment], segments[segment + 1]):
                gaps[chain, row] = scores[chain, leader] - scores[chain, row]
                bounds[chain, row] = -np.inf
        enclosed = True
        for point in range(len(pieces) - 1):
            if pieces[point] == pieces[point + 1]:
                continue
            deepest, greatest = pieces[point], -np.inf
            for piece in range(pieces[point], pieces[point + 1]):
                depth = np.inf
                for row in range(starts[piece], starts[piece + 1]):
                    gap = gaps[chain, row]
                    depth = min(depth, min(gap - low[row], high[row] - gap))
                if depth > greatest:
                    deepest, greatest = piece, depth
            enclosed = enclosed and greatest >= 0
            for row in range(starts[deepest], starts[deepest + 1]):
                bounds[chain, row] = low[row]
        flights.enclosed[chain], flights.bounces[chain] = enclosed, 0


@inner
def fly(course: Course, flights: Flights, shift: Floats, duration: float, walled: bool) -> None:
    """Go straight. At a wall, pass into the piece behind it if there is one, or else reflect.

    A contender that overtakes the leader takes the lead. The shift and the gaps are kept as they will be
    at the end unless a wall is met, so that time passes at no cost.
    """
    _, true_low, high, contender, starts, pieces = course.walls
    slopes, coupling, segments = course.slopes, course.coupling, course.segments
    momentum, leaders, times = flights.momentum, flights.leaders, flights.scratch
    multiply(momentum, course.columns, times)
    for chain in range(len(shift)):
        for entry in range(shift.shape[1]):
            shift[chain, entry] += duration * momentum[chain, entry]
        if not walled:
            continue
        gaps, rates, low = flights.gaps[chain], flights.rates[chain], flights.low[chain]
        for segment in range(len(segments) - 1):
            leading = times[chain, leaders[chain, segment]]
            for row in range(np.uint64(segments[segment]), np.uint64(segments[segment + 1])):
                rates[row] = leading - times[chain, row]
                gaps[row] += duration * rates[row]
        left = duration
        while flights.bounces[chain] < MAX_BOUNCES:
            hit, earliest = _first_crossed(gaps, rates, low, high, times[chain])
            if hit < 0:
                break
            flights.bounces[chain] += 1
            left, own = min(left, earliest), course.segment[hit]
            if contender[hit] and rates[hit] < 0:
                leaders[chain, own], gap, rate = hit, gaps[hit], rates[hit]
                for row in range(np.uint64(segments[own]), np.uint64(segments[own + 1])):
                    gaps[row] -= gap
                    rates[row] -= rate
                continue

            present, point, behind = course.piece[hit], course.point[hit], -1
            for piece in range(pieces[point], pieces[point + 1]):
                holds = behind < 0 and piece != present
                for row in range(starts[piece], starts[piece + 1] if holds else 0):
                    holds = holds and gaps[row] - (left - GLANCE) * rates[row] >= true_low[row]
                if holds:
                    behind = piece
            if behind >= 0:
                for row in range(starts[present], starts[present + 1]):
                    low[row] = -np.inf
                for row in range(starts[behind], starts[behind + 1]):
                    low[row] = true_low[row]
                continue

            leader, inertia = leaders[chain, own], 0.0
            for entry in range(shift.shape[1]):
                inertia += (slopes[leader, entry] - slopes[hit, entry]) ** 2
            impulse = -2 * rates[hit] / inertia
            for entry in range(shift.shape[1]):
                change = impulse * (slopes[leader, entry] - slopes[hit, entry])
                momentum[chain, entry] += change
                shift[chain, entry] += left * change
            ahead, astern = coupling[leader], coupling[hit]
            for segment in range(len(segments) - 1):
                leading = ahead[leaders[chain, segment]] - astern[leaders[chain, segment]]
                for row in range(np.uint64(segments[segment]), np.uint64(segments[segment + 1])):
                    change = impulse * (leading - (ahead[row] - astern[row]))
                    rates[row] += change
                    gaps[row] += left * change


@inner
def _first_crossed(
    gaps: Floats, rates: Floats, low: Floats, high: Floats, times: Floats
) -> tuple[int, float]:
    """The row that crosses a bound the longest before the end, or −1, and by how long."""
    # Positive floats are ordered as their bits are, and a maximum of integers is vectorised.
    longest = 0
    for row in range(len(gaps)):
        rate, floor, ceiling = rates[row], low[row], high[row]
        time = (gaps[row] - (ceiling if rate > 0 else floor)) / rate
        time = time if (time > 0) & (rate != 0) else 0.0
        times[row] = time
        longest = max(longest, int(np.float64(time).view(np.int64)))
    if longest == 0:
        return -1, 0.0
    earliest, hit = np.int64(longest).view(np.float64), 0
    for row in range(len(gaps)):
        hit = max(hit, row if times[row] == earliest else 0)
    return hit, earliest
