"""Bandit instances, and the synthetic families that they are drawn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from irlbench.core import Arms, InputError, Offers, Oracle
from irlbench.core.arms import MAX_ARMS, MAX_DIMENSION, MAX_FIXED_DIMENSION
from irlbench.core.arrays import Floats, frozen
from irlbench.core.checks import check_between, check_integer
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import setting
from irlbench.core.streams import stream
from irlbench.learners.phased_elimination.rule import accuracy


@dataclass(frozen=True, eq=False)
class Instance:
    """Arms and the true θ. `notes` become columns of the results.

    `offers(rounds)` gives features that change; the arms then only name the slots and the features.
    `prior` is the one that θ was drawn from, if that is not N(0, I/d).
    """

    arms: Arms
    theta: Floats
    notes: Mapping[str, str] = field(default_factory=dict)
    # How often each arm was rated, if the arms are real items.
    popularity: Floats | None = None
    offers: Callable[[int], Offers] | None = None
    prior: PriorSpec = None

    def __post_init__(self) -> None:
        if not isinstance(self.arms, Arms):
            object.__setattr__(self, "arms", Arms(self.arms))
        theta = frozen(self.theta, np.float64)
        if theta.shape != (self.arms.d,) or not np.isfinite(theta).all():
            raise InputError(f"theta must be {self.arms.d} finite numbers, one for each feature")
        object.__setattr__(self, "theta", theta)
        if self.prior is None and self.offers is None:
            object.__setattr__(self, "prior", self.arms.default_prior)

    @property
    def means(self) -> Floats:
        """Each arm's mean reward."""
        return self.arms.vectors @ self.theta

    @property
    def oracle(self) -> Oracle:
        """The best arm and its mean."""
        return Oracle(int(self.means.argmax()), float(self.means.max()))


class Family(Protocol):
    """A frozen dataclass of settings, which gives each trial an instance."""

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        """The same arguments always give the same instance."""


def check_size(d: int, n_arms: int, family: object = None) -> None:
    """Raises `InputError` beyond the limits."""
    has_any_size = getattr(family, "any_size", False)
    check_integer("d", d, 1, MAX_DIMENSION if has_any_size else MAX_FIXED_DIMENSION)
    check_integer("n_arms", n_arms, 1, MAX_ARMS)
    if n_arms < d and not has_any_size:
        raise InputError(f"n_arms={n_arms} is fewer arms than dimensions (d={d})")


@dataclass(frozen=True)
class Ball:
    """Arms and θ on the unit ℓp sphere, by normalising generalised Gaussian draws."""

    p: ClassVar[int]

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        rng = stream(seed, "ball", self.p, d, n_arms, trial)
        powers = rng.gamma(1 / self.p, size=(n_arms + 1, d))
        points = (powers / powers.sum(axis=1, keepdims=True)) ** (1 / self.p)
        points *= rng.choice([-1.0, 1.0], size=points.shape)
        return Instance(Arms(points[1:]), points[0])


class L1Ball(Ball):
    """p = 1."""

    p = 1


class L2Ball(Ball):
    """p = 2."""

    p = 2


class L5Ball(Ball):
    """p = 5."""

    p = 5


@dataclass(frozen=True)
class Gaussian:
    """Arms on the unit ℓ2 sphere, and θ from the default prior N(0, I/d)."""

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        theta = stream(seed, "gaussian", d, n_arms, trial).normal(scale=d**-0.5, size=d)
        return Instance(L2Ball().draw(d, n_arms, seed, trial).arms, theta)


@dataclass(frozen=True)
class Hard:
    """Xu, Honda and Sugiyama's: the d axes, and an arm at a small `angle` to the first and best."""

    angle: float = setting("Between the best arm and its near-copy.", 0.01)

    def __post_init__(self) -> None:
        check_between("instance.angle", self.angle, 0, np.pi)

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        check_integer("d of instance=hard", d, 2)
        axes = np.eye(d)
        rival = np.cos(self.angle) * axes[0] + np.sin(self.angle) * axes[1]
        return Instance(_numbered(np.vstack([axes, rival])), 2 * axes[0])


@dataclass(frozen=True)
class Canonical:
    """An ordinary bandit: the d axes, of which the first is better by `gap`."""

    gap: float = setting("Δ, the best arm's lead.", 0.5)

    def __post_init__(self) -> None:
        check_between("instance.gap", self.gap, 0)

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        return Instance(_numbered(np.eye(d)), self.gap * np.eye(d)[0])


@dataclass(frozen=True)
class Lemma44:
    """Guha et al.'s three arms in the plane: the best, and two at angles ±β with a gap of 3ε.

    ε is that of the last of `phases`, β is (3(1 − ι)ε)^(1/ω), and θ is at the angle `kappa`.
    """

    omega: float = setting("The exponent ω of the paper's Assumption 4.1.", 2.0)
    kappa: float = setting("θ's angle.", 0.3)
    phases: int = setting("The phase for which the arms are placed. It follows the learner's.", 6)
    iota: float = setting("The ι for which the arms are placed. It follows the learner's.", 0.2)

    def __post_init__(self) -> None:
        check_between("instance.omega", self.omega, 1)
        check_between("instance.kappa", self.kappa, -np.pi / 2, np.pi / 2)
        check_integer("phases of instance=lemma44", self.phases, 2)
        check_between("iota of instance=lemma44", self.iota, 0, 0.25)

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        if d != 2:
            raise InputError(f"instance=lemma44 has d=2; got d={d}")
        gap = 3 * accuracy(self.phases)
        angles = np.array([1, -1]) * ((1 - self.iota) * gap) ** (1 / self.omega)
        lengths = (np.cos(self.kappa) - gap) / np.cos(self.kappa + angles)
        if not (np.cos(self.kappa) > gap and (lengths > 0).all()):
            raise InputError(f"instance.kappa={self.kappa} is too wide for this ω and these phases")
        rivals = lengths[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        theta = np.array([np.cos(self.kappa), -np.sin(self.kappa)])
        return Instance(_numbered(np.vstack([[1.0, 0.0], rivals])), theta, prior=unit_prior(d))


def unit_prior(d: int) -> str:
    """N(0, I/d), for an instance whose θ has that size even if one of its features is tiny."""
    return f"Normal(0, {d**-0.5!r})"


def _numbered(vectors: Floats) -> Arms:
    """From 1, as their authors do."""
    return Arms(vectors, tuple(str(number + 1) for number in range(len(vectors))))
