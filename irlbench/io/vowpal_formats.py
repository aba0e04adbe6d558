"""The decisions in Vowpal Wabbit's `cb_adf` text and DSJSON, as VW parses them. Costs are not read."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from irlbench.core import InputError
from irlbench.io.text_files import first_lines, opened_text

# How a first line starts: with shared features, a label, or a namespace and a feature.
START = re.compile(
    r"((ccb|slates) )?shared[^|]{0,20}\||[^\s|:]+:[^\s|:]+:[^\s|:]+\s[^|]*\||\|\w*\s+[^|\s]+(\s|$)(?!\s*\|)"
)
EVENT = re.compile(r'\{.*"_multi"')
SUFFIXES = {".vw", ".dsjson"}
SLOTS = "it is a CCB or slates event, and irlbench reads only cb_adf"

# A namespace, a name and a value. A feature may come more than once.
Feature = tuple[str, str, float]


class Decision(NamedTuple):
    """One round. `chances` has NaN where the log gives none, and `chosen` is None without a label."""

    line: int
    shared: list[Feature]
    offers: list[list[Feature]]
    chosen: int | None
    chances: list[float]
    time: str = ""
    # The rounds that it stands for, which is 0 if VW did not learn from it.
    weight: float = 1.0


class Malformed(ValueError):
    """What is wrong with a line."""


class _Object(list[tuple[str, Any]]):
    """A JSON object as its pairs, since VW adds up the values of a key that is repeated."""


def is_vowpal(source: object, encoding: str | None) -> bool:
    """Tell by the file's name, or else by its first lines."""
    if not isinstance(source, Path):
        return False
    if SUFFIXES & {suffix.lower() for suffix in source.suffixes[-2:]}:
        return True
    with suppress(InputError):
        head = first_lines(source, encoding)
        return any(map(START.match, head[:1])) or any(map(EVENT.match, head))
    return False


def read_decisions(path: Path, encoding: str | None) -> Iterator[Decision]:
    """Read either format."""
    is_json = any(line.startswith("{") for line in first_lines(path, encoding))
    with opened_text(path, encoding) as text:
        lines = enumerate((line.lstrip("\ufeff").strip() for line in text), 1)
        yield from (_json_decisions if is_json else _text_decisions)(path, lines)


def _text_decisions(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Decision]:
    """A blank line ends a round."""
    for filled, rows in groupby(lines, lambda row: bool(row[1])):
        if not filled:
            continue
        block = list(islice(rows, 1000))
        found = Decision(block[0][0], [], [], None, [])
        for number, line in block:
            try:
                found = _with_line(found, line)
            except Malformed as fault:
                raise InputError(f"{path}, line {number}: {fault}") from None
        yield found


def _with_line(found: Decision, line: str) -> Decision:
    head, bar, rest = line.partition("|")
    if not bar:
        raise Malformed("it has no |, which starts the features")
    # A word that touches the bar, or starts with an apostrophe, is a tag.
    words = head.split() if head[-1:].isspace() or head == "shared" else head.split()[:-1]
    label = [word for word in words if not word.startswith("'")]
    if label[:1] in (["ccb"], ["slates"]):
        raise Malformed(SLOTS)
    if label == ["shared"] and not found.offers and not found.shared:
        return found._replace(shared=list(_text_features(rest)))
    if ":" in head and not label and not head.startswith("'"):
        label = [head]
    if label and found.chosen is not None:
        raise Malformed("this round has a second chosen offer; a blank line ends a round")
    if label and (len(label) > 1 or label[0].count(":") != 2):
        raise Malformed(f"a label must be action:cost:probability; got {' '.join(label)[:40]!r}")
    found.chances.append(_chance(label[0].split(":")[2], True) if label else math.nan)
    found.offers.append(list(_text_features(rest)))
    return found._replace(chosen=len(found.offers) - 1) if label else found


def _text_features(text: str) -> Iterator[Feature]:
    for section in text.split("|"):
        words, anonymous = section.split(), count()
        space, _, weight = words.pop(0).partition(":") if section[:1].strip() else (" ", "", "")
        scale = _finite(weight or 1, "a namespace's weight")
        for word in words:
            name, colon, value = word.partition(":")
            name = name or str(next(anonymous))
            if colon and not re.match(r"[-+.\d]|(nan|inf)$|$", value, re.IGNORECASE):
                yield space, f"{name}={value}", 1.0  # VW does not weigh these
            else:
                yield space, name, scale * _finite(value if colon else 1, f"the feature {name}")


def _json_decisions(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Decision]:
    for number, line in lines:
        # VW passes over a line that is no object, such as a checkpoint's marker.
        if not line.startswith("{") and '"_multi"' not in line:
            continue
        try:
            event = dict(json.loads(line, object_pairs_hook=_Object))
            # A reward that came late has a line of its own, with no decision.
            if "RewardValue" not in event or "c" in event:
                yield _json_decision(number, event)
        except Malformed as fault:
            raise InputError(f"{path}, line {number}: {fault}") from None
        except (ValueError, TypeError, RecursionError) as fault:
            raise InputError(f"{path}, line {number}: it is not JSON ({fault})") from None


def _json_decision(number: int, event: dict[str, Any]) -> Decision:
    context = event["c"] if isinstance(event.get("c"), _Object) else _Object()
    actions = dict(context).get("_multi")
    if "_slots" in dict(context) or "_outcomes" in event:
        raise Malformed(SLOTS)
    if not 0 <= (dropped := _finite(event.get("pdrop") or 0, "pdrop")) < 1:
        raise Malformed(f"pdrop must be at least 0, and below 1; got {dropped:g}")
    weight = 0.0 if event.get("_skipLearn") else 1 / (1 - dropped)
    if not (type(actions) is list and actions and all(isinstance(x, _Object) for x in actions)):
        raise Malformed("it needs the offers as a list of objects under `c` and `_multi`")
    ranked, logged = event.get("a", []), event.get("p", [])
    numbers = range(1, len(actions) + 1)
    if not (type(ranked) is type(logged) is list and len(logged) in (0, len(ranked))):
        raise Malformed("`a` and `p` must be lists of one length")
    if sorted(x for x in numbers if x in ranked) != sorted(ranked):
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
    shared, *offers = (list(_json_features(node, " ")) for node in (context, *actions))
    return Decision(
        number, shared, offers, index, chances, str(event.get("Timestamp") or ""), weight
    )


def _json_features(node: _Object, space: str) -> Iterator[Feature]:
    """An object or a list is a namespace, text is a category, and a key that starts with _ is ignored."""
    for key, value in node:
        if key == "_text" and isinstance(value, str):
            yield from ((space, word, 1.0) for word in value.split())
        elif key.startswith("_") or value is None or value is False:
            continue
        elif isinstance(value, _Object):
            yield from _json_features(value, key)
        elif isinstance(value, list):
            places = count()
            for item in value:
                pairs = item if isinstance(item, _Object) else [(f"{key}[{next(places)}]", item)]
                yield from _json_features(_Object(pairs), key)
        elif isinstance(value, str):
            yield space, f"{key}={re.sub('[ :|]', '_', value)}", 1.0
        else:
            yield space, key, _finite(value, f"the feature {key}")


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
