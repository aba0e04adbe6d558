"""The walls around B points of d numbers, each point a linear function of the sampler's position.

A point must lie in one of its pieces. A piece has rows, each with a score, and holds the point if
low ≤ the leader's score − each row's score ≤ high. The leader is the contender of highest score.
A piece without contenders is a polytope, whose leader's score is 0.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints, padded
from irlbench.samplers.barrier import Frame
from irlbench.samplers.native import inner


class Walls(NamedTuple):
    """Piece p has the rows from `starts[p]` to `starts[p + 1]`, and `pieces` divides those among the points.

    A point that has no piece is free.
    """

    rows: Floats  # (R, d)
    low: Floats  # (R,), as are the next two
    high: Floats
    contender: Bools
    starts: Ints
    pieces: Ints


class Enclosure(Protocol):
    """All the walls of some points."""

    def walls(self) -> Walls:
        """Every one."""

    def survey(self, frame: Frame, radius: float, visited: Floats, effort: int) -> "Survey":
        """For a standard normal in this frame, whose points have square factors.

        The `visited` points, of shape (visits, B, d), stay inside. Each step of `effort` takes in more.
        """


class Survey(NamedTuple):
    """The `near` walls are worth bouncing off. Within the radius, the `close` ones decide as all would."""

    near: Walls
    close: Walls


class Together(NamedTuple):
    """An `Enclosure` of several in a row, each of so many points of d numbers."""

    parts: Sequence[tuple[Enclosure, int]]
    d: int

    def walls(self) -> Walls:
        """Those of every part."""
        return joined([part.walls() for part, _ in self.parts], self.d)

    def survey(self, frame: Frame, radius: float, visited: Floats, effort: int) -> Survey:
        """Each part surveys its own points."""
        surveys, own = [], slice(0, 0)
        for part, count in self.parts:
            own = slice(own.stop, own.stop + count)
            within = Frame(frame.base[own], frame.loadings[own])
            surveys.append(part.survey(within, radius, visited[:, own], effort))
        return Survey(
            joined([x.near for x in surveys], self.d), joined([x.close for x in surveys], self.d)
        )


class Limits(NamedTuple):
    """All the walls, in a form that is quick to test.

    The close ones suffice for a point whose distance from its centre, whitened, is within the radius.
    """

    every: Walls
    close: Walls
    centres: Floats  # (B, d)
    whitening: Floats  # (B, d, d)
    radius: float


def offsets_of(counts: Sequence[int] | Ints) -> Ints:
    """Where each of some runs of these lengths starts, and where the last one ends."""
    return np.append(0, np.cumsum(counts)).astype(np.int64)


def joined(parts: Sequence[Walls], d: int) -> Walls:
    """The walls of all the parts' points, in order, with rows widened to d numbers."""
    if len(parts) == 1:
        return parts[0]
    return Walls(
        np.concatenate([np.zeros((0, d)), *(padded(x.rows, (len(x.rows), d)) for x in parts)]),
        np.concatenate([np.zeros(0), *(x.low for x in parts)]),
        np.concatenate([np.zeros(0), *(x.high for x in parts)]),
        np.concatenate([np.zeros(0, dtype=bool), *(x.contender for x in parts)]),
        offsets_of(np.concatenate([[], *(np.diff(x.starts) for x in parts)])),
        offsets_of(np.concatenate([[], *(np.diff(x.pieces) for x in parts)])),
    )


@inner
def within(limits: Limits, points: Floats) -> bool:
    """Whether all the walls hold these points, laid end to end."""
    centres, whitening, d = limits.centres, limits.whitening, limits.centres.shape[1]
    for block in range(len(centres)):
        point, squares = points[block * d : (block + 1) * d], 0.0
        for axis in range(len(point)):
            along = 0.0
            for entry in range(len(point)):
                along += whitening[block, axis, entry] * (point[entry] - centres[block, entry])
            squares += along * along
        if not _holds(limits.close if squares < limits.radius**2 else limits.every, block, point):
            return False
    return True


@inner
def _holds(walls: Walls, block: int, point: Floats) -> bool:
    rows, low, high, contender, starts, pieces = walls
    for piece in range(pieces[block], pieces[block + 1]):
        # Each row bounds the leader's score, so one pass is enough.
        leading, floor, ceiling = -np.inf, -np.inf, np.inf
        for row in range(starts[piece], starts[piece + 1]):
            score = 0.0
            for entry in range(len(point)):
                score += rows[row, entry] * point[entry]
            if contender[row]:
                leading = max(leading, score)
            floor, ceiling = max(floor, score + low[row]), min(ceiling, score + high[row])
        if floor <= (0.0 if leading == -np.inf else leading) <= ceiling:
            return True
    return bool(pieces[block] == pieces[block + 1])
