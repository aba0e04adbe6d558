"""The ids of arms and groups, and the cells that only look like ids."""

import re
import unicodedata

import numpy as np

from irlbench.core import InputError
from irlbench.core.arrays import Floats
from irlbench.io.features import MISSING, NUMBER_LIKE
from irlbench.io.tables import Table

# A column with more is most likely one of ids.
MAX_CATEGORIES = 64
FOOTER = re.compile(
    r"((grand )?totals?|sum|mean|average):?|\W*\d+ (rows?|records?)\b.*|-{3,}|# .*|\x1a",
    re.IGNORECASE,
)
LABEL = re.compile(r"(chosen )?(arm|choice|response|option|action)|(\S+ ){3,}\S+", re.IGNORECASE)
ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
LIST_THEM = "or list all the arms in data.arms"


def coded_ids(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Code a column of ids. Refuse those that a program has merged or split by taking them for numbers."""
    codes, ids = table.coded(name)
    known = set(ids)
    for code, cell in enumerate(ids):
        if not cell:
            problem = "is missing"
        elif ROUNDED.fullmatch(cell):
            problem = (
                f"{cell!r} was rounded like a number, so ids may have merged; export them as text"
            )
        elif (whole := re.fullmatch(r"(\d+)[.,]0+", cell)) and whole[1] in known:
            problem = f"{cell!r} is also written {whole[1]!r}; spell them alike"
        else:
            continue
        raise table.error((codes == code).argmax(), f"the {name} {problem}")
    return codes, ids


def one_hot(table: Table, name: str) -> dict[str, Floats]:
    """Give a feature for each level of a category."""
    codes, levels = coded_ids(table, name)
    if len(levels) > MAX_CATEGORIES:
        raise InputError(
            f"{table.label}: {name} has {len(levels)} categories; the limit is {MAX_CATEGORIES}"
        )
    return {f"{name}={level}": 1.0 * (codes == levels.index(level)) for level in sorted(levels)}


def listed_ids(table: Table) -> tuple[str, ...]:
    """Read the ids of an arms' file."""
    codes, ids = table.coded("arm")
    if "" in ids:
        raise table.error((codes == ids.index("")).argmax(), "the arm has no id")
    # Codes are given in order of first appearance, so the first one out of step is a repeat.
    if (repeats := codes != np.arange(len(codes))).any():
        row = repeats.argmax()
        raise table.error(row, f"arm {ids[codes[row]]!r} is already on {table.place(codes[row])}")
    if FOOTER.fullmatch(ids[-1]):
        problem = "looks like a row of totals; remove it, or move it up if it is an arm"
        raise table.error(-1, f"{ids[-1]!r} {problem}")
    return tuple(ids)


def logged_ids(table: Table) -> tuple[str, ...]:
    """Give the arms that a log names, in the order of their ids."""
    ids = coded_ids(table, "arm")[1]
    if len(ids) < 2:
        raise InputError(
            f"{table.label} names only the arm {ids[0]!r}; list all the arms in data.arms, those that "
            "were never pulled included"
        )
    numeric = all(map(str.isdecimal, ids))
    return tuple(sorted(ids, key=lambda arm: (len(arm) * numeric, arm)))


def refuse_false_arms(table: Table, start: Table) -> None:
    """Where ids alone define the arms, a stray cell would make an arm that never was.

    The rows are in the file's order, and `start` has the first of them with all their columns.
    """
    codes, ids = coded_ids(table, "arm")
    spellings: dict[str, str] = {}
    for code, arm in enumerate(ids):
        plain = unicodedata.normalize("NFKC", arm).casefold().rstrip(".,;: ")
        if arm.lower() in MISSING:
            problem = "looks like a missing value. Remove the rounds without a choice,"
        elif FOOTER.fullmatch(arm):
            problem = "looks like a footer or a comment. Remove the row,"
        elif (other := spellings.setdefault(plain, arm)) != arm:
            problem = f"and {other!r} would be two arms. Spell them alike,"
        else:
            continue
        raise table.error((codes == code).argmax(), f"the arm {arm!r} {problem} {LIST_THEM}")
    counts = np.bincount(codes)
    usual = {_shape(arm) for arm, count in zip(ids, counts, strict=True) if count > 1}
    first, last = ids[codes[0]], ids[codes[-1]]
    # A poor arm is often pulled once, at the start, but seldom for the first time at the very end.
    odd = {
        0: LABEL.fullmatch(first) or _starts_with_labels(start, first),
        -1: usual and _shape(last) not in usual,
    }
    for row in odd:
        if odd[row] and counts[codes[row]] == 1:
            problem = "looks like a label or a footer. Remove the row,"
            raise table.error(row, f"{ids[codes[row]]!r} {problem} {LIST_THEM}")


def _shape(arm: str) -> tuple[bool, bool]:
    return bool(NUMBER_LIKE.fullmatch(arm)), " " in arm


def _starts_with_labels(start: Table, arm: str) -> bool:
    """Whether the first row has text in another column whose next rows all have numbers."""
    for first, _, *rest in (
        column.to_pylist() for column in start.cells[:50].columns if len(start) > 2
    ):
        is_text = first.strip().lower() not in {
            *MISSING,
            arm.lower(),
        } and not NUMBER_LIKE.fullmatch(first)
        if is_text and all(map(NUMBER_LIKE.fullmatch, rest)):
            return True
    return False
