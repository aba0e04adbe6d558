"""How a user's columns map onto irlbench's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from irlbench.core import InputError
from irlbench.core.checks import check_choice, check_flag, suggestion
from irlbench.io.sources import Source, column_key

LOG_COLUMNS = (
    *("arm", "phase", "pulls", "eliminated", "leader", "challenger"),
    *("timestamp", "group", "cut_short", "round", "chosen", "propensity"),
)
PROPENSITY_NAMES = ("propensity", "propensity_score", "pscore", "action_prob")
INDEX_NAME = re.compile(r"Unnamed: .*|\.\.\.\d+|_c0|__index_level_\d+__")
REWARD_KEYS = ("reward", "rewards")
# In a log, these are outcomes too. In the arms' file, a cost may well be a feature.
OUTCOME_KEYS = (
    *(*REWARD_KEYS, "cost", "costs", "click", "clicks", "clicked"),
    *("conversion", "converted", "loss", "payoff", "outcome"),
)


@dataclass(frozen=True)
class Layout:
    """`columns` maps our names to the user's; `id` is for an arms' file that differs from the log.

    `features` and `categories` pick the arms' columns. `repair` lets an arm come back after its
    elimination, which is then taken as a recording error.

    `context` names the log's columns that a learner with a model for each arm saw. With a context, or
    with offers and no arms' file, `features` and `categories` are the log's columns.
    `interactions` are Vowpal Wabbit's `-q` pairs, such as `UA`. A text file's `encoding` and
    `decimal` mark are needed only where the file leaves them in doubt.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    time_format: str | None = None
    repair: bool = False
    context: Sequence[str] = ()
    interactions: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise InputError(
                "data.columns must map our names to yours, as in data.columns.arm=item"
            )
        for ours in self.columns:
            check_choice("key of data.columns", ours, ["id", *LOG_COLUMNS])
        object.__setattr__(self, "columns", {k: str(v) for k, v in self.columns.items()})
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
        for name in (*self.columns.values(), *(self.features or ()), *(self.categories or ())):
            if column_key(name) in REWARD_KEYS:
                raise InputError(f"the column {name!r} holds rewards, which are never used")
        refuse_outcomes(self.context)
        if any(len(pair) != 2 for pair in self.interactions):
            raise InputError(
                "data.interactions must be pairs of namespaces' first letters, such as [UA]"
            )

    def id_names(self, *keys: str) -> list[str]:
        """The names that a column of arms' ids may have, the user's first."""
        return [*(self.columns[key] for key in keys if key in self.columns), "arm"]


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


def is_index(name: str) -> bool:
    """Whether a column is nameless, or has a name that pandas, R or Spark gives to row numbers."""
    return not column_key(name) or bool(INDEX_NAME.fullmatch(name))


def refuse_outcomes(names: Sequence[str]) -> None:
    """For columns of a log that are to be features."""
    for name in names:
        if is_outcome(name):
            raise InputError(f"the column {name!r} holds rewards or costs, which are never used")


def is_outcome(name: str) -> bool:
    """Whether a log's column holds rewards or costs, by its name."""
    key = column_key(name)
    return key in OUTCOME_KEYS or "reward" in key


def position(source: Source, names: Sequence[str], required: bool = True) -> int | None:
    """Where the first of these columns is. Case, spaces and underscores count only to tell two apart."""
    for name in names:
        found = [x for x, other in enumerate(source.names) if other == name]
        found = found or [
            x for x, other in enumerate(source.names) if column_key(other) == column_key(name)
        ]
        if len(found) > 1:
            raise InputError(f"{source.label} has two columns named {name!r}")
        if found:
            return found[0]
    if required:
        raise InputError(
            f"{source.label} has no column {names[0]!r}.{suggestion(names[0], source.names)} "
            f"Its columns are: {', '.join(filter(None, source.names))[:300]}"
        )
    return None
