"""The arms of a bandit, and what an oracle tells of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irlbench.core.arrays import Floats, frozen
from irlbench.core.errors import InputError

MAX_DIMENSION = 64
MAX_ARMS = 1_000_000


@dataclass(frozen=True, eq=False)
class Arms:
    """One feature vector a row. Ids default to 0, 1, … and feature names to x0, x1, …"""

    vectors: Floats
    ids: tuple[str, ...] = ()
    features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        vectors = frozen(self.vectors, np.float64)
        if vectors.ndim != 2 or vectors.size == 0 or not np.isfinite(vectors).all():
            raise InputError("arms must be a matrix of finite numbers, with one row an arm")
        object.__setattr__(self, "vectors", vectors)
        for name, size, prefix in (("ids", len(vectors), ""), ("features", self.d, "x")):
            names = tuple(map(str, getattr(self, name)))
            names = names or tuple(f"{prefix}{index}" for index in range(size))
            if len(names) != size or len(set(names)) != size:
                raise InputError(f"these arms need {size} distinct {name}")
            object.__setattr__(self, name, names)

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def rows(self) -> Mapping[str, int]:
        """The row of each id."""
        return {arm: row for row, arm in enumerate(self.ids)}

    @property
    def d(self) -> int:
        """The number of features."""
        return int(self.vectors.shape[1])


@dataclass(frozen=True)
class Oracle:
    """The best arm's row and its mean reward, which Guha et al. assume known."""

    best_arm: int
    best_mean: float
