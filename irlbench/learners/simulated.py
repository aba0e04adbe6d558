"""A learner whose rewards irlbench draws, so that they may follow any of the laws in `core.noise`."""

from copy import copy
from typing import Self

from irlbench.core import Demonstration, InputError, Learner
from irlbench.core.noise import BINARY, EVEN_CHANCE
from irlbench.core.settings import Setting

# Those of a learner that eliminates or searches.
REWARDS = Setting(
    "`binary` is for clicks, whose chance is ½ + x · θ, cut to [0, 1].",
    choices=("gaussian", "binary"),
)


class SimulatedLearner(Learner):
    """The law of the noise is the world's, and no setting: an observer is never told of it."""

    rewards = "gaussian"

    @property
    def noise(self) -> str:
        """The name of the law of the noise that is added to a mean."""
        return str(vars(self).get("_noise", "gaussian"))

    @property
    def reward_law(self) -> str:
        """`binary`, or else the `noise`."""
        return BINARY if self.rewards == BINARY else self.noise

    def with_log_defaults(self, demonstration: Demonstration) -> Demonstration:
        """The noise of a click is taken for the most that it can be."""
        is_binary = self.rewards == BINARY
        return (
            demonstration.with_settings({"noise_sd": EVEN_CHANCE}) if is_binary else demonstration
        )

    def facing(self, noise: str) -> Self:
        if self.rewards != "gaussian" and noise != "gaussian":
            raise InputError(
                f"{self.rewards} rewards bring their own noise, so they cannot take noise={noise}"
            )
        twin = copy(self)
        vars(twin)["_noise"] = noise
        return twin
