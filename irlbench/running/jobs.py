"""What is to be computed, as plain settings that can be hashed, stored and sent to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from irlbench.catalog import CATALOG, build
from irlbench.core import InputError
from irlbench.core.streams import fingerprint
from irlbench.estimators.bayes import Bayes
from irlbench.io.files import file_hash
from irlbench.io.layout import Layout
from irlbench.own_modules import load_module
from irlbench.plugins import is_plugin, load_plugin

Settings = Mapping[str, Any]
# At these values, keys leave a hash as it is in folders that were written without them.
OPTIONAL_KEYS: Settings = {
    "noise": "gaussian",
    "demonstrator.alpha": None,
    "estimator.model": None,
    "estimator.pool": False,
    "estimator.doubt": True,
    "estimator.route": "auto",
    "data.encoding": None,
    "data.decimal": None,
    "data.order": None,
    "data.truth": None,
    "truth.model": None,
    "truth.stated": True,
    "data.context": [],
    "data.interactions": [],
}
# The same, for a learner that has these settings from irlbench's own.
ONLINE_KEYS = {
    "demonstrator.explore": 0,
    "demonstrator.batch": 1,
    "demonstrator.forced": 0,
    "demonstrator.intercept": False,
    "demonstrator.discount": 1,
    "demonstrator.ties": "first",
    "demonstrator.rewards": "gaussian",
    "demonstrator.baseline": None,
    "demonstrator.rounds_before": 0,
    "demonstrator.warm_start": False,
    "demonstrator.sample_rate": 1,
    "demonstrator.drift": 0,
    "demonstrator.slate": 1,
    "demonstrator.versions": 0,
    "demonstrator.sessions": 1,
    "demonstrator.width_floor": 0,
    "demonstrator.shared_draw": False,
}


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
        """The hash of each file that it reads, by the key that names the file, when first asked."""
        return self._inputs

    def code_files(self) -> dict[str, str]:
        """Name the Python files that building it could run, without running any."""
        return code_files(self.flat())

    def hashed_code(self) -> list[Path]:
        """List the Python files that its hash covers."""
        return [Path(file) for key, file in self.code_files().items() if key in self._inputs]

    def require_unchanged(self) -> None:
        """Refuse code that was edited after it was hashed, since its rows would get the old hash."""
        for key, file in self.code_files().items():
            if key in self._inputs and load_module(Path(file)).code != self._inputs[key]:
                raise InputError(f"{file} was changed during the run; repeat the command")

    @cached_property
    def _inputs(self) -> dict[str, str]:
        hashes = {}
        if self.file is not None:
            hashes[f"{self.kind}_file"] = load_plugin(self.kind, Path(self.file)).code
        elif (source := getattr(self.build(), "source", None)) is not None:
            hashes[f"{self.kind}.path"] = file_hash(source)
        if is_plugin(self.settings.get("model")) and self.has_our_settings:
            hashes[f"{self.kind}.model"] = load_module(Path(self.settings["model"])).code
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
    """A user's files, and the oracle or the file of the true θ if they have one."""

    arms: str | None
    log: str
    best_arm: str | None = None
    best_mean: float | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    time_format: str | None = None
    repair: bool = False
    context: Sequence[str] = field(default_factory=list)
    interactions: Sequence[str] = field(default_factory=list)
    encoding: str | None = None
    decimal: str | None = None
    order: str | None = None
    truth: str | None = None

    def layout(self) -> Layout:
        """How the files' columns are read."""
        return Layout(**{key.name: getattr(self, key.name) for key in fields(Layout)})

    def files(self) -> tuple[Path | None, Path, Layout]:
        """The arms, the log, and their layout."""
        return None if self.arms is None else Path(self.arms), Path(self.log), self.layout()

    def flat(self) -> dict[str, Any]:
        """The settings under their keys on the command line."""
        return {f"data.{key}": value for key, value in asdict(self).items()}

    def inputs(self) -> dict[str, str]:
        """The hash of each file that it reads, by the key that names the file, when first asked."""
        return self._inputs

    def require_unchanged(self) -> None:
        """Refuse files that were changed after they were hashed."""
        if replace(self).inputs() != self._inputs:
            raise InputError(
                f"{self.log} or its arms were changed during the run; repeat the command"
            )

    @cached_property
    def _inputs(self) -> dict[str, str]:
        paths = {"data.arms": self.arms, "data.log": self.log, "data.truth": self.truth}
        return {key: file_hash(Path(path)) for key, path in paths.items() if path is not None}


@dataclass(frozen=True)
class Cell:
    """The settings that decide the demonstrations."""

    source: Simulation | Data
    demonstrator: Choice
    view: str
    noise_sd: Any  # a number, `unknown`, a prior or, of a user's log, None if it is not stated
    seed: int
    noise: str = "gaussian"

    def flat(self) -> dict[str, Any]:
        """The settings under their keys on the command line."""
        common = {"view": self.view, "noise_sd": self.noise_sd, "seed": self.seed}
        common |= {"noise": self.noise} if isinstance(self.source, Simulation) else {}
        return self.source.flat() | self.demonstrator.flat() | common

    def inputs(self) -> dict[str, str]:
        """The hash of each file that it reads, by the key that names the file."""
        return self.source.inputs() | self.demonstrator.inputs()

    @property
    def is_recorded(self) -> bool:
        """Whether its logs are a user's, or are simulated to stand for such."""
        return isinstance(self.source, Data) or self.source.truth.name == "misstated"

    def choices(self) -> list[Choice]:
        """The demonstrator and, of a simulation, the instance and the truth."""
        if isinstance(self.source, Simulation):
            return [self.demonstrator, self.source.instance, self.source.truth]
        return [self.demonstrator]

    def data_files(self) -> list[Path]:
        """The files whose content a run copies."""
        keys = (key for key in self.inputs() if key.startswith("data.") or key.endswith(".path"))
        return [Path(self.flat()[key]) for key in keys]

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
        return cls(
            source,
            demonstrator,
            flat["view"],
            flat["noise_sd"],
            flat["seed"],
            flat.get("noise", "gaussian"),
        )


@dataclass(frozen=True)
class Job:
    """The first estimator is the one under study. `part` is its place in an experiment."""

    cell: Cell
    estimators: tuple[Choice, ...]
    trials: int
    keep: int = 5
    replays: int = 20
    part: str | None = None


def code_files(flat: Settings) -> dict[str, str]:
    """Pick the settings that name a Python file. A plug-in's name is only a label beside its file."""
    files = {}
    for kind in CATALOG:
        own = f"{kind}_file" if flat.get(f"{kind}_file") else kind
        if own != kind or is_plugin(flat.get(kind)):
            files[own] = flat[own]
        if is_plugin(model := flat.get(f"{kind}.model")):
            files[f"{kind}.model"] = model
    return files


def identity(item: Cell | Choice) -> str:
    """A hash in which a file counts by its content, and 1.0 is 1."""
    settings = item.flat() | item.inputs()
    optional: dict[str, Any] = {}
    if isinstance(item, Cell):
        learner = item.demonstrator.build()
        optional = {**OPTIONAL_KEYS, **(ONLINE_KEYS if hasattr(learner, "make_policy") else {})}
        optional |= {f"demonstrator.{k}": x for k, x in getattr(learner, "unhashed", {}).items()}
        if isinstance(item.source, Data):  # There, to state a default is to say something.
            optional = {k: x for k, x in optional.items() if not k.startswith("demonstrator.")}
    elif item.has_our_settings:
        optional = {**OPTIONAL_KEYS}
    settings = {k: v for k, v in settings.items() if k not in optional or v != optional[k]}
    whole = {k: int(v) for k, v in settings.items() if isinstance(v, float) and v.is_integer()}
    return fingerprint(settings | whole)[:12]


def _under(prefix: str, flat: Settings) -> dict[str, Any]:
    start = f"{prefix}."
    return {key.removeprefix(start): flat[key] for key in flat if key.startswith(start)}
