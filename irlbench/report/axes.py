"""A sweep as tidy data: one result, against one key, for each method, in panels of the other keys."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from irlbench.core import InputError
from irlbench.core.checks import check_choice
from irlbench.store.labels import (
    VERSION_SUFFIX,
    as_written,
    method_differences,
    telling_keys,
    with_settings,
)
from irlbench.store.results import Results

# The first of these that has any value is the result to show.
USUAL_RESULTS = ("rel_error", "ess_bulk", "seconds")
NAMES = {
    "rel_error": "relative error",
    "abs_error": "absolute error",
    "direction_error": "error in θ's direction",
    "coverage_90": "coverage of 90% intervals",
    "max_z": "greatest z-score",
    "top_ten": "share of the ten best arms",
    "ess_bulk": "bulk ESS",
}
# A file of arms that is simulated on is stored as an instance's.
STORED_AS = {"data.arms": "instance.path"}


@dataclass(frozen=True, eq=False)
class Sweep:
    """`rows` has a line for each trial of each point, with its `value` of the column `y`.

    `series` names the method, `level` is the point's place in `levels`, `panel` is its panel's title, and
    `pair` is the same for rows that share a demonstration. A column `=key` has each shown key's value.
    `rounds` and `bound` are the run's length, and the least error that so many rounds allow.
    """

    x: str | None
    y: str
    panels: list[str]
    levels: list[Any]
    rows: pd.DataFrame

    @property
    def result(self) -> str:
        """`y`, in words."""
        return NAMES.get(self.y, self.y)

    @property
    def is_numeric(self) -> bool:
        """Whether the values of `x` lie on a scale."""
        return all(map(_is_number, self.levels))

    def only(self, methods: Collection[str]) -> "Sweep":
        """The series with these labels, and all those of these estimators."""
        for name in methods:
            check_choice(
                "method", name, dict.fromkeys([*self.rows["estimator"], *self.rows["series"]])
            )
        kept = self.rows["estimator"].isin(methods) | self.rows["series"].isin(methods)
        return replace(self, rows=self.rows[kept])


def tidy_sweep(
    results: Results, x: str | None = None, y: str | None = None, panels: str | None = None
) -> Sweep:
    """Cells that differ in more than their seed are never averaged: each key left over makes panels."""
    y = _result(results, y)
    values = _key_values(results)
    x, panels = (_key(name, key, values) for name, key in (("x", x), ("panels", panels)))
    if x is not None and x == panels:
        raise InputError(f"report.x and report.panels are both {x}")
    x = x or _best_axis(results, values, panels)
    # Rows from two versions of a file are never averaged, even where only seeds tell them apart.
    versions = [
        key for key in results.varying if key.endswith(VERSION_SUFFIX) and key not in (x, panels)
    ]
    asked = tuple(key for key in (x, panels, *versions) if key)
    split = [*filter(None, [panels]), *versions, *telling_keys(results.manifest, (*asked, "seed"))]
    shown = [*filter(None, [x]), *split]
    levels = _distinct(values[x]) if x else [None]
    if all(map(_is_number, levels)):
        levels.sort()

    table = results.table
    rows = pd.DataFrame(
        {
            "series": _series(results, shown),
            "estimator": table["estimator"],
            "sees": table["sees"],
            "approximate": table["approximate"].astype(bool),
            "pair": table["cell"] + table["trial"].astype(str),
            "value": table[y].astype(float),
            "rounds": table["rounds"].astype(float),
            "bound": _bound(table, y),
            "ok": table["status"] == "ok",
            "studied": table["method"].isin(results.studied),
        }
    )
    for key in shown:
        # A method that lacks a swept setting stands beside each of its values.
        every = [as_written(value) for value in _distinct(values[key])]
        own = [every if value is ... else [as_written(value)] for value in values[key]]
        rows = rows.assign(**{f"={key}": pd.Series(own, table.index)}).explode(f"={key}")
    rows = rows.reset_index(drop=True)
    places = {as_written(level): place for place, level in enumerate(levels)}
    rows["level"] = rows[f"={x}"].map(places) if x else 0
    rows["panel"] = [
        with_settings("", dict(zip(split, line[1:], strict=True)))
        for line in rows[[f"={key}" for key in split]].itertuples()
    ]
    answered = rows.groupby("series")["value"].transform("count") > 0
    return Sweep(x, y, split, levels, _in_order(rows[answered], split))


def _bound(table: pd.DataFrame, y: str) -> pd.Series:
    """The bound in √(d/T), in the unit of an error of θ."""
    bound = table.reindex(columns=["rounds_bound"])["rounds_bound"].astype(float)
    if y == "rel_error":
        return bound * table["rel_error"].astype(float) / table["abs_error"].astype(float)
    return bound if y == "abs_error" else bound * np.nan


def _in_order(rows: pd.DataFrame, split: list[str]) -> pd.DataFrame:
    """In each panel, those under study come first, and an estimator's variants stand together."""
    places = {name: pd.factorize(rows[name])[0] for name in ("estimator", "series")}
    panels = [pd.factorize(rows[f"={key}"])[0] for key in reversed(split)]
    is_peer = ~rows.groupby("estimator")["studied"].transform("any")
    has_rewards = rows["sees"] == "rewards"
    order = (places["series"], places["estimator"], is_peer, has_rewards, *panels)
    return rows.iloc[np.lexsort(order)]


def _result(results: Results, y: str | None) -> str:
    table = results.table
    numbers = [
        key
        for key in table
        if table[key].notna().any()
        and all(isinstance(x, Real | np.bool_) for x in table[key].dropna())
    ]
    if y is None:
        return next((key for key in USUAL_RESULTS if key in numbers), "trial")
    if y in table and y not in numbers:
        raise InputError(f"report.y={y} names a column that holds no number in these results")
    check_choice("report.y", y, numbers)
    return y


def _key_values(results: Results) -> dict[str, list[Any]]:
    """Each key's value in each row, or `...` where the key is another estimator's."""
    table, differences = results.table, method_differences(results.manifest)
    cells = results.manifest["cells"]
    keys = dict.fromkeys(key for cell in cells.values() for key in cell["settings"])
    values = {key: [cells[cell]["settings"].get(key) for cell in table["cell"]] for key in keys}
    rows = zip(table["cell"], table["method"], table["estimator"], strict=True)
    for index, (cell, method, name) in enumerate(rows):
        for setting, value in differences.get((cell, method), {}).items():
            for key in (f"estimator.{setting}", f"estimators.{name}.{setting}"):
                values.setdefault(key, [...] * len(table))[index] = value
    return values


def _key(name: str, key: str | None, values: dict[str, list[Any]]) -> str | None:
    """The methods are the series, so `estimator` needs no axis."""
    if key is None or key == "estimator":
        return None
    key = key if key in values else STORED_AS.get(key, key)
    check_choice(f"report.{name}", key, values)
    return key


def _best_axis(results: Results, values: dict[str, list[Any]], panels: str | None) -> str | None:
    """A key with numbers for values if there is one, and then the one with most."""
    keys = telling_keys(results.manifest, tuple(filter(None, [panels, "seed"])))
    keys += [
        key for key in results.manifest["swept"] if key.startswith("estimator") and key in values
    ]
    keys = [key for key in keys if key != panels] or [
        key for key in ["seed"] if key != panels and len(_distinct(values[key])) > 1
    ]
    levels = {key: _distinct(values[key]) for key in keys}
    return max(
        keys, key=lambda key: (all(map(_is_number, levels[key])), len(levels[key])), default=None
    )


def _series(results: Results, shown: list[str]) -> list[str]:
    """Each row's label, without the settings that an axis shows."""
    table, differences, names = results.table, method_differences(results.manifest), []
    for cell, method, name in zip(table["cell"], table["method"], table["estimator"], strict=True):
        settings = {
            setting: value
            for setting, value in differences.get((cell, method), {}).items()
            if not {f"estimator.{setting}", f"estimators.{name}.{setting}"} & set(shown)
        }
        names.append(with_settings(name, settings))
    return names


def _distinct(values: list[Any]) -> list[Any]:
    return list({as_written(value): value for value in values if value is not ...}.values())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
