"""The keys that a command may set. A wrong one is refused before any large library is imported."""

import re
from collections.abc import Iterable, Iterator
from importlib.resources import files

import yaml

from irlbench.catalog import CATALOG
from irlbench.core import InputError
from irlbench.core.checks import suggestion
from irlbench.running.jobs import Data

GROUPS = ("instance", "truth", "demonstrator", "estimator")
REPORT_KEYS = ("report.x", "report.y", "report.panels")
PLAIN_KEYS = (
    *("d", "n_arms", "noise_sd", "noise", "seed", "trials", "view", "compare", "keep", "replays"),
    *("workers", "recompute", "experiment", *GROUPS, *REPORT_KEYS),
    *(f"data.{name}" for name in Data.__dataclass_fields__),
)
SETTING = re.compile(rf"({'|'.join(GROUPS)}|estimators\.[^.]+|data\.columns)\.(?!name$)[^.]+")


def check_keys(words: Iterable[str]) -> None:
    """Of those words that are plainly key=value."""
    for word in words:
        if plain := re.match(r"\+*([\w.]+)=", word):
            check_key(plain[1])


def check_key(key: str) -> None:
    """A group's settings pass here whatever they are, since its dataclass checks them."""
    if not (key in PLAIN_KEYS or key.startswith("hydra") or SETTING.fullmatch(key)):
        known = [*PLAIN_KEYS, *_group_keys()]
        meant = f"estimator.{key}" if f"estimator.{key}" in known else key
        raise InputError(f"unknown key {key!r}.{suggestion(meant, known)} See --help")


def _group_keys() -> Iterator[str]:
    for group in GROUPS:
        for name in CATALOG[group]:
            text = (files("irlbench.conf") / group / f"{name}.yaml").read_text("utf-8")
            config = yaml.safe_load(text)
            yield from (f"{group}.{key}" for key in config.get(group, config) if key != "name")
