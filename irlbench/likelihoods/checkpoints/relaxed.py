"""A chain for a log on fixed arms whose walls are in doubt: it lost rounds, or its radius is unknown.

Its rounds are chosen without a look at the decisions. Those around changes of decision, which pin
θ best, would make the noise seem larger than it is.
"""

import numpy as np

from irlbench.core import Demonstration, Gaussian, NoLikelihood
from irlbench.core.arrays import Bools, Ints
from irlbench.learners.stepwise.rule import STOP
from irlbench.likelihoods.checkpoints.chain import WallsChain
from irlbench.likelihoods.checkpoints.pairs import (
    CERTAINTY,
    IN_DOUBT,
    LEAST_KNOWN,
    piece_probabilities,
)
from irlbench.likelihoods.checkpoints.pieces import Pieces
from irlbench.likelihoods.checkpoints.selection import (
    Checkpoints,
    checkpoints_at,
    fresh_decisions,
)
from irlbench.samplers.unions import Unions

ROUNDS = 160


def relaxed_chain(demonstration: Demonstration, prior: Gaussian, widths_follow: bool) -> WallsChain:
    """The pulls count only through the widths, so no decision is held to the pull that followed it.

    Unless the `widths_follow` the noise level, that may differ from the one that the learner assumed.
    """
    log, shown = demonstration.step_log, fresh_decisions(demonstration)
    searches = demonstration.learner.shows_pairs
    if log.pairs is not None:
        shown = np.flatnonzero((log.pairs >= 0).all(axis=1))
    elif shown is None:
        shown = np.arange(len(demonstration.arms) if searches else 0, log.rounds)
    if len(shown) >= ROUNDS:
        places = np.geomspace(ROUNDS / 4, len(shown) + ROUNDS / 4 - 1, ROUNDS - 1) - ROUNDS / 4
        shown = shown[np.unique(places.round().astype(int))]
    stops = searches and demonstration.shows_stop and len(shown) > 0
    points = checkpoints_at(demonstration, np.append(shown, log.rounds) if stops else shown)
    pairs, known = _pairs(points, prior)
    if known.mean() < LEAST_KNOWN:
        raise NoLikelihood(IN_DOUBT)
    widths = points.implied_gaps(pairs)[1]
    if stops:
        pairs[-1], widths[-1] = (pairs[-2, 0], STOP), widths[-2]
    pieces = Unions(*points.walls(pairs), np.arange(len(points)), len(points))
    # The walls' offsets are linear in each setting of a confidence radius.
    slopes = {}
    for key in demonstration.unknown.keys() & {"norm_bound", "noise_sd" if widths_follow else None}:
        value = demonstration.value_of(key)
        moved = checkpoints_at(demonstration.with_settings({key: 2 * value}), points.rounds)
        offsets = (np.nan_to_num(x.walls(pairs)[1], neginf=0) for x in (moved, points))
        slopes[key] = value, np.subtract(*offsets)[known] / value
    return WallsChain(points, pieces.only(known), widths[known], slopes)


def _pairs(points: Checkpoints, prior: Gaussian) -> tuple[Ints, Bools]:
    """Give each checkpoint's leader and challenger, and whether they are known."""
    if not points.hides_pairs:
        pairs = np.column_stack([points.arm] * 2) if points.pairs is None else points.pairs.copy()
        return pairs, np.ones(len(points), dtype=bool)
    pieces = Pieces.of(points)
    probabilities = piece_probabilities(points, pieces.unions, prior)
    chosen = pieces.likeliest(probabilities)
    return pieces.pairs[chosen], probabilities[chosen] > CERTAINTY
