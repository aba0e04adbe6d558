"""The one place that decides, from the header and the keys, what each column of a log is."""

from typing import NamedTuple

import numpy as np

from irlbench.core import InputError, Learner
from irlbench.core.demonstration import NEEDS_FIXED_ARMS
from irlbench.io.layout import LOG_COLUMNS, Layout
from irlbench.io.reading import Reading

# This starts the key of each column that marks sessions.
SESSION = "session "
PROPENSITY_NAMES = ("propensity", "propensity_score", "pscore", "action_prob")
# The columns that each shape of log has, beside `arm` and `group`.
OF_PHASES = ("phase", "pulls", "eliminated", "cut_short")
OF_OFFERS = ("chosen", "available", "round", "timestamp", "propensity")
OF_STEPS = ("pulls", "eliminated", "leader", "challenger", "cut_short", *OF_OFFERS[2:])


class Columns(NamedTuple):
    """Positions in the file: of our columns, of stated features, and of the columns left over.

    If `open`, any of those that holds numbers may be a feature. If `per_arm`, the features are a
    context, for which each arm has its own θ. `runs` are those of `ours` that tell groups and sessions apart.
    """

    ours: dict[str, int]
    numbers: dict[str, int]
    categories: dict[str, int]
    others: dict[int, str]
    open: bool
    per_arm: bool
    has_unordered_slates: bool

    @property
    def runs(self) -> list[str]:
        return [key for key in self.ours if key == "group" or key.startswith(SESSION)]


def log_columns(reading: Reading, layout: Layout, learner: Learner, has_features: bool) -> Columns:
    """Decide on the columns. `has_features` says that an arms' file describes the arms."""
    label, found = reading.start.label, _named(reading, layout)
    offers = "chosen" in found and not (learner.in_phases and {"phase", "pulls"} <= set(found))
    categories = () if has_features else layout.categories
    per_arm = bool(layout.context or (categories and not offers))
    if (offers or per_arm) and not learner.takes_offers:
        raise InputError(
            f"{label} has a context or a column `chosen`, and {learner.name} {NEEDS_FIXED_ARMS}"
        )
    if not (learner.in_phases or offers) and {"phase", "eliminated"} <= set(found):
        raise InputError(f"{label} has phases and eliminations, which {learner.name} has not")
    if layout.features and not has_features and (per_arm or not offers):
        raise InputError(
            f"data.features describes offers or an arms' file. For columns of {label} that describe "
            "each round, write data.context alone"
        )
    shape: tuple[str, ...] = (
        OF_OFFERS if offers else OF_PHASES if learner.in_phases and "phase" in found else OF_STEPS
    )
    if "available" in layout.columns and not offers:
        raise InputError("data.columns.available needs a row for each offer, and a column `chosen`")
    if offers and "round" not in found:
        raise InputError(f"{label} has a column `chosen`, so it needs a column `round` too")
    if learner.maximises:
        shape += ("model_version", "pdrop", "skip_learn")
    elif layout.session_columns:
        raise InputError(
            f"sessions need a learner that maximises its reward, which {learner.name} does not; "
            "name the column as data.columns.group"
        )
    sessions = {SESSION + name: reading.take([name], "session") for name in layout.session_columns}
    has_slates = learner.maximises and _has_slates(reading, found, sessions)
    if has_slates:
        shape = (*(key for key in shape if key not in ("propensity", "pulls")), "position")
    ours = {
        key: reading.take([name], key)
        for key, name in found.items()
        if key in ("arm", "group", *shape)
    }
    ours |= sessions
    if layout.order not in (None, "file"):
        ours["order"] = reading.take([str(layout.order)], "order")
    named = layout.context or (offers and not has_features and layout.features) or ()
    use = "context" if per_arm else "feature"
    numbers = {name: reading.take([name], use) for name in named if name not in categories}
    levels = {name: reading.take([name], "category") for name in categories}
    is_open = offers and not (has_features or per_arm) and layout.features is None
    is_unordered = has_slates and "position" not in ours
    if is_unordered:
        _refuse_runs_as_slates(reading, ours)
    return Columns(ours, numbers, levels, reading.undecided(), is_open, per_arm, is_unordered)


def _has_slates(reading: Reading, found: dict[str, str], sessions: dict[str, int]) -> bool:
    """Whether some early round has several positions or, with none, most have several chosen offers."""
    if "round" not in found or not {"position", "chosen"} & set(found):
        return False
    keys = [key for key in ("group", "round", "chosen") if key in found]
    places = {key: reading.start.names.index(found[key]) for key in keys} | sessions
    start = reading.start.pick(places)
    shown = start.flags("chosen", blank="no") if "chosen" in found else np.ones(len(start), bool)
    codes = np.array([start.coded(key)[0] for key in places if key != "chosen"])
    if "position" in found:
        return np.unique(codes[:, shown], axis=1).shape[1] < shown.sum()
    # Rows of one round that lie apart are more likely two runs.
    stretches = np.cumsum(np.diff(codes, prepend=-1).any(axis=0)) - 1
    return bool(np.mean(np.bincount(stretches, shown) > 1) > 0.5)


def _refuse_runs_as_slates(reading: Reading, ours: dict[str, int]) -> None:
    """Several learners' rows, sorted by round, also have several chosen offers in each."""
    start = reading.start.pick(ours)
    chosen, rounds = start.flags("chosen", blank="no"), start.coded("round")[0]
    for index, name in reading.undecided().items():
        values = reading.start.pick({name: index}).coded(name)[0]
        # The sample may end inside a round.
        parts = np.unique([rounds, values], axis=1, return_inverse=True)[1].ravel()
        if (
            np.bincount(parts, chosen)[parts[rounds != rounds[-1]]] == 1
        ).all() and not chosen.all():
            raise InputError(
                f"{start.label} has several chosen offers a round, but one for each value of {name}. "
                "Name that column as data.columns.group or, if these are slates, add a column `position`"
            )


def _named(reading: Reading, layout: Layout) -> dict[str, str]:
    """The file's name for each of our columns. One that a key names for another use is not ours."""
    stated = layout.named
    features = [*layout.context, *(layout.features or ()), *layout.categories]
    found = {}
    for ours in LOG_COLUMNS:
        names, taken = [*(PROPENSITY_NAMES if ours == "propensity" else [ours])], stated
        if ours == "arm":
            names, taken = layout.id_names("arm"), []
        elif ours in layout.columns:
            names, taken = [*filter(None, [layout.columns[ours]])], []
        elif ours not in ("round", "timestamp"):
            taken = stated + features
        elif ours == "round":
            taken = [name for name in stated if name != layout.columns.get("timestamp")]
        index = reading.find(names, bool(names) and (ours == "arm" or ours in layout.columns))
        if index is not None and all(index != reading.find([x], False) for x in taken):
            found[ours] = reading.start.names[index]
    return found


def has_offers(reading: Reading, layout: Layout) -> bool:
    """Tell whether the log has a row for each offer."""
    return "chosen" in _named(reading, layout)
