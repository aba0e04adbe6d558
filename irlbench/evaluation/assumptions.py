"""What every model check takes for granted."""

from typing import Any, NamedTuple

# The chance that the posterior predictive check refuses a true log is at most this.
LEVEL = 0.002


class Assumptions(NamedTuple):
    """What an estimator assumes beyond the learner, which the check then assumes too."""

    prior: Any = None
    noise_prior: Any = None
    tolerates_errors: bool | None = None

    @classmethod
    def of(cls, estimator: Any) -> "Assumptions":
        """A plug-in may mean something else by these names."""
        own = type(estimator).__module__.startswith("irlbench.")
        return cls(*(getattr(estimator, key, None) for key in cls._fields)) if own else cls()


def too_unlikely(noise_sd: float) -> str:
    """The end of the message for a log that some θ explains, but only with too much noise."""
    return (
        f"more noise than noise_sd={noise_sd} gives (posterior predictive p < {LEVEL}); that, the "
        "learner's settings or the prior may be misstated"
    )
