"""Settings that nobody knows: the word `unknown`, or a prior, stands in the place of the number."""

from typing import NamedTuple

from irlbench.core.checks import check_between
from irlbench.core.errors import InputError

UNKNOWN = "unknown"
# The site of the intercepts that a learner fits and the log's features do not name, and their prior.
SPARE, SPARE_PRIOR = "intercept", "Normal(0, 0.5)"


class Unknown(NamedTuple):
    """The default prior of a setting, the value that stands in for it, and the range that it has.

    A setting that `scales` is in the unit of the rewards.
    """

    prior: str
    typical: float
    low: float = 0.0
    high: float = float("inf")
    scales: bool = False


UNKNOWNS = {
    "alpha": Unknown("LogNormal(-0.5, 1)", 0.6, scales=True),
    "scale": Unknown("LogNormal(-0.5, 1)", 0.6, scales=True),
    "temperature": Unknown("LogNormal(-2, 1)", 0.14, scales=True),
    "noise_sd": Unknown("LogNormal(-1.2, 1)", 0.3, scales=True),
    "baseline": Unknown("Normal(0, 0.5)", 0.0, -float("inf"), scales=True),
    "regularization": Unknown("LogNormal(0, 1.5)", 1.0),
    "width_floor": Unknown("LogNormal(-1, 1.5)", 0.4),
    "learning_rate": Unknown("LogNormal(-1.5, 1)", 0.2),
    "explore": Unknown("Beta(1, 5)", 0.1, high=1.0),
    "discount": Unknown("Beta(30, 1)", 0.98, high=1.0),
}


def is_prior(value: object) -> bool:
    """Whether a setting's value says that it is unknown."""
    return isinstance(value, str) or hasattr(value, "log_prob")


def check_setting(key: str, value: object, also: float | None = None) -> None:
    """A number inside the setting's range or equal to `also`, or else `unknown` or a prior."""
    known = UNKNOWNS[key.rpartition(".")[2]]
    if isinstance(value, str) and value != UNKNOWN and not value.strip().endswith(")"):
        raise InputError(
            f"{key} must be a number, `unknown`, or a prior such as {known.prior}; got {value!r}"
        )
    if not is_prior(value) and (value != also or isinstance(value, bool) or value is None):
        check_between(key, value, known.low, known.high)
