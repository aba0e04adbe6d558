"""The learners that could be mistaken for a stated one, which a wider model tries in its place."""

from dataclasses import fields, replace
from typing import Any

from irlbench.core import Demonstration
from irlbench.core.unknowns import UNKNOWN, UNKNOWNS
from irlbench.learners.auto import FAMILIES
from irlbench.learners.online.rule import OnlineRule

# These describe the circumstances of a log, and hold for its learner's neighbours too.
KEPT = ("batch", "forced", "intercept", "rewards", "baseline")
BATCH_FACTORS = (0.2, 0.5, 2, 5)


def neighbours(demonstration: Demonstration) -> list[Demonstration]:
    """The log under each of them. What is `unknown` has a first guess in its place."""
    learner: Any = demonstration.learner
    if not isinstance(learner, OnlineRule):
        return []
    kept = {key: getattr(learner, key) for key in KEPT}
    found = []
    for kind, settings in FAMILIES:
        if isinstance(learner, kind):
            continue
        other = kind(**{"explore": UNKNOWN, **settings, **kept, "ties": "random"})
        each = replace(demonstration, learner=other, noise_sd=UNKNOWN)  # type: ignore[arg-type]
        # The typical settings suit rewards of unit size.
        unit = demonstration.noise_sd / UNKNOWNS["noise_sd"].typical
        guesses = {key: UNKNOWNS[key].typical * unit for key in settings if UNKNOWNS[key].scales}
        other = replace(each.learner, **guesses)  # type: ignore[type-var]
        found.append(replace(each, learner=other, noise_sd=demonstration.noise_sd))
    return found + [demonstration.with_settings(change) for change in _variants(demonstration)]


def _variants(demonstration: Demonstration) -> list[dict[str, object]]:
    """Changes to the settings that are not continuous."""
    learner: Any = demonstration.learner
    changes: list[dict[str, object]] = []
    if learner.batch > 1:
        changes += [{"batch": max(round(learner.batch * x), 1)} for x in BATCH_FACTORS]
    per_arm = demonstration.offers is not None and bool(demonstration.offers.context)
    has_draw = "shared_draw" in {field.name for field in fields(learner)}
    if has_draw and per_arm and not learner.spare_entries(demonstration):
        changes.append({"shared_draw": not learner.shared_draw})
    return changes
