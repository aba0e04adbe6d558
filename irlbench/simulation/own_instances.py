"""A user's own instances: a file of arms, or a plug-in that draws them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Arms, InputError
from irlbench.core.settings import setting
from irlbench.core.streams import stream
from irlbench.io.arms import read_arms
from irlbench.io.layout import Layout
from irlbench.own_modules import describe
from irlbench.simulation.instances import Instance, check_size


@dataclass(frozen=True)
class OwnArms:
    """The arms in the file at `path`, with θ from the default prior. The rest is as in `Layout`."""

    any_size: ClassVar[bool] = True

    path: str | None = setting(
        "The file of arms. `data.arms` with no log is short for this instance.", None
    )
    columns: Mapping[str, str] | None = setting("As under `data`.", None)
    features: Sequence[str] | None = setting("As under `data`.", None)
    categories: Sequence[str] | None = setting("As under `data`.", None)
    encoding: str | None = setting("As under `data`.", None)
    decimal: str | None = setting("As under `data`.", None)

    @property
    def source(self) -> Path:
        """The file that it reads."""
        if self.path is None:
            raise InputError("instance=arms needs a file; write data.arms=<file> in its place")
        return Path(self.path).expanduser()

    @cached_property
    def arms(self) -> Arms:
        """As the file has them."""
        marks: dict[str, Any] = {"encoding": self.encoding, "decimal": self.decimal}
        layout = Layout(self.columns or {}, self.features, self.categories or (), **marks)
        return read_arms(self.source, layout)

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        spreads = self.arms.d**-0.5 / np.minimum(self.arms.units, 1)
        return Instance(self.arms, stream(seed, "own arms", trial).normal(scale=spreads))


@dataclass(frozen=True)
class OwnFamily:
    """The plug-in at `file`, which `make` sets up afresh for each trial."""

    any_size: ClassVar[bool] = True

    make: Callable[[], Any]
    file: Path

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        rng = stream(seed, "own instance", d, n_arms, trial)
        try:
            return _instance(self.make().draw(d, n_arms, rng))
        except Exception as error:
            fault = error if isinstance(error, InputError) else describe(self.file, error)
            raise InputError(
                f"{self.file} gave no instance for d={d}, n_arms={n_arms} in trial {trial}: {fault}"
            ) from error


def _instance(drawn: Any) -> Instance:
    if not isinstance(drawn, Instance):
        if not isinstance(drawn, tuple | list) or len(drawn) != 2:
            raise InputError("`draw` must return the arms' matrix and θ")
        drawn = Instance(*drawn)
    check_size(drawn.arms.d, len(drawn.arms), OwnFamily)
    if not drawn.theta.any():
        raise InputError("θ is zero, so no relative error can be measured")
    return drawn
