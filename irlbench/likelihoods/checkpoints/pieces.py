"""A piece for each checkpoint, and a point inside them all."""

from typing import NamedTuple

import numpy as np

from irlbench.core import Mismatch, NoLikelihood
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.learners.stepwise.rule import STOP
from irlbench.likelihoods.checkpoints.selection import Checkpoints
from irlbench.samplers.barrier import Centre, Frame, find_centre, retry_until_feasible
from irlbench.samplers.unions import Unions

LEADERS_TRIED = 3


class Pieces(NamedTuple):
    """A polytope for each leader and challenger that a checkpoint allows. `first` is each one's first."""

    unions: Unions
    pairs: Ints
    first: Ints

    @classmethod
    def of(cls, points: Checkpoints) -> "Pieces":
        """Raises `Mismatch` if a checkpoint allows none."""
        possible = points.possible_pairs()
        owner = np.repeat(np.arange(len(points)), [len(each) for each in possible])
        pairs = np.concatenate(possible)
        return cls(
            Unions(*points.walls(pairs, owner), owner, len(points)),
            pairs,
            np.searchsorted(owner, np.arange(len(points))),
        )

    def likeliest(self, probabilities: Floats) -> Ints:
        """Give each checkpoint's likeliest piece."""
        return np.lexsort([-probabilities, self.unions.owner])[self.first]

    def centre(
        self, frame: Frame, chosen: Ints, used: Bools, fewer: Centre | None = None
    ) -> Centre:
        """Of the chosen pieces of the checkpoints that are used. It may start from that of `fewer`."""
        offsets = np.where(used[:, None], self.unions.offsets[chosen], -np.inf)
        start = fewer or np.zeros(frame.loadings.shape[2])
        return find_centre(frame, self.unions.normals[chosen], offsets, start)


class Selection(NamedTuple):
    """`used` marks the checkpoints whose piece is known, and `centre` lies inside them all."""

    chosen: Ints
    used: Bools
    centre: Centre


def known_pieces(points: Checkpoints, pieces: Pieces, frame: Frame) -> Selection:
    """For a log that shows each decision. Raises `Mismatch` on a proof that no rewards give them."""
    used = points.arm != STOP
    choice = Selection(
        pieces.first, used, retry_until_feasible(pieces.centre(frame, pieces.first, used))
    )
    if _contradictory(choice.centre):
        raise Mismatch(_first_contradiction(points, pieces, frame))
    return _with_stop(points, pieces, choice) if points.arm[-1] == STOP else choice


def _with_stop(points: Checkpoints, pieces: Pieces, choice: Selection) -> Selection:
    """The leader at the stop is not in the log, so try the likeliest."""
    frame, u = choice.centre.frame, choice.centre.u
    depth = pieces.unions.distances(frame.at(u), frame.covariances(choice.centre.root)).min(axis=1)
    used = np.append(choice.used[:-1], True)
    for last in pieces.first[-1] + np.argsort(-depth[pieces.first[-1] :])[:LEADERS_TRIED]:
        chosen = np.append(choice.chosen[:-1], last)
        centre = retry_until_feasible(pieces.centre(frame, chosen, used, choice.centre))
        if not _contradictory(centre):
            return Selection(chosen, used, centre)
    raise Mismatch(
        f"{points.name} would not have stopped after round {points.rounds[-1]}; "
        f"if the log is only its start, set demonstrator.horizon={points.rounds[-1]}"
    )


def _contradictory(centre: Centre) -> bool:
    """A log is refused only on a proof."""
    if centre.broken.any() and not centre.refuted:
        raise NoLikelihood(
            "found neither rewards that explain the decisions nor proof that none do"
        )
    return bool(centre.broken.any())


def _first_contradiction(points: Checkpoints, pieces: Pieces, frame: Frame) -> str:
    agreed, contradicted = 0, int((points.arm != STOP).sum())
    for _ in range(len(points).bit_length()):
        middle = (agreed + contradicted + 1) // 2
        centre = retry_until_feasible(
            pieces.centre(frame, pieces.first, np.arange(len(points)) < middle)
        )
        agreed, contradicted = (agreed, middle) if centre.refuted else (middle, contradicted)
    last = points.rounds[contradicted - 1] + 1
    return f"no rewards could have led {points.name} to its decisions up to round {last}"
