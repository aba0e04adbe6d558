"""Vowpal Wabbit's decisions as a log of offers, with the features that VW would give them."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from irlbench.core import Arms, InputError, Offers, StepLog
from irlbench.core.arms import MAX_DIMENSION
from irlbench.core.caveats import Caveat
from irlbench.core.offers import check_offers
from irlbench.io.layout import Layout
from irlbench.io.order import in_order
from irlbench.io.reading import reading_table
from irlbench.io.tables import Table
from irlbench.io.vowpal_formats import Decision, Feature, read_decisions

SHARED = Caveat(
    "shared_features",
    "the log has shared features, which change no choice unless they interact with the offers'. If "
    "the learner ran with -q, θ is wrong without data.interactions",
)
# The namespace and the name of a feature, or of each factor of a product.
Key = tuple[tuple[str, str], ...]


def read_vowpal(path: Path, layout: Layout) -> tuple[Arms, StepLog, dict[str, Any]]:
    """Give the arms, which are the slots 1, 2, …, the log, and its `caveats` and `reading`."""
    if layout.context or layout.features or layout.categories or layout.columns:
        raise InputError(f"{path} brings its own features, so it takes no names of columns")
    if layout.order not in (None, "file", "Timestamp"):
        raise InputError(f"for {path}, data.order is either file or Timestamp")
    columns: dict[Key, int] = {}
    places, values, rounds = array("q"), array("d"), list[Decision]()
    width, unlabelled, has_shared = 0, 0, False
    for decision in read_decisions(path, layout.encoding):
        if decision.chosen is None:
            unlabelled += 1
            continue
        for slot, own in enumerate(decision.offers):
            for key, value in _terms(decision.shared, own, layout.interactions):
                places.extend((len(rounds), slot, columns.setdefault(key, len(columns))))
                values.append(value)
                if len(columns) > MAX_DIMENSION:
                    problem = f"the log has over {MAX_DIMENSION} distinct features"
                    raise InputError(f"{path}, line {decision.line}: {problem}")
        rounds.append(decision._replace(shared=[], offers=[]))
        width, has_shared = max(width, len(decision.offers)), has_shared or bool(decision.shared)
        check_offers(len(rounds), width, len(columns) or 1)
    if not columns:
        raise InputError(f"{path} has no round with features and a label, such as 0:0:0.5")
    for pair in layout.interactions:
        if not any(_matches(pair, key) or _matches(pair, key[::-1]) for key in columns):
            spaces = ", ".join(sorted({repr(key[0][0]) for key in columns}))
            raise InputError(
                f"{pair} in data.interactions joins no features of {path}. Give the first letters "
                f"of two of its namespaces, in their own case: {spaces}"
            )
    vectors = np.zeros((len(rounds), width, len(columns)))
    np.add.at(vectors, tuple(np.frombuffer(places, np.int64).reshape(-1, 3).T), np.array(values))
    order, by = _order(path, rounds, layout)
    log, names = _log(vectors[order], [rounds[x] for x in order]), _names(list(columns))
    notes = [f"The log file is {by}."]
    notes += [f"{unlabelled} rounds have no label, so VW did not learn from them."] * (
        unlabelled > 0
    )
    if log.weights is not None and not log.weights.all():
        notes.append(f"VW did not learn from {(log.weights == 0).sum()} rounds (`_skipLearn`).")
    if log.weights is not None and log.weights.max() > 1:
        notes.append("The log is a sample of the events, as `pdrop` says.")
    assert log.offers is not None
    return (
        log.offers.mean_arms([str(slot + 1) for slot in range(width)], names),
        log,
        {
            "caveats": (SHARED,) if has_shared and not layout.interactions else (),
            "reading": reading_table([("log", name, "feature", "") for name in names], notes),
        },
    )


def _terms(
    shared: list[Feature], own: list[Feature], pairs: Sequence[str]
) -> Iterator[tuple[Key, float]]:
    """VW multiplies two namespaces once, however many of the pairs name them."""
    yield from ((((space, name),), value) for space, name, value in (*shared, *own))
    # In a namespace that both have, the shared features follow the offer's own.
    items = sorted([*own, *shared], key=lambda feature: feature[0][:1]) if pairs else []
    for (*left, a), (*right, b) in combinations_with_replacement(items, 2):
        key: Any = tuple(left), tuple(right)
        orders = (each for pair in pairs for each in (key, key[::-1]) if _matches(pair, each))
        if named := next(orders, None):
            yield named, a * b


def _matches(pair: str, key: Key) -> bool:
    return len(key) == 2 and all(x in (":", y[0][:1]) for x, y in zip(pair, key, strict=True))


def _names(keys: Sequence[Key]) -> list[str]:
    """A feature goes by its bare name, unless two namespaces have it."""
    names = ["*".join(name for _, name in key) for key in keys]
    full = ["*".join(f"{space.strip()}^{name}" for space, name in key) for key in keys]
    return [
        name if names.count(name) == 1 else long for name, long in zip(names, full, strict=True)
    ]


def _order(path: Path, rounds: Sequence[Decision], layout: Layout) -> tuple[np.ndarray, str]:
    rows = np.arange(len(rounds))
    if layout.order == "file" or not any(each.time for each in rounds):
        return rows, "taken in the order of its rows"
    # An event without a time stays with its neighbours.
    times = pd.Series([each.time or None for each in rounds], dtype=object).ffill().bfill()
    cells = pa.table({"timestamp": times.tolist()})
    lines = np.array([each.line for each in rounds])
    table = Table(str(path), "line", cells, lines, arrays={"group": 0 * rows, "row": rows})
    return in_order(table, layout, False)[0].arrays["row"], "ordered by Timestamp"


def _log(vectors: np.ndarray, rounds: Sequence[Decision]) -> StepLog:
    slots, pulled = np.arange(vectors.shape[1]), np.array([each.chosen for each in rounds])
    offered = slots < np.array([len(each.chances) for each in rounds])[:, None]
    logged = np.full(offered.shape, np.nan)
    logged[offered] = np.concatenate([each.chances for each in rounds])
    complete = logged if np.isfinite(logged[offered]).all() else None
    offers = Offers(vectors, np.where(offered, slots, -1), chances=complete)
    log = StepLog(pulled, len(slots), None, False, offers, logged[np.arange(len(pulled)), pulled])
    weights = np.array([each.weight for each in rounds])
    return replace(log, weights=weights) if (weights != 1).any() else log
