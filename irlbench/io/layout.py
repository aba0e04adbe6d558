"""How a user's columns map onto irlbench's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from irlbench.core import InputError
from irlbench.core.checks import check_choice, check_flag

LOG_COLUMNS = (
    *("arm", "phase", "pulls", "eliminated", "leader", "challenger", "timestamp", "group"),
    *("cut_short", "round", "chosen", "available", "propensity", "model_version", "position"),
    *("pdrop", "skip_learn"),
)
REWARDS = ("reward", "rewards")
# In a log, these are outcomes too, unless every offer has one.
OUTCOMES = {
    *(*REWARDS, "cost", "costs", "click", "clicks", "clicked"),
    *("conversion", "converted", "loss", "payoff", "outcome"),
}


@dataclass(frozen=True)
class Layout:
    """How to read your files, where they do not say it themselves.

    `columns` maps our names to yours, or to None for a column that only has our name. `id` is for
    an arms' file that differs from the log, and `session` may list several columns.

    `features` and `categories` pick columns of the arms'
    file or, if that has no features, of the log. `context` names the log's columns that a learner
    with a model for each arm saw. `order` is `file`, or the column that orders the rows.

    `repair` lets an arm come back after its elimination, and lets rounds be missing. `interactions`
    are Vowpal Wabbit's `-q` pairs, such as `UA`.
    """

    columns: Mapping[str, Any] = field(default_factory=dict)
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    time_format: str | None = None
    repair: bool = False
    context: Sequence[str] = ()
    interactions: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None
    order: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise InputError(
                "data.columns must map our names to yours, as in data.columns.arm=item"
            )
        for ours in self.columns:
            check_choice("key of data.columns", ours, ["id", "session", *LOG_COLUMNS])
        columns: dict[str, Any] = {k: v if v is None else str(v) for k, v in self.columns.items()}
        if isinstance(names := self.columns.get("session"), list | tuple):
            columns["session"] = list(map(str, names))
        object.__setattr__(self, "columns", columns)
        for key in ("features", "categories", "context", "interactions"):
            names = getattr(self, key) if key == "features" else getattr(self, key) or ()
            if names is not None:
                names = names if isinstance(names, list | tuple) else [names]
                object.__setattr__(self, key, list(map(str, names)))
        check_flag("data.repair", self.repair)
        if self.decimal is not None:
            check_choice("data.decimal", self.decimal, ["point", "comma"])
        if self.encoding is not None:
            object.__setattr__(self, "encoding", _encoding(str(self.encoding)))
        if self.time_format:
            _check_time_format(self.time_format)
        for name in (*self.named, *(self.features or ()), *self.categories, self.order):
            if column_key(str(name)) in REWARDS:
                raise InputError(f"the column {name!r} holds rewards, which are never used")
        for name in self.context:
            if (key := column_key(name)) in OUTCOMES or key.endswith(REWARDS):
                raise InputError(
                    f"the column {name!r} holds rewards or costs, which are never used"
                )
        if any(len(pair) != 2 for pair in self.interactions):
            raise InputError(
                "data.interactions must be pairs of namespaces' first letters, such as [UA]"
            )

    @property
    def session_columns(self) -> list[str]:
        """The columns that tell a group's sessions apart."""
        names = self.columns.get("session") or []
        return [names] if isinstance(names, str) else names

    @property
    def named(self) -> list[str]:
        """All the user's names in `columns`."""
        others = (name for key, name in self.columns.items() if name and key != "session")
        return [*others, *self.session_columns]

    def id_names(self, *keys: str) -> list[str]:
        """The names that a column of arms' ids may have, the user's first."""
        return [*filter(None, map(self.columns.get, keys)), "arm"]


def column_key(name: str) -> str:
    """Remove a name's case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]", "", name).lower()


def _encoding(name: str) -> str:
    try:
        "arm".encode(name)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"data.encoding={name} is no encoding of text; write one such as cp1251 or shift_jis"
        ) from error
    return name


def _check_time_format(form: object) -> None:
    import pandas as pd

    try:
        pd.to_datetime(["?"], format=form, errors="coerce")
    except (ValueError, TypeError, re.error) as error:
        raise InputError(
            f"data.time_format={form!r} cannot be used ({error}); write one such as '%Y-%m-%d %H:%M'"
        ) from error
