"""The schedule: which rounds a learner chose, and which rewards it had learnt from at each."""

from dataclasses import dataclass

import numpy as np

from irlbench.core.arrays import Bools
from irlbench.core.settings import setting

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

    def forced_rounds(self, slots: int) -> int:
        """Count the forced rounds, for so many offers in a round."""
        return slots if self.forced is None else self.forced

    def updates(self, rounds: int, slots: int) -> Bools:
        """Mark the rounds after which the learner takes in all the rewards that were waiting."""
        numbers = np.arange(1, rounds + 1)
        return (numbers % self.batch == 0) | (numbers == self.forced_rounds(slots))
