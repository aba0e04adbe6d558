"""The schedule: which rounds a learner chose, and which rewards it had learnt from at each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irlbench.core import StepLog
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.core.settings import Value, setting

MAX_HORIZON = 500_000_000


class History(NamedTuple):
    """Each pull's round, from 1, and the rest of what a `StepLog` may say of it."""

    numbers: Ints
    versions: Ints | None = None
    positions: Ints | None = None
    weights: Floats | None = None

    @classmethod
    def of(cls, log: StepLog) -> "History":
        """Take that of a log."""
        return cls(log.round_numbers, log.versions, log.positions, log.weights)

    def remaining(self, rounds_before: int = 0) -> Floats:
        """Give the share of the log's time that is left at each pull. So many rounds are no part of it."""
        first, last = self.numbers[0] + rounds_before, self.numbers[-1]
        return ((last - self.numbers) / max(last - first, 1)).clip(0, 1)


@dataclass(frozen=True)
class Schedule:
    """Compiled code never sees it, but only the arrays that it gives."""

    horizon: int = setting("The most rounds.", kind=int, low=1, high=MAX_HORIZON)
    batch: int = setting(
        "It learns only after every nth round, and after the forced ones.", kind=int, low=1
    )
    forced: int | None = setting(
        "It did not choose the first n rounds. `null` is one for each offer.",
        kind=int,
        optional=True,
    )
    rounds_before: Value = setting(
        "The rounds that it had learnt from before the log's first.",
        default=0.0,
        end=0.0,
        prior="LogNormal(8, 2)",
        typical=3000.0,
        keeps_default=True,
    )
    sample_rate: Value = setting(
        "The share of its rounds that the log holds. In a simulation, `horizon` counts those.",
        default=1.0,
        high=1.0,
        end=1.0,
        prior="Beta(2, 4)",
        typical=0.3,
        keeps_default=True,
    )
    warm_start: bool = setting(
        "The `rounds_before` were uniform pulls, and not its own choices.", default=False, kind=bool
    )
    slate: int = setting(
        "In a simulation, the arms that it shows in each round.", default=1, kind=int, low=1
    )
    versions: int = setting(
        "In a simulation, it is retrained so many times, at random rounds. 0 leaves that to `batch`.",
        default=0,
        kind=int,
    )
    sessions: int = setting(
        "In a simulation, its runs. The first is scored, and the others draw θ from the prior.",
        default=1,
        kind=int,
        low=1,
        high=10_000,
    )

    def history(self, length: int, rng: np.random.Generator) -> "History":
        """Draw that of a simulation of so many rounds."""
        numbers = np.repeat(np.arange(1, length + 1), self.slate)
        positions = np.tile(np.arange(self.slate), length) if self.slate > 1 else None
        if not self.versions:
            return History(numbers, None, positions)
        # The first model is blank, so it is soon replaced.
        later = rng.spawn(1)[0].permutation(np.arange(2, length + 1))[: self.versions - 1]
        ends = np.sort(np.append(max(self.forced or 0, 1), later))
        return History(numbers, np.searchsorted(ends, numbers), positions)

    @property
    def rounds_played(self) -> int:
        """Count the rounds of a run whose log has `horizon` of them."""
        return round(self.rounds_before) + round(self.horizon / self.sample_rate)

    def logged_rounds(self, rng: np.random.Generator) -> Ints:
        """Draw those of such a run that its log holds, from 0."""
        before = round(self.rounds_before)
        return before + np.sort(
            rng.choice(self.rounds_played - before, self.horizon, replace=False)
        )

    def forced_rounds(self, slots: int) -> int:
        """Count the forced rounds, for so many offers in a round."""
        return slots if self.forced is None else self.forced

    def updates(self, numbers: Ints, slots: int) -> Bools:
        """Mark the pulls, of rounds with these numbers, after which it takes in all waiting rewards."""
        following, forced = np.append(numbers[1:], numbers[-1] + 1), self.forced_rounds(slots)
        ends_batch = (following - 1) // self.batch > (numbers - 1) // self.batch
        return ends_batch | ((numbers <= forced) & (forced < following))
