"""A sweep's wide table: methods by values, with the best in bold and paired tests against it."""

from collections.abc import Callable, Iterator
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from irlbench.report.axes import Sweep
from irlbench.report.findings import Table
from irlbench.store.labels import as_written

LEVEL = 0.05
# For each result that has a better side: its word, and the loss that a value stands for.
LOWER = ("lowest", lambda values: values)
HIGHER = ("highest", lambda values: -values)
BETTER: dict[str, tuple[str, Callable[[Any], Any]]] = {
    **dict.fromkeys(["rel_error", "abs_error", "direction_error", "r_hat"], LOWER),
    **dict.fromkeys(["seconds", "sampling_seconds"], LOWER),
    **dict.fromkeys(["top_ten", "ess_bulk", "ess_tail"], HIGHER),
}
SEES = {"oracle": "oracle", "rewards": "sees rewards"}


class Contest(NamedTuple):
    """At one point: the best methods, and each other's mean gap to the first of them, with its p-value."""

    best: list[str]
    gaps: dict[str, tuple[float, float]]


def series_names(sweep: Sweep) -> dict[str, str]:
    """Each series' name, with what a reader must know to compare it."""
    names = {}
    for name, rows in sweep.rows.groupby("series", sort=False):
        remarks = ["approx."] if rows["approximate"].any() else []
        remarks += [SEES[sees] for sees in rows["sees"].unique() if sees in SEES]
        names[name] = f"{name} ({', '.join(remarks)})" if remarks else name
    return names


def contests(sweep: Sweep) -> Iterator[tuple[str, int, Contest]]:
    """By panel and level. Methods that see rewards, or that lack some trial's value, do not compete."""
    if sweep.y not in BETTER:
        return
    entrants = sweep.rows[sweep.rows["sees"] != "rewards"]
    for (panel, level), rows in entrants.groupby(["panel", "level"], sort=False):
        values = rows.pivot_table("value", "pair", "series", sort=False).dropna(axis=1)
        if values.shape[1] < 2:
            continue
        losses = BETTER[sweep.y][1](values.mean())
        best, gaps = list(losses.index[losses == losses.min()]), {}
        for name in values.columns.drop(best):
            differences = values[name] - values[best[0]]
            # The best was picked after the fact, so every pair counts as tested.
            chance = min(1.0, _p_value(differences) * comb(values.shape[1], 2))
            gaps[name] = (float(differences.mean()), chance)
        yield panel, level, Contest(best, gaps)


def wide_table(sweep: Sweep) -> Table:
    """A row for each panel and method, and a column for each value of the swept key."""
    found = {(panel, level): contest for panel, level, contest in contests(sweep)}
    names, heads = series_names(sweep), _heads(sweep)
    lines: list[dict[str, Any]] = []
    bold, marks, rules, errors = set(), {}, [], {}
    for panel, rows in sweep.rows.groupby("panel", sort=False):
        rules.append(len(lines))
        trials = rows.groupby("level")["pair"].nunique()
        for name, own in rows.groupby("series", sort=False):
            if own["value"].isna().all():
                continue
            line = {key: own[f"={key}"].iloc[0] for key in sweep.panels} | {"method": names[name]}
            for level, point in own.groupby("level"):
                place, contest = (
                    (len(lines), heads[level]),
                    found.get((panel, level), Contest([], {})),
                )
                line[heads[level]] = point["value"].mean()
                errors[place] = point["value"].sem()
                if name in contest.best:
                    bold.add(place)
                marks[place] = "*" if contest.gaps.get(name, (0, 1))[1] < LEVEL else ""
                marks[place] += _shortfall(point, trials[level])
            lines.append(line)
    frame = pd.DataFrame(lines, columns=[*sweep.panels, "method", *heads])
    short = {key: key.rpartition(".")[2] for key in sweep.panels}
    if len({*short.values(), "method"}) == len(short) + 1:
        frame = frame.rename(columns=short)
    title = f"Mean {sweep.result} by {sweep.x or 'method'}"
    note = _note(sweep, found, marks)
    return Table("sweep", title, frame, note, bold, marks, rules[1:], padded=True, errors=errors)


def tests_table(sweep: Sweep) -> Table:
    """The paired tests behind the wide table's stars."""
    lines = [
        {
            **({"panel": panel} if sweep.panels else {}),
            **({sweep.x: as_written(sweep.levels[level])} if sweep.x else {}),
            **{"best": contest.best[0], "against": name, "difference": gap, "p": chance},
        }
        for panel, level, contest in contests(sweep)
        for name, (gap, chance) in contest.gaps.items()
    ]
    note = f"The other method's {sweep.result} less the best one's. p is corrected for the number of pairs."
    return Table("sweep_tests", "Paired tests against the best", pd.DataFrame(lines), note)


def _heads(sweep: Sweep) -> list[str]:
    if sweep.x is None:
        return [f"mean {sweep.result}"]
    return [f"{sweep.x.rpartition('.')[2]}={as_written(level)}" for level in sweep.levels]


def _p_value(differences: pd.Series) -> float:
    if len(differences) < 2:
        return 1.0
    if np.ptp(differences) <= 1e-12 * abs(differences).max():
        return 2.0 ** (1 - len(differences))  # with no spread, only the signs can be tested
    return float(scipy.stats.ttest_1samp(differences, 0).pvalue)


def _shortfall(point: pd.DataFrame, trials: int) -> str:
    count = point["value"].count()
    partial = f" ({count} of {trials})" if 0 < count < trials else ""
    return partial + ("†" if (point["value"].notna() & ~point["ok"]).any() else "")


def _note(sweep: Sweep, found: dict[Any, Contest], marks: dict[Any, str]) -> str:
    counts = sweep.rows.groupby(["panel", "level"])["pair"].nunique()
    span = " to ".join(dict.fromkeys(map(str, [counts.min(), counts.max()])))
    sentences = [f"Means over {span} {'trial' if span == '1' else 'trials'}."]
    if found:
        sentences.append(
            f"Bold is the {BETTER[sweep.y][0]} of the methods that see no rewards and answered every "
            f"trial. A star marks one that is worse than that, by a paired t-test at the {LEVEL:.0%} "
            "level, with Bonferroni's correction for all pairs at that point."
        )
    if (sweep.rows["sees"] == "oracle").any():
        sentences.append("The oracle is the best arm and its mean.")
    if any("of" in mark for mark in marks.values()):
        sentences.append("Brackets give the trials that had a value.")
    if any("†" in mark for mark in marks.values()):
        sentences.append("A dagger marks a mean that includes trials that were not ok.")
    return " ".join(sentences)


def sweep_headline(sweep: Sweep) -> list[str]:
    """Counts and ranges, since the points of a sweep cannot be averaged."""
    sentences, found = [], [contest for _, _, contest in contests(sweep)]
    names, winners = series_names(sweep), pd.Series([x for each in found for x in each.best])
    for name, wins in winners.value_counts().head(2).items():
        clear = sum(x.best == [name] and all(p < LEVEL for _, p in x.gaps.values()) for x in found)
        sentences.append(
            f"Of the methods that see no rewards, {names[name]} has the {BETTER[sweep.y][0]} mean "
            f"{sweep.result} at {wins} of {len(found)} points. Paired tests tell it from every "
            f"other at {clear or 'none'} of them."
        )
    for name, rows in sweep.rows[sweep.rows["studied"]].groupby("series", sort=False):
        means = rows.groupby(["panel", "level"], sort=False)["value"].mean().dropna()
        if len(means) > 1:
            low, high = (_place(sweep, *point) for point in (means.idxmin(), means.idxmax()))
            sentences.append(
                f"The mean {sweep.result} of {names[name]} runs from {means.min():.2g} ({low}) to "
                f"{means.max():.2g} ({high})."
            )
    return sentences


def _place(sweep: Sweep, panel: str, level: int) -> str:
    return f"{panel} {sweep.x}={as_written(sweep.levels[level])}".strip() if sweep.x else panel
