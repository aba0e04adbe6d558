"""The rounds of a run, as the arrays that compiled code steps through."""

from typing import NamedTuple

import numpy as np

from irlbench.core import Offers
from irlbench.core.arrays import Array, Bools, Floats, Ints
from irlbench.learners.parts.schedule import History, Schedule


class Rounds(NamedTuple):
    """T rounds of K slots. If the arms never change, `offers` and `offered` have a single row.

    `forced` has the slot that the learner was made to pull, or else −1. After a round that
    `updates`, the learner has learnt from every reward so far, unless the round is not among the
    `learnt`. With `positions`, a row is a place in a slate.
    """

    offers: Array  # (T or 1, K, d)
    offered: Array  # (T or 1, K)
    forced: Array  # (T,)
    updates: Array  # (T,)
    learnt: "Array | None" = None
    positions: "Array | None" = None

    @property
    def was_forced(self) -> Bools:
        """Whether each slot is pulled in a forced round."""
        return np.isin(np.arange(self.offers.shape[1]), self.forced)

    def on_offer(self, t: Array) -> tuple[Array, Array]:
        """Give the features of each slot in round t, and whether it is filled."""
        row = t if len(self.offers) > 1 else 0
        return self.offers[row], self.offered[row]

    def was_learnt(self, t: Array) -> "Array | None":
        """Tell whether it learnt from round t, unless it did from all."""
        return None if self.learnt is None else self.learnt[t]

    def rows(self, rounds: slice | Ints) -> "Rounds":
        """Keep these rounds."""
        length = len(self.forced)
        return Rounds._make(x if x is None or len(x) < length else x[rounds] for x in self)

    def padded(self, length: int) -> "Rounds":
        """Repeat the last round up to this length, so that few shapes are compiled."""
        return self.rows(np.minimum(np.arange(length), len(self.forced) - 1))


def make_rounds(
    schedule: Schedule,
    history: History,
    vectors: Floats,
    offers: Offers | None,
    spare: int,
    slots: Ints | None = None,
) -> Rounds:
    """Lay out the `offers`, or else the fixed `vectors`, with so many `spare` intercepts after them.

    The forced rounds pull the `slots` of a log, or else each offer in turn.
    """
    features = vectors[None] if offers is None else offers.vectors
    offered = np.ones(features.shape[:2], dtype=bool) if offers is None else offers.arms >= 0
    width = offered.shape[1]
    if spare:
        ones = np.ones((width, 1)) if spare == 1 else np.eye(spare)
        features = np.dstack([features, np.broadcast_to(ones, (len(features), *ones.shape))])
    numbers, versions, positions, weights = history
    forced, count = np.full(len(numbers), -1), int((numbers <= schedule.forced_rounds(width)).sum())
    if slots is None:
        early = offered[np.arange(count) % len(offered)]
        turn = np.arange(count) % early.sum(axis=1)
        forced[:count] = (early.cumsum(axis=1) > turn[:, None]).argmax(axis=1)
    else:
        forced[:count] = slots[:count]
    updates = schedule.updates(numbers, width) if versions is None else np.diff(versions, append=-1)
    learnt = None if weights is None or weights.all() else weights > 0
    return Rounds(features, offered, forced, updates != 0, learnt, positions)
