"""Settings: what each means, the values that it takes, and its prior if nobody knows it.

A setting is declared once, as a dataclass field made by `setting`. In the place of a continuous
setting's number may stand the word `unknown`, or a prior.
"""

import math
from dataclasses import MISSING, field, fields, is_dataclass
from typing import Any, NamedTuple

from irlbench.core.checks import check_between, check_choice, check_flag, check_integer
from irlbench.core.errors import InputError

UNKNOWN = "unknown"
# The site of the intercepts that a learner fits and the log's features do not name, and their
# normal prior's spread.
SPARE, SPARE_SPREAD = "intercept", 0.5
# The value of a continuous setting: a number, `unknown` or a prior.
Value = Any


class Setting(NamedTuple):
    """The declaration of one setting.

    A `float` lies strictly between `low` and `high`, or is the `end` that is allowed. An `int` may
    be either end. Only a setting with a `prior` may be unknown, and `typical` then stands in for it.
    A setting that `scales` is measured in the unit of the rewards. Of one that `keeps_default`, most
    users do, so a log that does not state it is fitted both with the default and with it unknown.
    """

    meaning: str
    kind: type = float
    low: float = 0.0
    high: float = math.inf
    end: float | None = None
    choices: tuple[str, ...] = ()
    optional: bool = False
    prior: str = ""
    typical: float = 1.0
    scales: bool = False
    keeps_default: bool = False

    def check(self, key: str, value: object) -> None:
        """Raise an `InputError` that names the key, unless the setting may have this value."""
        if value is None and self.optional:
            return
        if self.choices:
            check_choice(key, value, self.choices)
        elif self.kind is list:
            if not isinstance(value, list | tuple) or not value:
                raise InputError(
                    f"{key} must be a list of numbers, such as [0.5,0.25]; got {value!r}"
                )
            for each in value:
                check_between(f"each of {key}", each, self.low, self.high)
        elif self.kind is bool:
            check_flag(key, value)
        elif self.kind is int:
            check_integer(key, value, int(self.low), self.high)
        elif self.prior and is_prior(value):
            if isinstance(value, str) and value != UNKNOWN and not value.strip().endswith(")"):
                raise InputError(
                    f"{key} must be a number, `unknown`, or a prior such as {self.prior}; got {value!r}"
                )
        elif value is None or isinstance(value, bool) or value != self.end:
            unless = "" if self.end is None else f", unless it is {self.end:g},"
            check_between(key + unless, value, self.low, self.high)

    def describe(self) -> str:
        """Give its meaning, its values and its prior, in words."""
        values = ""
        if self.choices:
            values = f"One of {', '.join(f'`{x}`' for x in self.choices)}."
        elif self.kind is int:
            values = f"A whole number from {self.low:g}."
        elif self.kind is float and math.isfinite(self.low):
            left, right = (
                "[" if self.end == self.low else "(",
                "]" if self.end == self.high else ")",
            )
            values = f"In {left}{self.low:g}, {self.high:g}{right}.".replace("inf", "∞")
        prior = f"`unknown` means {self.prior}." if self.prior else ""
        return " ".join(filter(None, [self.meaning, values, prior]))


NOISE = Setting(
    "The standard deviation of the reward noise.",
    prior="LogNormal(-1.2, 1)",
    typical=0.3,
    scales=True,
)
# It stands in for a noise level that is not stated, as an estimator that cannot infer one needs.
DEFAULT_NOISE = 0.2


def setting(meaning: str, default: Any = MISSING, **declaration: Any) -> Any:
    """Make a dataclass field that declares a setting. The keywords are those of `Setting`."""
    return field(default=default, metadata={"setting": Setting(meaning, **declaration)})


def declarations(*classes: type) -> dict[str, Setting]:
    """Collect the settings that the fields of these dataclasses declare."""
    # A subclass that only changes a default keeps its parent's declaration.
    family = (base for kind in classes for base in reversed(kind.__mro__) if is_dataclass(base))
    own = (each for base in family for each in fields(base))
    return {each.name: each.metadata["setting"] for each in own if "setting" in each.metadata}


def is_prior(value: object) -> bool:
    """Whether a setting's value says that it is unknown."""
    return isinstance(value, str) or hasattr(value, "log_prob")
