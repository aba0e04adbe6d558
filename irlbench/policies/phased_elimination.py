"""The schedule and the decision rule of phased elimination."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Arms, InputError, PhaseLog, Play
from irlbench.core.arrays import Floats, Ints
from irlbench.core.checks import check_between, check_integer
from irlbench.policies.design import g_optimal_design, span_basis

MAX_PHASES = 24
# No horizon that is allowed lasts longer.
MAX_LOGGED_PHASES = 30
MAX_ROUNDS = 2**62


def accuracy(phase: Any) -> Any:
    """ε of a phase, or of an array of them. Phases count from 1."""
    return 0.5**phase


def survives(scores: Any, active: Any, epsilon: Any) -> Any:
    """The decision rule, for NumPy and JAX arrays alike, with the arms on the last axis."""
    best = scores.max(axis=-1, where=active, initial=-np.inf, keepdims=True)
    return active & (best - scores <= 2 * epsilon)


def principal_axes(vectors: Floats, pulls: Ints) -> tuple[Floats, Floats]:
    """The eigenvectors (as columns) and eigenvalues of the pulls' Gram matrix, in its range.

    Along these axes the errors of least squares are independent, of variance σ²/eigenvalue.
    """
    pulled = pulls > 0
    basis = span_basis(vectors[pulled])
    weighted = vectors[pulled] @ basis * np.sqrt(pulls[pulled])[:, None]
    _, singular, rotation = np.linalg.svd(weighted, full_matrices=False)
    return basis @ rotation.T, singular**2


@dataclass(frozen=True)
class PhasedElimination:
    """Runs for `phases` phases or, if a `horizon` is given, for that many rounds instead."""

    name: ClassVar[str] = "phased_elimination"

    phases: int = 6
    horizon: int | None = None
    iota: float = 0.8
    delta: float = 0.01

    def __post_init__(self) -> None:
        check_integer("demonstrator.phases", self.phases, 1, MAX_PHASES)
        if self.horizon is not None:
            check_integer("demonstrator.horizon", self.horizon, 1, 10**15)
        check_between("demonstrator.iota", self.iota, 0, 1)
        check_between("demonstrator.delta", self.delta, 0, 1)

    def lasting_as(self, log: PhaseLog) -> "PhasedElimination":
        if log.cut_short or log.phases > MAX_PHASES:
            return replace(self, horizon=log.rounds)
        return replace(self, phases=log.phases, horizon=None)

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        from irlbench.policies.phased_play import play_phases

        return play_phases(self, vectors, vectors @ theta, noise_sd, rng)

    def check_arms(self, arms: Arms) -> None:
        self.budget(1 if self.horizon else self.phases, len(arms), arms.d)

    def budget(self, phase: int, n_arms: int, d: int) -> float:
        """The rounds of a phase, before each arm's share is rounded up."""
        confidence = math.log(n_arms * phase * (phase + 1)) - math.log(self.delta)
        rounds = 2 * d * confidence / self.iota / self.iota / accuracy(phase) ** 2
        if rounds > MAX_ROUNDS / 2:
            raise InputError(
                f"phase {phase} would take {rounds:.1e} rounds, too many to count: "
                "lower demonstrator.phases or raise demonstrator.iota"
            )
        return float(rounds)

    def pulls(self, phase: int, vectors: Floats, active: Any) -> Ints:
        """How often a full phase pulls each arm."""
        design = np.zeros(len(vectors))
        design[active] = g_optimal_design(vectors[active])
        return np.ceil(design * self.budget(phase, *vectors.shape)).astype(np.int64)
