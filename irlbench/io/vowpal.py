"""Vowpal Wabbit's logs: `cb_adf` text, and DSJSON. Costs are passed over unread."""

import json
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irlbench.core import Arms, InputError, Offers, StepLog
from irlbench.core.arms import MAX_DIMENSION
from irlbench.core.offers import check_offers
from irlbench.io.layout import Layout
from irlbench.io.text_files import opened_text

# How a first line starts: with a JSON object, shared features, a label, or a namespace and a feature.
START = re.compile(
    r'\{.*"_multi"|shared\s*\||[^\s|:]+:[^\s|:]+:[^\s|:]+\s[^|]*\||\|\w*\s+[^|\s]+(\s|$)(?!\s*\|)'
)
SUFFIXES = (".vw", ".dsjson")
MAX_DEPTH = 20
SHARED = (
    "the log has shared features, which change no choice unless they interact with the offers'. If "
    "the learner ran with -q, θ is wrong without data.interactions"
)

# Values by namespace and name.
Features = dict[tuple[str, str], float]


class Decision(NamedTuple):
    """One round. `chances` has NaN where the log gives none."""

    line: int
    shared: Features
    offers: list[Features]
    chosen: int
    chances: list[float]


class Malformed(ValueError):
    """What is wrong with a line."""


def is_vowpal(source: object, encoding: str | None) -> bool:
    """By the file's name, or else by its first line."""
    if not isinstance(source, Path):
        return False
    if set(SUFFIXES) & {suffix.lower() for suffix in source.suffixes[-2:]}:
        return True
    with suppress(InputError), opened_text(source, encoding) as lines:
        return bool(START.match(next(filter(None, map(str.strip, islice(lines, 50))), "")))
    return False


def read_vowpal(path: Path, layout: Layout) -> tuple[Arms, StepLog, tuple[str, ...]]:
    """The arms, which are the slots 1, 2, …, the log, and what is in doubt."""
    with opened_text(path, layout.encoding) as lines:
        first = next(filter(None, map(str.strip, lines)), "")
    columns: dict[tuple[str, str], int] = {}
    places, values, chances, pulled = array("q"), array("d"), list[list[float]](), list[int]()
    width, has_shared = 0, False
    with opened_text(path, layout.encoding) as lines:
        for decision in (_json_decisions if first.startswith("{") else _text_decisions)(
            path, lines
        ):
            for slot, own in enumerate(decision.offers):
                for key, value in _all_features(decision.shared, own, layout.interactions):
                    places.extend((len(pulled), slot, columns.setdefault(key, len(columns))))
                    values.append(value)
            if len(columns) > MAX_DIMENSION:
                raise InputError(
                    f"{path}, line {decision.line}: the log has over {MAX_DIMENSION} distinct features"
                )
            pulled.append(decision.chosen)
            chances.append(decision.chances)
            width, has_shared = (
                max(width, len(decision.offers)),
                has_shared or bool(decision.shared),
            )
            check_offers(len(pulled), width, len(columns) or 1)
    if not columns:
        raise InputError(f"{path} has no decision with features")
    vectors = np.zeros((len(pulled), width, len(columns)))
    np.add.at(
        vectors, tuple(np.frombuffer(places, np.int64).reshape(-1, 3).T), np.frombuffer(values)
    )
    offered = np.arange(width) < np.array([len(each) for each in chances])[:, None]
    logged = np.full(offered.shape, np.nan)
    logged[offered] = np.concatenate(chances)
    complete = logged if np.isfinite(logged[offered]).all() else None
    offers = Offers(vectors, np.where(offered, np.arange(width), -1), chances=complete)
    log = StepLog(
        np.array(pulled), width, None, False, offers, logged[np.arange(len(pulled)), pulled]
    )
    arms = offers.mean_arms([str(slot + 1) for slot in range(width)], _names(list(columns)))
    return arms, log, (SHARED,) if has_shared and not layout.interactions else ()


def _all_features(
    shared: Features, own: Features, interactions: Sequence[str]
) -> Iterator[tuple[tuple[str, str], float]]:
    items = [*shared.items(), *own.items()]
    yield from items
    for letters in interactions:
        sides = (
            [x for x in enumerate(items) if letter in (":", x[1][0][0][:1])] for letter in letters
        )
        for (i, (left, a)), (j, (right, b)) in product(*sides):
            if letters[0] != letters[1] or i <= j:
                yield (f"{left[0]}*{right[0]}", f"{left[1]}*{right[1]}"), a * b


def _names(keys: Sequence[tuple[str, str]]) -> list[str]:
    """A feature goes by its bare name, unless two namespaces have it."""
    names = [name for _, name in keys]
    return [name if names.count(name) == 1 else f"{space}^{name}" for space, name in keys]


def _text_decisions(path: Path, lines: Iterable[str]) -> Iterator[Decision]:
    """A blank line ends a round."""
    block: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            block.append((number, line.strip()))
        elif block:
            yield _text_decision(path, block)
            block = []
    if block:
        yield _text_decision(path, block)


def _text_decision(path: Path, block: Sequence[tuple[int, str]]) -> Decision:
    shared: Features = {}
    offers, chances, chosen = list[Features](), list[float](), None
    for number, line in block:
        try:
            head, bar, rest = line.partition("|")
            if not bar:
                raise Malformed("it has no |, which starts the features")
            # A word that touches the bar, or starts with an apostrophe, is a tag.
            words = head.split() if head[-1:].isspace() or head == "shared" else head.split()[:-1]
            label = [word for word in words if not word.startswith("'")]
            if label == ["shared"] and number == block[0][0]:
                shared = _text_features(rest)
                continue
            if ":" in head and not label and not head.startswith("'"):
                label = [head]
            if label and chosen is not None:
                raise Malformed("this round has a second chosen offer; a blank line ends a round")
            if label:
                chosen = len(offers)
            chances.append(_label_chance(label) if label else math.nan)
            offers.append(_text_features(rest))
        except Malformed as fault:
            raise InputError(f"{path}, line {number}: {fault}") from None
    if chosen is None:
        raise InputError(
            f"{path}, line {block[0][0]}: this round has no chosen offer, which needs a label such as 0:0:0.5"
        )
    return Decision(block[0][0], shared, offers, chosen, chances)


def _label_chance(label: Sequence[str]) -> float:
    parts = label[0].split(":")
    if len(label) > 1 or len(parts) != 3:
        raise Malformed(f"a label must be action:cost:probability; got {' '.join(label)[:40]!r}")
    return _chance(parts[2], True)


def _text_features(text: str) -> Features:
    found: Features = {}
    for section in text.split("|"):
        words = section.split()
        space, _, weight = words.pop(0).partition(":") if section[:1].strip() else ("", "", "")
        for index, word in enumerate(words):
            name, colon, value = word.partition(":")
            key = (space, name or str(index))
            value_of = _finite(value, f"the feature {name}") if colon else 1.0
            found[key] = found.get(key, 0.0) + value_of * _finite(
                weight or 1, "a namespace's weight"
            )
    return found


def _json_decisions(path: Path, lines: Iterable[str]) -> Iterator[Decision]:
    for number, line in enumerate(lines, 1):
        try:
            event = json.loads(line.removeprefix("\ufeff")) if line.strip() else None
            # A reward that came late has a line of its own, with no decision.
            if event is not None and not (isinstance(event, dict) and "RewardValue" in event):
                yield _json_decision(number, event)
        except (json.JSONDecodeError, RecursionError) as fault:
            raise InputError(f"{path}, line {number}: it is not JSON ({fault})") from None
        except Malformed as fault:
            raise InputError(f"{path}, line {number}: {fault}") from None


def _json_decision(number: int, event: Any) -> Decision:
    context: Any = event.get("c") if isinstance(event, dict) else None
    actions = context.get("_multi") if isinstance(context, dict) else None
    if not (isinstance(actions, list) and actions and all(isinstance(x, dict) for x in actions)):
        raise Malformed("it needs the offers as a list of objects under `c` and `_multi`")
    ranked, logged = event.get("a", []), event.get("p", [])
    numbers = range(1, len(actions) + 1)
    if not (isinstance(ranked, list) and isinstance(logged, list)) or len(logged) not in (
        0,
        len(ranked),
    ):
        raise Malformed("`a` and `p` must be lists of one length")
    if any(type(x) is not int or x not in numbers for x in ranked) or len(set(ranked)) < len(
        ranked
    ):
        raise Malformed(f"`a` must list offers from 1 to {len(actions)}, each once")
    index = event.get("_labelIndex", ranked[0] - 1 if ranked else None)
    if type(index) is not int or index + 1 not in numbers:
        raise Malformed("it has no chosen offer, which `_labelIndex` or the first of `a` gives")
    if ranked and ranked[0] != index + 1:
        raise Malformed("it has two chosen offers: `_labelIndex` is not the first of `a`")
    chances = [math.nan] * len(actions)
    if "_label_probability" in event:
        chances[index] = _chance(event["_label_probability"], True)
    for action, chance in zip(ranked, logged, strict=False):
        chances[action - 1] = _chance(chance, action == index + 1)
    offers = [dict(_json_features(action, "")) for action in actions]
    return Decision(number, dict(_json_features(context, "")), offers, index, chances)


def _json_features(
    node: Mapping[str, Any], space: str, depth: int = 0
) -> Iterator[tuple[tuple[str, str], float]]:
    """An object or a list is a namespace, text is a category, and a key that starts with _ is ignored."""
    if depth > MAX_DEPTH:
        raise Malformed("its features are nested too deeply")
    for key, value in node.items():
        if key == "_text" and isinstance(value, str):
            yield from (((space, word), 1.0) for word in value.split())
        elif key.startswith("_") or value is None or value is False:
            continue
        elif isinstance(value, dict):
            yield from _json_features(value, key, depth + 1)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                part = item if isinstance(item, dict) else {f"{key}[{index}]": item}
                yield from _json_features(part, key, depth + 1)
        elif isinstance(value, str):
            yield (space, f"{key}={value}"), 1.0
        else:
            yield (space, key), _finite(value, f"the feature {key}")


def _finite(value: Any, what: str) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise Malformed(f"{what} must be a finite number; got {str(value)[:40]!r}")


def _chance(value: object, chosen: bool) -> float:
    chance = _finite(value, "a probability")
    if not 0 <= chance <= 1 + 1e-6 or (chosen and chance == 0):
        raise Malformed(f"a probability must be at most 1, and a pull's above 0; got {chance:g}")
    return min(chance, 1.0)
