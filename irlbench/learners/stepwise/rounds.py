"""The rounds of a run, as the arrays that compiled code steps through."""

from typing import NamedTuple

import numpy as np

from irlbench.core import Offers, StepLog
from irlbench.core.arrays import Array, Bools, Floats
from irlbench.learners.parts.schedule import Schedule


class Rounds(NamedTuple):
    """T rounds of K slots. If the arms never change, `offers` and `offered` have a single row.

    `forced` has the slot that the learner was made to pull, or else −1. After a round that
    `updates`, the learner has learnt from every reward so far.
    """

    offers: Array  # (T or 1, K, d)
    offered: Array  # (T or 1, K)
    forced: Array  # (T,)
    updates: Array  # (T,)

    @property
    def was_forced(self) -> Bools:
        """Whether each slot is pulled in a forced round."""
        return np.isin(np.arange(self.offers.shape[1]), self.forced)

    def on_offer(self, t: Array) -> tuple[Array, Array]:
        """Give the features of each slot in round t, and whether it is filled."""
        row = t if len(self.offers) > 1 else 0
        return self.offers[row], self.offered[row]

    def rows(self, rounds: slice) -> "Rounds":
        """Keep these rounds."""
        return Rounds(*(x if len(x) < len(self.forced) else x[rounds] for x in self))

    def padded(self, length: int) -> "Rounds":
        """Repeat the last round up to this length, so that few shapes are compiled."""
        rows = np.minimum(np.arange(length), len(self.forced) - 1)
        return Rounds(*(x if len(x) < len(self.forced) else x[rows] for x in self))


def make_rounds(
    schedule: Schedule,
    length: int,
    vectors: Floats,
    offers: Offers | None,
    log: StepLog | None = None,
    spare: int = 0,
) -> Rounds:
    """Lay out the `offers`, or else the fixed `vectors`, with so many `spare` intercepts after them.

    The forced rounds pull what the `log` has, or else each offer in turn.
    """
    features = vectors[None] if offers is None else offers.vectors
    offered = np.ones(features.shape[:2], dtype=bool) if offers is None else offers.arms >= 0
    width = offered.shape[1]
    if spare:
        ones = np.ones((width, 1)) if spare == 1 else np.eye(spare)
        features = np.dstack([features, np.broadcast_to(ones, (len(features), *ones.shape))])
    numbers = np.arange(1, length + 1) if log is None else log.round_numbers
    forced, count = np.full(length, -1), int((numbers <= schedule.forced_rounds(width)).sum())
    if log is None:
        early = offered[np.arange(count) % len(offered)]
        turn = np.arange(count) % early.sum(axis=1)
        forced[:count] = (early.cumsum(axis=1) > turn[:, None]).argmax(axis=1)
    else:
        forced[:count] = log.slots[:count]
    if log is None or log.versions is None:
        return Rounds(features, offered, forced, schedule.updates(numbers, width))
    return Rounds(features, offered, forced, np.diff(log.versions, append=-1) != 0)
