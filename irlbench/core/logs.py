"""The two shapes of a log: by phase, and by round."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irlbench.core.arrays import Bools, Floats, Ints, frozen
from irlbench.core.errors import InputError, Unsupported
from irlbench.core.offers import Offers

HISTORY = {"numbers": np.int64, "versions": np.int64, "positions": np.int64, "weights": np.float64}
# Counting widens the indices, so it takes this many at a time.
COUNTED_AT_ONCE = 1_000_000
# No horizon that is allowed lasts longer.
MAX_LOGGED_PHASES = 30
MAX_ROUNDS = 500_000_000


@dataclass(frozen=True, eq=False)
class PhaseLog:
    """Pulls and eliminations, each with a row a phase and a column an arm.

    `eliminated` is None when only the pulls were seen. `cut_short` says that the last phase
    stopped before its decision, so that its lack of eliminations is no evidence.
    """

    pulls: Ints
    eliminated: Bools | None = None
    cut_short: bool = False

    def __post_init__(self) -> None:
        pulls = frozen(self.pulls, np.int64)
        if pulls.ndim != 2 or pulls.size == 0 or (pulls < 0).any() or not pulls.any(axis=1).all():
            raise InputError(
                "pulls must be counts of shape (phases, arms), with some in each phase"
            )
        object.__setattr__(self, "pulls", pulls)
        if self.eliminated is None:
            return
        eliminated = frozen(self.eliminated, np.bool_)
        if eliminated.shape != pulls.shape:
            raise InputError("eliminated must have the same shape as pulls")
        object.__setattr__(self, "eliminated", eliminated)
        if (eliminated & ~self.active).any():
            raise InputError("an arm is eliminated a second time")
        if self.cut_short and eliminated[-1].any():
            raise InputError("a phase that was cut short cannot eliminate an arm")

    @property
    def phases(self) -> int:
        """The number of phases, an unfinished one included."""
        return len(self.pulls)

    @property
    def n_arms(self) -> int:
        """The number of arms, pulled or not."""
        return int(self.pulls.shape[1])

    @property
    def finished_phases(self) -> int:
        """The number of phases that reached their decision."""
        return self.phases - self.cut_short

    @property
    def rounds(self) -> int:
        """The number of pulls in all."""
        return int(self.pulls.sum())

    @property
    def counts(self) -> Ints:
        """Each arm's pulls in all."""
        return self.pulls.sum(axis=0)

    @property
    def final_counts(self) -> Ints:
        """Each arm's pulls at the end of the log."""
        return self.pulls[-1]

    @property
    def has_decisions(self) -> bool:
        """Whether the log shows more than the pulls."""
        return self.eliminated is not None

    def first(self, phases: int) -> "PhaseLog":
        """The log's start."""
        eliminated = None if self.eliminated is None else self.eliminated[:phases]
        return PhaseLog(self.pulls[:phases], eliminated, self.cut_short and phases >= self.phases)

    def pulls_alone(self) -> "PhaseLog":
        """The same log without its decisions."""
        return replace(self, eliminated=None)

    @property
    def active(self) -> Bools:
        """Which arms were in play at the start of each phase."""
        eliminated = self.require_eliminations()
        active = np.ones(eliminated.shape, dtype=bool)
        for phase in range(1, len(active)):
            active[phase] = active[phase - 1] & ~eliminated[phase - 1]
        return active

    @property
    def survived(self) -> Bools:
        """Which arms were still in play at the end of each phase."""
        return self.active & ~self.require_eliminations()

    def require_eliminations(self) -> Bools:
        """The eliminations, for an estimator that cannot do without them."""
        if self.eliminated is None:
            raise Unsupported("needs the eliminations, and this log has pulls alone")
        return self.eliminated


@dataclass(frozen=True, eq=False)
class StepLog:
    """The row of the arm pulled in each round, in the smallest integers that hold it.

    `pairs` has each round's leader and challenger, or −1 twice before the learner has any. It is
    None when only the pulls were seen. `cut_short` says that a horizon ended the run, and not the
    learner's stopping rule. With `offers`, the features change from round to round. `propensities`
    has the logged chance of each pull, or NaN.

    A real system's log may say more of each pull. `numbers` is the learner's own count of
    its rounds, from 1, where the log lacks some. It was retrained just where `versions` rise. A slate
    is a row for each of its `positions`, from 0, among the offers that are left. `weights` counts the
    rounds that a row stands for, which is 0 if the learner did not learn from it.
    """

    pulled: NDArray[Any]
    n_arms: int
    pairs: NDArray[Any] | None = None
    cut_short: bool = False
    offers: Offers | None = None
    propensities: Floats | None = None
    numbers: Ints | None = None
    versions: Ints | None = None
    positions: Ints | None = None
    weights: Floats | None = None

    def __post_init__(self) -> None:
        pulled = np.asarray(self.pulled)
        if pulled.ndim != 1 or not _are_rows(pulled, 0, self.n_arms):
            raise InputError(f"pulled must list at least one row, from 0 to {self.n_arms - 1}")
        object.__setattr__(self, "pulled", frozen(pulled, row_type(self.n_arms)))
        if self.offers is not None and (
            len(self.offers.arms) != len(pulled)
            or ((self.offers.arms == pulled[:, None]).sum(axis=1) != 1).any()
        ):
            raise InputError("each round's pull must be exactly one of that round's offers")
        if self.propensities is not None:
            chances = frozen(self.propensities, np.float64)
            if chances.shape != pulled.shape or ((chances <= 0) | (chances > 1)).any():
                raise InputError(
                    "propensities must have a chance in (0, 1], or NaN, for each round"
                )
            object.__setattr__(self, "propensities", chances)
        for name, kind in HISTORY.items():
            if (values := getattr(self, name)) is not None:
                if np.shape(values) != pulled.shape:
                    raise InputError(f"{name} must have a number for each pull")
                object.__setattr__(self, name, frozen(values, kind))
        if self.pairs is None:
            return
        pairs = np.asarray(self.pairs)
        if pairs.shape != (len(pulled), 2) or not _are_rows(pairs, -1, self.n_arms):
            raise InputError("pairs must hold the rows of a leader and a challenger for each round")
        object.__setattr__(self, "pairs", frozen(pairs, row_type(self.n_arms)))

    @property
    def rounds(self) -> int:
        """The number of pulls in all."""
        return len(self.pulled)

    @property
    def history(self) -> list[Any]:
        """`numbers`, `versions`, `positions` and `weights`."""
        return [getattr(self, name) for name in HISTORY]

    @property
    def round_numbers(self) -> Ints:
        """The round of each pull, from 1."""
        if self.numbers is not None:
            return self.numbers
        return (
            np.arange(1, self.rounds + 1)
            if self.positions is None
            else np.cumsum(self.positions == 0)
        )

    @property
    def has_unordered_slates(self) -> bool:
        """Whether each pull of a slate is known only to have beaten the offers that were not chosen."""
        if self.positions is None or self.offers is None:
            return False
        later = np.flatnonzero(self.positions[1:])
        return bool((self.offers.arms[later, self.slots[later + 1]] < 0).any())

    @property
    def slots(self) -> Ints:
        """The place of each round's pull among its offers. With fixed arms, that is its row."""
        if self.offers is None:
            return self.pulled.astype(np.int64)
        return (self.offers.arms == self.pulled[:, None]).argmax(axis=1)

    @cached_property
    def counts(self) -> Ints:
        """Each arm's pulls in all."""
        return frozen(self.counts_between(0, self.rounds), np.int64)

    @property
    def final_counts(self) -> Ints:
        """Each arm's pulls in the last tenth of the rounds."""
        return self.counts_between(9 * self.rounds // 10, self.rounds)

    def counts_between(self, start: int, end: int) -> Ints:
        """Each arm's pulls in these rounds, which count from 0."""
        counts = np.zeros(self.n_arms, dtype=np.int64)
        for first in range(start, end, COUNTED_AT_ONCE):
            part = self.pulled[first : min(first + COUNTED_AT_ONCE, end)]
            counts += np.bincount(part, minlength=self.n_arms)
        return counts

    def counts_before(self, rounds: Ints) -> Ints:
        """Each arm's pulls among the first so many, for an increasing list of lengths."""
        spans = zip([0, *rounds[:-1]], rounds, strict=True)
        return np.cumsum([self.counts_between(*span) for span in spans], axis=0)

    def last_rounds(self, rows: NDArray[Any]) -> Ints:
        """The last round, from 0, at which each arm is in a column of this log, or else −1."""
        last = np.full(self.n_arms + 1, -1)
        for first in range(0, self.rounds, COUNTED_AT_ONCE):
            part = rows[first : first + COUNTED_AT_ONCE]
            np.maximum.at(last, part, first + np.arange(len(part)))
        return last[:-1]

    @property
    def has_decisions(self) -> bool:
        """Whether the log shows more than the pulls."""
        return self.pairs is not None

    def first(self, rounds: int) -> "StepLog":
        """The log's start."""
        return replace(
            self.take(slice(rounds)), cut_short=bool(self.cut_short or rounds < self.rounds)
        )

    def take(self, rounds: slice | Ints) -> "StepLog":
        """These rounds, as if there had been no others."""
        return StepLog(
            self.pulled[rounds],
            self.n_arms,
            None if self.pairs is None else self.pairs[rounds],
            self.cut_short,
            None if self.offers is None else self.offers.take(rounds),
            None if self.propensities is None else self.propensities[rounds],
            *(None if values is None else values[rounds] for values in self.history),
        )

    def pulls_alone(self) -> "StepLog":
        """The same log without its decisions."""
        return replace(self, pairs=None) if self.has_decisions else self


def row_type(n_arms: int) -> np.dtype:
    """The smallest integers that hold each arm's row, and −1."""
    return np.min_scalar_type(-n_arms)


def _are_rows(values: NDArray[Any], least: int, n_arms: int) -> bool:
    whole = values.size > 0 and values.dtype.kind in "iu"
    return bool(whole and least <= values.min() and int(values.max()) < n_arms)
