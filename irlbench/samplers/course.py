"""The walls as the kernel meets them: chosen for a metric, and in its coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats, Ints
from irlbench.samplers.barrier import Frame
from irlbench.samplers.walls import Enclosure, Limits, Walls, joined

# Standard deviations beyond √d, past which a point is tested against all its walls.
MARGIN = 4.0


class Confined(NamedTuple):
    """An enclosure of the points loadings · position[columns]."""

    enclosure: Enclosure
    loadings: Floats  # (B, d, columns)
    columns: slice


class Course(NamedTuple):
    """The W near walls, for a shift of n numbers. A last row of zeros leads the polytopes.

    A segment is a run of rows with one leader. `coupling` is what a push along one row's slope does to
    the others' rates.
    """

    walls: Walls
    slopes: Floats  # (W + 1, n)
    columns: Floats  # (n, W + 1): the slopes again, as BLAS multiplies them three times as fast
    coupling: Floats  # (W + 1, W + 1)
    segments: Ints
    piece: Ints  # (W,), as are the next two
    point: Ints
    segment: Ints
    spread: Floats  # (n, B · d): how the points move


class Grounds:
    """The walls of all the enclosures, as those of one array of points."""

    def __init__(self, confined: Sequence[Confined], size: int):
        self._confined = confined
        self.d = max((part.loadings.shape[1] for part in confined), default=1)
        self._every = joined([part.enclosure.walls() for part in confined], self.d)
        self._blocks = np.cumsum([0, *(len(part.loadings) for part in confined)])
        self._loadings = np.zeros((self._blocks[-1], self.d, size))
        for index, (_, own, columns) in enumerate(confined):
            self._loadings[self._own(index), : own.shape[1], columns] = own

    def points(self, positions: Floats) -> Floats:
        """Of shape (positions, B, d)."""
        count, d, size = self._loadings.shape
        return (positions @ self._loadings.reshape(-1, size).T).reshape(len(positions), count, d)

    def select_constraints(
        self, metric: Gaussian, visited: Floats, effort: int
    ) -> tuple[Course, Limits]:
        """Choose the walls near this Gaussian."""
        spread = np.ascontiguousarray(self.points(metric.factor.T).transpose(1, 2, 0))
        centres, seen = self.points(metric.mean[None])[0], self.points(visited)
        whitening, radius = np.zeros((len(centres), self.d, self.d)), self.d**0.5 + MARGIN
        surveys = []
        for index, part in enumerate(self._confined):
            own, d = self._own(index), part.loadings.shape[1]
            factors, whitening[own, :d, :d] = _roots(spread[own, :d])
            frame = Frame(centres[own, :d], factors)
            surveys.append(part.enclosure.survey(frame, radius, seen[:, own, :d], effort))
        close = joined([survey.close for survey in surveys], self.d)
        near = joined([survey.near for survey in surveys], self.d)
        return _course(near, spread), Limits(self._every, close, centres, whitening, radius)

    def _own(self, index: int) -> slice:
        return slice(self._blocks[index], self._blocks[index + 1])


def scores(course: Course, points: Floats) -> Floats:
    """Of every near row and the row of zeros, for each of some arrays of points."""
    found = np.zeros((len(points), len(course.slopes)))
    found[:, :-1] = np.einsum("cwd,wd->cw", points[:, course.point], course.walls.rows)
    return found


def _roots(spread: Floats) -> tuple[Floats, Floats]:
    """A square factor of each point's covariance, and its inverse. No direction is quite fixed."""
    covariances = spread @ spread.transpose(0, 2, 1)
    units = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    units = np.maximum(units, np.maximum(1e-12 * units.max(axis=1, keepdims=True), 1e-100))
    values, axes = np.linalg.eigh(covariances / units[:, :, None] / units[:, None])
    sizes = np.sqrt(np.maximum(values, 1e-14))[:, None]
    inverses = (axes / units[:, :, None] / sizes).transpose(0, 2, 1)
    return axes * units[:, :, None] * sizes, inverses


def _course(walls: Walls, spread: Floats) -> Course:
    count, size = len(walls.rows), spread.shape[2]
    piece = np.repeat(np.arange(len(walls.starts) - 1), np.diff(walls.starts))
    point = np.repeat(np.arange(len(spread)), np.diff(walls.pieces))[piece]
    slopes, ends = np.zeros((count + 1, size)), walls.starts[walls.pieces]
    for block, moves in enumerate(spread):
        own = slice(ends[block], ends[block + 1])
        slopes[own] = walls.rows[own] @ moves
    led = np.unique(piece[walls.contender])
    segments = np.unique([0, count, *walls.starts[led], *walls.starts[led + 1]])
    segment = np.repeat(np.arange(len(segments) - 1), np.diff(segments))
    moves = spread.reshape(-1, size).T.copy()
    return Course(
        walls, slopes, slopes.T.copy(), slopes @ slopes.T, segments, piece, point, segment, moves
    )
