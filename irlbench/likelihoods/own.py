"""The likelihood that a user wrote for their own learner."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from irlbench.core import Demonstration, Likelihood
from irlbench.core.arrays import Array
from irlbench.core.likelihood import Settings


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnLikelihood(Likelihood):
    """A user's `log_likelihood(demonstration, theta)`, which may take `noise_sd` too."""

    function: Callable[..., Array]
    demonstration: Demonstration

    def smooth(self, theta: Array, settings: Settings) -> Array:
        stated = dict.fromkeys(self.free, self.demonstration.noise_sd)
        return self.function(self.demonstration, theta, **stated | dict(settings)).ravel()


def own_likelihood(demonstration: Demonstration) -> OwnLikelihood | None:
    """Wrap the learner's `log_likelihood`, if it has one."""
    function = getattr(demonstration.learner, "log_likelihood", None)
    if function is None:
        return None
    free = ("noise_sd",) if "noise_sd" in inspect.signature(function).parameters else ()
    return OwnLikelihood(function=function, demonstration=demonstration, free=free)
