"""Slates, and what else a log may say of each round: its number, its model and its weight."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from irlbench.core import Arms, Offers, StepLog
from irlbench.core.arrays import Floats, Ints
from irlbench.core.offers import check_offers
from irlbench.io.tables import BadCell, Table


def has_slates(table: Table) -> bool:
    """Whether a round may have several chosen arms."""
    return "position" in table or "unordered" in table.arrays


def shown_rows(table: Table) -> Ints:
    """List the rows of the arms that were chosen, by round and then by position."""
    rows = np.flatnonzero(table.arrays["chosen"]) if "chosen" in table else np.arange(len(table))
    if "position" not in table:
        return (
            rows[np.argsort(table.arrays["round"][rows], kind="stable")]
            if "chosen" in table
            else rows
        )
    shown = table.take(rows)
    places = pd.DataFrame({"round": shown.arrays["round"], "position": shown.counts("position")})
    for column, values in (("position", places["position"]), ("arm", shown.coded("arm")[0])):
        if (twice := places.assign(position=values).duplicated().to_numpy()).any():
            row = twice.argmax()
            problem = f"has the {column} {shown.cell(column, row)} twice"
            raise shown.error(row, f"round {shown.cell('round', row)} {problem}")
    return rows[np.lexsort([places["position"], places["round"]])]


def with_history(log: StepLog, shown: Table, arms: Arms | None = None) -> StepLog:
    """Add what the `shown` rows say, one for each pull. `arms` are those of a log with no offers."""
    repeats = shown.counts("pulls") if "pulls" in shown else 1
    numbers = shown.arrays.get("number")
    if numbers is not None and len(np.unique(numbers)) < numbers[-1]:
        log = replace(log, numbers=numbers)
    if ((weights := _weights(shown)) != 1).any():
        log = replace(log, weights=np.repeat(weights, repeats))
    if "model_version" in shown:
        log = replace(log, versions=np.repeat(_versions(shown), repeats))
    if not has_slates(shown):
        return log
    rounds = shown.arrays["round"]
    positions = np.arange(len(rounds)) - np.searchsorted(rounds, rounds)
    if log.versions is not None and (torn := positions * np.diff(log.versions, prepend=0)).any():
        raise shown.error((torn != 0).argmax(), "the model_version changes within a slate")
    offers = log.offers or _in_every_round(arms, log.rounds)
    offers = offers.left_to(log.pulled, positions, "position" in shown)
    return replace(log, offers=offers, positions=positions)


def history_columns(log: StepLog) -> dict[str, Floats]:
    """Give the columns from which `with_history` reads the versions and the weights back."""
    columns: dict[str, Floats] = {} if log.versions is None else {"model_version": log.versions}
    if log.weights is not None:
        columns |= {"pdrop": 1 - 1 / log.weights.clip(1), "skip_learn": 1 * (log.weights == 0)}
    return columns


def _weights(shown: Table) -> Floats:
    weights = np.ones(len(shown))
    if "pdrop" in shown:
        weights /= 1 - shown.parsed("pdrop", _dropped_share, float)
    return weights * ~shown.flags("skip_learn", blank="no") if "skip_learn" in shown else weights


def _dropped_share(cell: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(cell.replace(",", ".") or 0)) < 1:
            return share
    raise BadCell(f"must be at least 0, and below 1; got {cell!r}")


def _versions(shown: Table) -> Ints:
    codes, names = shown.coded("model_version")
    if (blank := np.array([not name for name in names])[codes]).any():
        raise shown.error(blank.argmax(), "the model_version is missing")
    versions = pd.factorize(codes)[0]
    if (back := np.diff(versions, prepend=0) < 0).any():
        raise shown.error(
            back.argmax(),
            f"model_version {shown.cell('model_version', back.argmax())} returns after a later one. "
            "If several models serve at once, name the column that tells them apart as "
            "data.columns.group; if it says nothing of retraining, write data.columns.model_version=null",
        )
    return versions


def _in_every_round(arms: Arms | None, rounds: int) -> Offers:
    assert arms is not None
    check_offers(rounds, len(arms), arms.d)
    return Offers(np.tile(arms.vectors, (rounds, 1, 1)), np.tile(np.arange(len(arms)), (rounds, 1)))
