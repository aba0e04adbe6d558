"""From the words on the command line to one list of overrides for each job."""

import re
from collections.abc import Sequence

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from irlbench.cli.hydra_internals import combinations
from irlbench.core import InputError

# Keys whose values are text, which Hydra's grammar would refuse or read as numbers.
TEXT_KEY = re.compile(
    r"report\..*|.*prior|.*\.path|.*\.model|data\.(arms|log|best_arm|time_format|order|encoding|columns\..*)|hydra\.(run|sweep)\.dir"
)
LIST_KEYS = (
    "compare",
    "recompute",
    "data.features",
    "data.categories",
    "data.context",
    "data.interactions",
)
MAX_JOBS = 10_000


def parse(words: Sequence[str], sweep: bool, loader: ConfigLoader | None) -> list[Override]:
    """With `sweep`, a key may have several values."""
    overrides = []
    for word in words:
        try:
            overrides += OverridesParser.create(loader).parse_overrides([_protected(word, sweep)])
        except HydraException as error:
            key, equals, value = word.partition("=")
            hint = f"; to pass it as text, write \"{key}='{value}'\"" if equals else ""
            if word.endswith(","):
                hint = "; write a list of values with no space after its commas"
            raise InputError(f"cannot read {word!r} as key=value{hint}") from error
        if overrides[-1].is_sweep_override() and not sweep:
            raise InputError(f"{word} has several values; add -m to sweep over them")
    return overrides


def key_of(override: Override) -> str:
    """The key or the group that it sets."""
    return str(override.key_or_group)


def expand(overrides: Sequence[Override]) -> list[list[str]]:
    """Every combination of the swept values. A key's last override wins."""
    latest = list({key_of(override): override for override in overrides}.values())
    count = 1
    for override in filter(Override.is_sweep_override, latest):
        if not override.is_discrete_sweep() or override.is_hydra_override():
            raise InputError(f"{override.input_line} cannot be swept")
        count *= sum(1 for _ in zip(override.sweep_iterator(), range(MAX_JOBS + 1), strict=False))
    if not 0 < count <= MAX_JOBS:
        raise InputError(f"a sweep must have from 1 to {MAX_JOBS} jobs")
    return combinations(latest)


def _protected(word: str, sweep: bool) -> str:
    key, _, value = word.partition("=")
    if key in LIST_KEYS and re.fullmatch(r"\[[^'\"]+\]", value) and len(_split(value)) == 1:
        return f"{key}=[{','.join(map(quoted, _split(value[1:-1])))}]"
    if key == "recompute" and value and not value.startswith(("[", "'", '"')):
        return f"{key}=[{','.join(map(quoted, _split(value)))}]"
    may_be_unknown = key.lstrip("+").startswith(("demonstrator.", "noise_sd"))
    if may_be_unknown and re.match(r"(dist\.)?[A-Z]\w*\(", value):
        return f"{key}={','.join(map(quoted, _split(value) if sweep else [value]))}"
    names_file = key in ("estimator", "demonstrator", "instance") and ".py" in value
    if not (names_file or TEXT_KEY.fullmatch(key.lstrip("+"))) or value[:1] in ("", "'", '"'):
        return word if value.isascii() else f"{key}={_accents_quoted(value)}"
    values = _split(value) if sweep and not key.startswith("hydra.") else [value]
    return f"{key}={','.join(map(quoted, values))}"


def _accents_quoted(value: str) -> str:
    """Outside quotes, Hydra's grammar takes only ASCII."""
    marks = ":" if value.startswith("{") else ""
    return re.sub(
        rf"""'[^']*'|"[^"]*"|[^,{marks}\[\]{{}}()'"]+""",
        lambda x: x[0] if x[0].isascii() or x[0][0] in "'\"" else quoted(x[0].strip()),
        value,
    )


def quoted(text: str) -> str:
    """Text in the form in which Hydra's grammar leaves it as it is."""
    plain = text == "null" or (
        re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text)
        and text.lower() not in ("true", "false", "nan", "inf")
    )
    return text if plain else QuotedString(text, Quote.single).with_quotes()


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "([") - (letter in ")]")
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts]
