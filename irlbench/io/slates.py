"""Slates, and what else a log may say of each round: its number, and the model's version."""

from dataclasses import replace

import numpy as np
import pandas as pd

from irlbench.core import Arms, Offers, StepLog
from irlbench.core.arrays import Ints
from irlbench.core.offers import check_offers
from irlbench.io.tables import Table


def shown_rows(table: Table) -> Ints:
    """List the rows of the arms that were chosen, by round and then by position."""
    rows = np.flatnonzero(table.arrays["chosen"]) if "chosen" in table else np.arange(len(table))
    if "position" not in table:
        return rows[np.argsort(table.arrays["round"][rows])] if "chosen" in table else rows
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
    if "number" in shown.arrays:
        log = replace(log, numbers=shown.arrays["number"])
    if "model_version" in shown:
        log = replace(log, versions=np.repeat(_versions(shown), repeats))
    if "position" not in shown:
        return log
    rounds = shown.arrays["round"]
    positions = np.arange(len(rounds)) - np.searchsorted(rounds, rounds)
    offers = log.offers or _in_every_round(arms, log.rounds)
    return replace(log, offers=_still_on_offer(offers, log.pulled, positions), positions=positions)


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


def _still_on_offer(offers: Offers, pulled: Ints, positions: Ints) -> Offers:
    """Each position chooses among the offers that the earlier ones left."""
    arms = offers.arms.copy()
    for back in range(1, int(positions.max()) + 1):
        later = np.flatnonzero(positions >= back)
        arms[later] = np.where(arms[later] == pulled[later - back, None], -1, arms[later])
    return replace(offers, vectors=offers.vectors * (arms >= 0)[..., None], arms=arms)
