"""A study: parts that are sweeps, named in irlbench's configs or written in a user's file."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from irlbench.cli.composing import Composer, resolved
from irlbench.cli.overrides import quoted
from irlbench.core import InputError
from irlbench.core.checks import check_choice
from irlbench.io.text_files import opened_text

EXAMPLE = "`parts: {main: d=3,4,5 trials=20}`"
# A value, or an item of a list of them, that looks like a file's name.
FILE_NAME = re.compile(r"(?<=[=,\[])[^=,\[\]'\"]+\.[A-Za-z]\w*(?=[,\]]|$)")


@dataclass(frozen=True)
class Study:
    """Each of the `parts` is a list of overrides, which starts with those that are common to all."""

    name: str
    parts: Mapping[str, list[str]]


def find_study(words: Sequence[str], composer: Composer) -> tuple[Study | None, list[str]]:
    """The study that the words name, and the words that Hydra is to see."""
    named = [word for word in words if word.lstrip("+").startswith("experiment=")]
    name = named[-1].partition("=")[2].strip("'\"") if named else ""
    if name.lower().endswith((".yaml", ".yml")):
        path = Path(name).expanduser()
        with opened_text(path) as text:
            try:
                content = yaml.safe_load(text.read())
            except yaml.YAMLError as error:
                raise InputError(f"{path} is not valid YAML: {error}") from error
        return _study(content, path.stem, path), [word for word in words if word not in named]
    # A config in the package `_global_`, as Hydra's own experiments are, only sets keys.
    config = composer.compose([f"experiment={quoted(name)}"] if named else [])
    content = resolved(config).get("experiment")
    study = None if content is None else _study(content, config.hydra.runtime.choices.experiment)
    return study, list(words)


def _study(content: Any, name: str, path: Path | None = None) -> Study:
    place = path or f"experiment={name}"
    if not isinstance(content, dict) or not isinstance(content.get("parts"), dict):
        raise InputError(f"{place} needs its parts by name, as in {EXAMPLE}")
    for key in content:
        check_choice(f"key of {place},", key, ["name", "common", "parts"])
    common = _words(content.get("common"), f"{place}: common", path)
    parts = {
        str(part): [*common, *_words(text, f"{place}: the part {part}", path)]
        for part, text in (content["parts"] or {"main": None}).items()
    }
    return Study(str(content.get("name") or name), parts)


def _words(text: Any, place: str, path: Path | None) -> list[str]:
    """A file that lies beside the study's own is taken from there."""
    try:
        # In a file, people write a space after a comma.
        words = (
            shlex.split(re.sub(r"(?<=[\w.]),\s+(?![\w./+]+=)", ",", text))
            if isinstance(text, str)
            else text or []
        )
    except ValueError as error:
        raise InputError(f"{place} cannot be read: {error}") from error
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise InputError(f"{place} must be key=value words, as on the command line; got {text!r}")
    if path is None:
        return words

    def beside(name: re.Match[str]) -> str:
        return str(path.parent / name[0]) if (path.parent / name[0]).is_file() else name[0]

    return [FILE_NAME.sub(beside, word) for word in words]
