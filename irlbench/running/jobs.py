"""What is to be computed, as plain settings that can be hashed, stored and sent to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from irlbench.catalog import build
from irlbench.core.streams import fingerprint
from irlbench.estimators.bayes import Bayes
from irlbench.io.files import file_hash
from irlbench.io.layout import Layout
from irlbench.plugins import load_module, load_plugin

Settings = Mapping[str, Any]
# Unset, these leave a hash as it is in folders that were written without them.
OPTIONAL_KEYS = ("demonstrator.alpha", "estimator.model", "truth.model")


@dataclass(frozen=True)
class Choice:
    """An instance, truth, demonstrator or estimator, by name or by a plug-in's `file`."""

    kind: str
    name: str
    settings: Settings = field(default_factory=dict)
    file: str | None = None

    def build(self) -> Any:
        """The object that it names."""
        return build(self.kind, self.file or self.name, self.settings)

    def flat(self) -> dict[str, Any]:
        """The settings under their keys on the command line."""
        names = {self.kind: self.name} | ({f"{self.kind}_file": self.file} if self.file else {})
        return names | {f"{self.kind}.{key}": value for key, value in self.settings.items()}

    def inputs(self) -> dict[str, str]:
        """The hash of each file that it reads, by the key that names the file."""
        hashes = {}
        if self.file is not None:
            hashes[f"{self.kind}_file"] = load_plugin(self.kind, Path(self.file)).code
        elif (source := getattr(self.build(), "source", None)) is not None:
            hashes[f"{self.kind}.path"] = file_hash(source)
        if self.settings.get("model") is not None and self.has_our_settings:
            hashes[f"{self.kind}.model"] = load_module(Path(self.settings["model"]))[1]
        return hashes

    @property
    def has_our_settings(self) -> bool:
        """Any other plug-in may mean something else by `prior` or `model`."""
        return self.file is None or isinstance(self.build(), Bayes)

    @classmethod
    def from_flat(cls, kind: str, flat: Settings) -> "Choice":
        """The inverse of `flat`."""
        return cls(kind, flat[kind], _under(kind, flat), flat.get(f"{kind}_file"))


@dataclass(frozen=True)
class Simulation:
    """Demonstrations that irlbench makes, so that θ is known."""

    instance: Choice
    truth: Choice
    d: int
    n_arms: int

    def flat(self) -> dict[str, Any]:
        """The settings under their keys on the command line."""
        return self.instance.flat() | self.truth.flat() | {"d": self.d, "n_arms": self.n_arms}

    def inputs(self) -> dict[str, str]:
        """The hash of each file that it reads, by the key that names the file."""
        return self.instance.inputs() | self.truth.inputs()


@dataclass(frozen=True)
class Data:
    """A user's files, and the oracle if they know it."""

    arms: str
    log: str
    best_arm: str | None = None
    best_mean: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    time_format: str | None = None
    repair: bool = False

    def layout(self) -> Layout:
        """How the files' columns are read."""
        return Layout(self.columns, self.features, self.categories, self.time_format, self.repair)

    def flat(self) -> dict[str, Any]:
        """The settings under their keys on the command line."""
        return {f"data.{key}": value for key, value in asdict(self).items()}

    def inputs(self) -> dict[str, str]:
        """The hash of each file that it reads, by the key that names the file."""
        return {"data.arms": file_hash(Path(self.arms)), "data.log": file_hash(Path(self.log))}


@dataclass(frozen=True)
class Cell:
    """The settings that decide the demonstrations."""

    source: Simulation | Data
    demonstrator: Choice
    view: str
    noise_sd: float
    seed: int

    def flat(self) -> dict[str, Any]:
        """The settings under their keys on the command line."""
        common = {"view": self.view, "noise_sd": self.noise_sd, "seed": self.seed}
        return self.source.flat() | self.demonstrator.flat() | common

    def inputs(self) -> dict[str, str]:
        """The hash of each file that it reads, by the key that names the file."""
        return self.source.inputs() | self.demonstrator.inputs()

    @classmethod
    def from_flat(cls, flat: Settings) -> "Cell":
        """The inverse of `flat`."""
        source: Simulation | Data
        if "data.log" in flat:
            source = Data(**_under("data", flat))
        else:
            choices = (Choice.from_flat(kind, flat) for kind in ("instance", "truth"))
            source = Simulation(next(choices), next(choices), flat["d"], flat["n_arms"])
        demonstrator = Choice.from_flat("demonstrator", flat)
        return cls(source, demonstrator, flat["view"], flat["noise_sd"], flat["seed"])


@dataclass(frozen=True)
class Job:
    """The first estimator is the one under study. `part` is its place in an experiment."""

    cell: Cell
    estimators: tuple[Choice, ...]
    trials: int
    keep: int = 5
    replays: int = 20
    part: str | None = None


def identity(item: Cell | Choice) -> str:
    """A hash in which a file counts by its content, and 1.0 is 1."""
    settings = item.flat() | item.inputs()
    unset = [key for key in OPTIONAL_KEYS if key in settings and settings[key] is None]
    if unset and (isinstance(item, Cell) or item.has_our_settings):
        settings = {key: value for key, value in settings.items() if key not in unset}
    whole = {k: int(v) for k, v in settings.items() if isinstance(v, float) and v.is_integer()}
    return fingerprint(settings | whole)[:12]


def _under(prefix: str, flat: Settings) -> dict[str, Any]:
    start = f"{prefix}."
    return {key.removeprefix(start): flat[key] for key in flat if key.startswith(start)}
