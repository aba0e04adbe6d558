"""What an observer sees of one run of a learner."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from irlbench.core.arrays import Floats, frozen
from irlbench.core.checks import check_between, check_choice, check_integer
from irlbench.core.errors import InputError, Unsupported
from irlbench.core.logs import PhaseLog, StepLog

MAX_DIMENSION = 64
MAX_ARMS = 1_000_000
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
        for name, size, prefix in (("ids", len(vectors), ""), ("features", self.d, "x")):
            names = tuple(map(str, getattr(self, name)))
            names = names or tuple(f"{prefix}{index}" for index in range(size))
            if len(names) != size or len(set(names)) != size:
                raise InputError(f"these arms need {size} distinct {name}")
            object.__setattr__(self, name, names)

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def d(self) -> int:
        return int(self.vectors.shape[1])


@dataclass(frozen=True)
class Oracle:
    """The best arm's row and its mean reward, which Guha et al. assume known."""

    best_arm: int
    best_mean: float


class Play(NamedTuple):
    """One run of a learner: its log, its own last estimate, and each arm's summed rewards."""

    log: PhaseLog | StepLog
    forward: Floats | None
    reward_totals: Floats
    recommended: int | None = None


class Learner(Protocol):
    """The algorithm that made a log, with its public settings."""

    @property
    def name(self) -> str: ...

    def check_arms(self, arms: Arms) -> None:
        """Raise `InputError` if it cannot run on these."""

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        """Run on rewards from any θ. An estimator may try it on guesses of its own."""

    def lasting_as(self, log: Any) -> "Learner":
        """The same learner, for replays of this log: it runs as long, or not much longer."""


@dataclass(frozen=True, eq=False)
class Demonstration:
    """All that an estimator is given. It holds neither θ nor a reward.

    A `recorded` log is a user's, so the learner may not have made it. `notes` become columns.
    """

    arms: Arms
    log: PhaseLog | StepLog
    learner: Learner
    noise_sd: float
    oracle: Oracle | None = None
    recorded: bool = False
    notes: Mapping[str, Any] = field(default_factory=dict)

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

    @property
    def phase_log(self) -> PhaseLog:
        """The log, for an estimator that needs phases."""
        if not isinstance(self.log, PhaseLog):
            raise Unsupported(f"needs a log of phased elimination, not of {self.learner.name}")
        return self.log

    @property
    def step_log(self) -> StepLog:
        """The log, for an estimator that needs the order of the pulls."""
        if not isinstance(self.log, StepLog):
            raise Unsupported(f"needs a step-by-step log, which {self.learner.name} does not make")
        return self.log

    def seen_as(self, view: str) -> "Demonstration":
        """Hide the decisions if the view is `actions`."""
        check_choice("view", view, VIEWS)
        return self if view == "decisions" else replace(self, log=self.log.pulls_alone())

    def require_oracle(self) -> Oracle:
        if self.oracle is None:
            raise Unsupported("needs the oracle (the best arm and its mean), which was not given")
        return self.oracle
