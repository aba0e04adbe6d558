"""Features that change from round to round: a context, or new offers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from irlbench.core.arms import MAX_DIMENSION, Arms
from irlbench.core.arrays import Floats, Ints, frozen
from irlbench.core.errors import InputError

INTERCEPT = "intercept"
MAX_OFFERS = 200
# Rounds times offers times features.
MAX_ENTRIES = 100_000_000


@dataclass(frozen=True, eq=False)
class Offers:
    """What was on offer in each of T rounds, in K slots. An empty slot has the arm −1.

    With a model for each arm, slot k holds arm k, whose features are the round's `context` in the
    kth block. `chances` are the logged propensities of all the slots, if the log has them.
    """

    vectors: Floats  # (T, K, d)
    arms: Ints  # (T, K)
    context: tuple[str, ...] = ()
    chances: Floats | None = None

    def __post_init__(self) -> None:
        vectors, arms = frozen(self.vectors, np.float64), frozen(self.arms, np.int32)
        if vectors.ndim != 3 or vectors.shape[:2] != arms.shape or not np.isfinite(vectors).all():
            raise InputError("offers must be finite numbers, of shape (rounds, offers, features)")
        check_offers(*vectors.shape)
        object.__setattr__(self, "vectors", vectors)
        object.__setattr__(self, "arms", arms)
        if self.chances is not None:
            object.__setattr__(self, "chances", frozen(self.chances, np.float64))

    @classmethod
    def per_arm(cls, contexts: Floats, n_arms: int, names: Sequence[str]) -> "Offers":
        """From one context a round, for a learner with a model for each arm."""
        rounds, size = contexts.shape
        check_offers(rounds, n_arms, n_arms * size)
        blocks = np.einsum("ka,tc->tkac", np.eye(n_arms), contexts).reshape(rounds, n_arms, -1)
        return cls(blocks, np.tile(np.arange(n_arms), (rounds, 1)), tuple(names))

    def take(self, rounds: slice | Ints) -> "Offers":
        """Those of these rounds."""
        chances = None if self.chances is None else self.chances[rounds]
        return Offers(self.vectors[rounds], self.arms[rounds], self.context, chances)

    def left_to(self, pulled: Ints, positions: Ints, is_ordered: bool = True) -> "Offers":
        """Take from each row of a slate the pulls before it or, with no order, all the others."""
        arms = self.arms.copy()
        for apart in range(1, int(positions.max()) + 1):
            later = np.flatnonzero(positions >= apart)
            for rows, others in ((later, later - apart), (later - apart, later))[: 2 - is_ordered]:
                arms[rows] = np.where(arms[rows] == pulled[others, None], -1, arms[rows])
        return replace(self, vectors=self.vectors * (arms >= 0)[..., None], arms=arms)

    def of_whole_slates(self, slots: Ints, positions: Ints) -> "Offers":
        """Undo `left_to`, for the pulls in these slots."""
        rows, vectors, arms = np.arange(len(slots)), self.vectors.copy(), self.arms.copy()
        heads = np.maximum(rows - positions, 0)
        vectors[heads, slots], arms[heads, slots] = vectors[rows, slots], arms[rows, slots]
        return replace(self, vectors=vectors[heads], arms=arms[heads])

    def mean_arms(self, ids: Sequence[str], features: Sequence[str] = ()) -> Arms:
        """Each arm, with its mean features over the rounds in which it was on offer."""
        from scipy.sparse import coo_array

        offered = self.arms >= 0
        rows, slots = self.arms[offered], np.flatnonzero(offered)
        members = coo_array((np.ones(len(rows)), (rows, slots)), (len(ids), offered.size))
        sums = members @ self.vectors.reshape(offered.size, -1)
        if self.context:
            features = [f"{arm}:{name}" for arm in ids for name in self.context]
        counts = np.maximum(np.bincount(rows, minlength=len(ids)), 1)
        return Arms(sums / counts[:, None], tuple(ids), tuple(features))

    def with_intercept(self) -> "Offers":
        """With a constant 1 as the last feature, or as the last of each arm's block."""
        rounds, slots, d = self.vectors.shape
        ones = (self.arms >= 0).astype(float)[..., None]
        if not self.context:
            check_offers(rounds, slots, d + 1)
            return replace(self, vectors=np.dstack([self.vectors, ones]))
        check_offers(rounds, slots, d + slots)
        blocks = [self.vectors.reshape(rounds, slots, slots, -1), (ones * np.eye(slots))[..., None]]
        vectors = np.concatenate(blocks, axis=3).reshape(rounds, slots, -1)
        return replace(self, vectors=vectors, context=(*self.context, INTERCEPT))

    def sizes(self) -> tuple[Floats, Ints]:
        """Give each feature's sum of squares, and the number of offers that have it."""
        counts = (self.arms >= 0).sum(axis=0)
        counts = np.repeat(counts, len(self.context)) if self.context else counts.sum()
        return np.einsum("tkd,tkd->d", self.vectors, self.vectors), counts


def default_prior(logs: Sequence[Offers], reach: float | None = None) -> str:
    """Under it, each feature adds as much to the variance of x · θ, whatever its unit.

    `reach` is the spread of x · θ. By default it is that of N(0, I/d) on offers of the norm 1.
    """
    totals, counts = map(sum, zip(*(offers.sizes() for offers in logs), strict=True))
    squares, size = totals / np.maximum(counts, 1), len(logs[0].context) or logs[0].vectors.shape[2]
    spreads = (reach or size**-0.5) / np.sqrt(size * np.where(squares > 0, squares, 1 / size))
    return f"Normal(0, [{', '.join(f'{spread:.3g}' for spread in spreads)}])"


def with_intercept(arms: Arms, offers: Offers | None) -> tuple[Arms, Offers | None]:
    """The same arms and offers with a constant feature, unless they have one of that name."""
    if INTERCEPT in (*arms.features, *(offers.context if offers else ())):
        return arms, offers
    features = (*arms.features, INTERCEPT)
    if offers is None:
        return Arms(np.column_stack([arms.vectors, np.ones(len(arms))]), arms.ids, features), None
    offers = offers.with_intercept()
    return offers.mean_arms(arms.ids, features), offers


def check_offers(rounds: int, slots: int, d: int) -> None:
    """Raises `InputError` beyond the limits, before anything of that size is made."""
    if not 1 <= d <= MAX_DIMENSION:
        raise InputError(
            f"θ would have {d} entries, and irlbench takes from 1 to {MAX_DIMENSION}. With a context, "
            "it has one for each arm and column; use fewer of either"
        )
    if slots > MAX_OFFERS:
        raise InputError(f"a round has {slots} offers, and the limit is {MAX_OFFERS}")
    if rounds * slots * d > MAX_ENTRIES:
        raise InputError(
            f"{rounds:,} rounds of {slots} offers with {d} features are over the limit of "
            f"{MAX_ENTRIES:,} numbers; use the log's first {MAX_ENTRIES // (slots * d):,} rounds"
        )
