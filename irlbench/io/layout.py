"""How a user's columns map onto irlbench's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from irlbench.core import InputError
from irlbench.core.checks import check_choice, check_flag, suggestion
from irlbench.io.sources import Source, column_key

LOG_COLUMNS = (
    *("arm", "phase", "pulls", "eliminated", "leader", "challenger"),
    *("timestamp", "group", "cut_short"),
)
REWARD_KEYS = ("reward", "rewards")


@dataclass(frozen=True)
class Layout:
    """`columns` maps our names to the user's; `id` is for an arms' file that differs from the log.

    `features` and `categories` pick the arms' columns. `repair` lets an arm come back after its
    elimination, which is then taken as a recording error.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    time_format: str | None = None
    repair: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise InputError(
                "data.columns must map our names to yours, as in data.columns.arm=item"
            )
        for ours in self.columns:
            check_choice("key of data.columns", ours, ["id", *LOG_COLUMNS])
        object.__setattr__(self, "columns", {k: str(v) for k, v in self.columns.items()})
        object.__setattr__(self, "categories", self.categories or ())
        for key in ("features", "categories"):
            names = getattr(self, key)
            if names is not None:
                names = names if isinstance(names, list | tuple) else [names]
                object.__setattr__(self, key, list(map(str, names)))
        check_flag("data.repair", self.repair)
        for name in (*self.columns.values(), *(self.features or ()), *(self.categories or ())):
            if column_key(name) in REWARD_KEYS:
                raise InputError(f"the column {name!r} holds rewards, which are never used")

    def id_names(self, *keys: str) -> list[str]:
        """The names that a column of arms' ids may have, the user's first."""
        return [*(self.columns[key] for key in keys if key in self.columns), "arm"]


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
