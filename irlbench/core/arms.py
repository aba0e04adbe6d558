"""The arms of a bandit, and what an oracle tells of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irlbench.core.arrays import Floats, frozen
from irlbench.core.errors import InputError

# The entries of θ, and those on arms that never change, whose routes cost more.
MAX_DIMENSION, MAX_FIXED_DIMENSION = 1000, 64
MAX_ARMS = 1_000_000
# A feature is in an ordinary unit if its greatest size lies between the first over √d and the second.
ORDINARY = (0.25, 100.0)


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

    def __copy__(self) -> "Arms":
        """It shares nothing that can be changed, and its ids need no second check."""
        twin = object.__new__(Arms)
        vars(twin).update(
            vectors=frozen(self.vectors, np.float64), ids=self.ids, features=self.features
        )
        return twin

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def rows(self) -> Mapping[str, int]:
        """The row of each id."""
        return {arm: row for row, arm in enumerate(self.ids)}

    @cached_property
    def units(self) -> Floats:
        """As `feature_units`."""
        return feature_units(self.vectors)

    @property
    def ordinary(self) -> Floats:
        """The vectors in ordinary units. A θ that goes with these is the true one times `units`."""
        return self.vectors / self.units

    @cached_property
    def default_prior(self) -> str | None:
        """None for N(0, I/d). A feature in a tiny unit needs a large weight, so its prior is wider."""
        if (self.units >= 1).all():
            return None
        spreads = self.d**-0.5 / np.minimum(self.units, 1)
        return f"Normal(0, [{', '.join(f'{spread:.3g}' for spread in spreads)}])"

    @property
    def d(self) -> int:
        """The number of features."""
        return int(self.vectors.shape[1])


def feature_units(vectors: Floats) -> Floats:
    """Each feature's greatest size if that is far from 1, or else 1. Tolerances apply in these units."""
    sizes, (least, most) = np.abs(vectors.T, order="C").max(axis=1), ORDINARY
    is_odd = (sizes > most) | ((sizes > 0) & (sizes < least / len(sizes) ** 0.5))
    return np.where(is_odd, sizes, 1.0)


@dataclass(frozen=True)
class Oracle:
    """The best arm's row and its mean reward, which Guha et al. assume known."""

    best_arm: int
    best_mean: float
