"""Which numbers in a log of offers describe the offers, and which follow from the choice."""

import re

import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.io.layout import LOG_COLUMNS, OUTCOMES
from irlbench.io.reading import words

# Words for what a learner works out, and for what a logger keeps track of.
# A name with one of the first is in doubt, and so is one that has only the others.
SURELY_WORKED_OUT = {
    *(
        "probability",
        "prob",
        "proba",
        "propensities",
        "rank",
        "ranking",
        "position",
        "ucb",
        "logit",
    ),
    *("prediction", "predicted", "pred", "utility"),
}
WORKED_OUT = SURELY_WORKED_OUT | {
    "score",
    "scores",
    "pos",
    "slot",
    "estimate",
    "estimated",
    "bonus",
}
KEPT_TRACK_OF = {
    *(*LOG_COLUMNS, "index", "row", "session", "user", "subject", "participant", "block", "trial"),
    *("step", "batch", "episode", "iteration", "run", "seed", "version", "ts", "date", "epoch"),
}
QUALIFIERS = {"model", "policy", "final", "raw", "no", "nr", "num", "number", "value"}
# Patterns are sought in logs of at least the first number of rounds, and in at most the second.
LEAST_ROUNDS, MOST_ROUNDS = 10, 20_000
TOO_UNLIKELY = 1e-3


def may_be_left_out(name: str) -> bool:
    """Tell whether a name is that of an outcome, or of something that a logger keeps track of."""
    return bool(set(words(name)) & OUTCOMES) or _is_bookkeeping(set(words(name)))


def why_left_out(name: str, values: Floats, rounds: Ints, chosen: Bools) -> str | None:
    """Say why a column is surely no feature. Its missing values are NaN."""
    if np.isnan(values[~chosen]).all():
        return "only chosen offers have it"
    if may_be_left_out(name):
        values = np.nan_to_num(values)
        if set(words(name)) & OUTCOMES and not values[~chosen].any():
            return "it is an outcome, which only chosen offers have"
        if (values == values[chosen][rounds]).all():
            return "it is about the round, and the same for all its offers"
    return None


def refuse_doubtful(label: str, columns: dict[str, Floats], rounds: Ints, chosen: Bools) -> None:
    """Refuse a column that would be a feature, but may be the learner's output or an outcome."""
    early, skills, doubts = rounds < MOST_ROUNDS, {}, {}
    for name, values in columns.items():
        said = words(name)
        if "".join(said) in OUTCOMES or "reward" in name.lower():
            doubts[name] = "is named like an outcome"
        elif {"avail", "available", "availability", "eligible"} & set(said):
            doubts[name] = "is named like a mark of what was on offer (data.columns.available)"
        elif _is_bookkeeping(set(said)) or SURELY_WORKED_OUT & set(said) or said == ["q", "value"]:
            doubts[name] = "is named like something that the learner or its logger worked out"
        if rounds.max() + 1 < LEAST_ROUNDS:
            continue
        skills[name], chance = max(
            _foretells(sign * values[early], rounds[early], chosen[early]) for sign in (1, -1)
        )
        if values.any() and not values[~chosen].any():
            doubts[name] = "is 0 on every row that was not chosen, so it looks like an outcome"
        elif chance < TOO_UNLIKELY and len(columns) > 1:
            doubts[name] = (
                "is at its highest, or its lowest, on every chosen offer, like the learner's own "
                "score, or like a mark of what was on offer (data.columns.available)"
            )
        elif (
            values[0] != values[-1] and (np.diff(values) >= 0).all() and len(set(values[early])) > 5
        ):
            doubts[name] = "only rises, like a time or a count"
    best = max(skills.keys() - doubts.keys(), key=skills.__getitem__, default="")
    if WORKED_OUT & set(words(best)):
        doubts.setdefault(best, "foretells the choices best, and is named like the learner's score")
    if doubts:
        said = [f"{name} {doubt}" for name, doubt in doubts.items()]
        others = ",".join(
            dict.fromkeys(re.sub(r"\[\d+\]$", "", x) for x in columns if x not in doubts)
        )
        raise InputError(
            f"{label}: {'; '.join(said)[:600]}. Name the features, as in "
            f"'data.features=[{others or '...'}]', "
            f"and add {', '.join(doubts)} only if the learner saw that before it chose"
        )


def _is_bookkeeping(said: set[str]) -> bool:
    return bool(said - QUALIFIERS) and said - QUALIFIERS <= WORKED_OUT | KEPT_TRACK_OF


def _foretells(values: Floats, rounds: Ints, chosen: Bools) -> tuple[float, float]:
    """How often picking a round's highest value is right, and, if it always is, the chance of that."""
    highest = np.full(rounds.max() + 1, -np.inf)
    np.maximum.at(highest, rounds, values)
    top = values == highest[rounds]
    ties = np.bincount(rounds, top)
    chance = np.prod(ties / np.bincount(rounds)) if top[chosen].all() else 1.0
    return float(np.mean(top[chosen] / ties[rounds[chosen]])), float(chance)
