"""The schedule: which rounds a learner chose, and which rewards it had learnt from at each."""

from dataclasses import dataclass

import numpy as np

from irlbench.core.arrays import Bools, Ints
from irlbench.core.settings import Value, setting

MAX_HORIZON = 500_000_000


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
        prior="LogNormal(6.5, 1.5)",
        typical=1000.0,
        keeps_default=True,
    )
    sample_rate: Value = setting(
        "The share of its rounds that the log holds.",
        default=1.0,
        high=1.0,
        end=1.0,
        prior="Beta(2, 4)",
        typical=0.3,
        keeps_default=True,
    )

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
