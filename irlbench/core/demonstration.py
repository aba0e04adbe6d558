"""What an observer sees of one run of a learner."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints, frozen
from irlbench.core.checks import check_between, check_choice, check_integer
from irlbench.core.errors import InputError, Unsupported

VIEWS = ("decisions", "actions")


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
        for field, size, prefix in (("ids", len(vectors), ""), ("features", self.d, "x")):
            names = tuple(map(str, getattr(self, field)))
            names = names or tuple(f"{prefix}{index}" for index in range(size))
            if len(names) != size or len(set(names)) != size:
                raise InputError(f"these arms need {size} distinct {field}")
            object.__setattr__(self, field, names)

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def d(self) -> int:
        return int(self.vectors.shape[1])


@dataclass(frozen=True, eq=False)
class PhaseLog:
    """Pulls and eliminations, each with a row a phase and a column an arm.

    `eliminated` is None when only the pulls were seen. `cut_short` says that the last phase
    stopped before its decision, so that its lack of eliminations is no evidence.
    """

    pulls: Ints
    eliminated: Bools | None = None
    cut_short: bool = False

    def __post_init__(self) -> None:
        pulls = frozen(self.pulls, np.int64)
        if pulls.ndim != 2 or pulls.size == 0 or (pulls < 0).any() or not pulls.any(axis=1).all():
            raise InputError(
                "pulls must be counts of shape (phases, arms), with some in each phase"
            )
        object.__setattr__(self, "pulls", pulls)
        if self.eliminated is None:
            return
        eliminated = frozen(self.eliminated, np.bool_)
        if eliminated.shape != pulls.shape:
            raise InputError("eliminated must have the same shape as pulls")
        object.__setattr__(self, "eliminated", eliminated)
        if (((pulls > 0) | eliminated) & ~self.active).any():
            raise InputError("an arm is pulled or eliminated after its elimination")
        if self.cut_short and eliminated[-1].any():
            raise InputError("a phase that was cut short cannot eliminate an arm")

    @property
    def phases(self) -> int:
        return len(self.pulls)

    @property
    def finished_phases(self) -> int:
        return self.phases - self.cut_short

    @property
    def rounds(self) -> int:
        return int(self.pulls.sum())

    @property
    def counts(self) -> Ints:
        """Each arm's pulls in all."""
        return self.pulls.sum(axis=0)

    @property
    def final_counts(self) -> Ints:
        """Each arm's pulls at the end of the log."""
        return self.pulls[-1]

    @property
    def has_decisions(self) -> bool:
        return self.eliminated is not None

    def pulls_alone(self) -> "PhaseLog":
        return replace(self, eliminated=None)

    @property
    def active(self) -> Bools:
        """Which arms were in play at the start of each phase."""
        eliminated = self.require_eliminations()
        return np.cumsum(eliminated, axis=0) - eliminated == 0

    def require_eliminations(self) -> Bools:
        if self.eliminated is None:
            raise Unsupported("needs the eliminations, and this log has pulls alone")
        return self.eliminated


@dataclass(frozen=True)
class Oracle:
    """The best arm's row and its mean reward, which Guha et al. assume known."""

    best_arm: int
    best_mean: float


class Learner(Protocol):
    """The public settings of the algorithm that made a log."""

    name: ClassVar[str]

    def lasting_as(self, log: Any) -> "Learner":
        """The same learner, with the stopping point of the one that made this log."""


@dataclass(frozen=True, eq=False)
class Demonstration:
    """All that an estimator is given. It holds neither θ nor a reward."""

    arms: Arms
    log: PhaseLog
    learner: Learner
    noise_sd: float
    oracle: Oracle | None = None

    def __post_init__(self) -> None:
        check_between("noise_sd", self.noise_sd, 0)
        if len(self.log.counts) != len(self.arms):
            raise InputError(f"the log has {len(self.log.counts)} arms, not {len(self.arms)}")
        if self.oracle is not None:
            check_integer("the oracle's best arm", self.oracle.best_arm, 0, len(self.arms) - 1)
            check_between("the oracle's best mean", self.oracle.best_mean, -np.inf)

    @property
    def view(self) -> str:
        return "decisions" if self.log.has_decisions else "actions"

    def seen_as(self, view: str) -> "Demonstration":
        """Hide the decisions if the view is `actions`."""
        check_choice("view", view, VIEWS)
        return self if view == "decisions" else replace(self, log=self.log.pulls_alone())

    def require_oracle(self) -> Oracle:
        if self.oracle is None:
            raise Unsupported("needs the oracle (the best arm and its mean), which was not given")
        return self.oracle
