"""Checks on settings, whose messages name the key."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

from irlbench.core.errors import InputError

MAX_DRAWS = 10**6


def check_integer(key: str, value: object, least: int, most: float = math.inf) -> None:
    """Both ends are included."""
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if math.isinf(most) else f"from {least} to {most}"
        raise InputError(f"{key} must be a whole number {span}; got {value!r}")


def check_between(key: str, value: object, low: float, high: float = math.inf) -> None:
    """Both ends are excluded."""
    if not isinstance(value, Real) or isinstance(value, bool) or not low < float(value) < high:
        raise InputError(f"{key} must be a number in ({low:g}, {high:g}); got {value!r}")


def check_flag(key: str, value: object) -> None:
    """Only true and false pass."""
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false; got {value!r}")


def check_choice(key: str, value: object, choices: Iterable[str]) -> None:
    """The refusal lists the choices."""
    choices = list(choices)
    if value not in choices:
        raise InputError(
            f"unknown {key} {value!r}.{suggestion(str(value), choices)} "
            f"Choose from: {', '.join(choices) or 'none'}"
        )


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, if any is near."""
    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def check_draws(estimator: str, chains: object, draws: object, least_chains: int = 2) -> None:
    """R̂ needs two chains; independent draws need only one."""
    check_integer(f"{estimator}.chains", chains, least_chains, 64)
    check_integer(f"{estimator}.draws", draws, 10, MAX_DRAWS)
