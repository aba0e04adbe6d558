"""The settings, the schedule and the decision rule of phased elimination."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from irlbench.core import Demonstration, InputError, Learner, Unsupported
from irlbench.core.arms import feature_units
from irlbench.core.arrays import Array, Bools, Floats, Ints, Scalar
from irlbench.core.settings import setting
from irlbench.learners.phased_elimination.design import g_optimal_design, span_basis

MAX_PHASES = 24
MAX_ROUNDS = 2**62


def accuracy(phase: ArrayLike) -> Floats:
    """ε of a phase, or of an array of them. Phases count from 1."""
    return 0.5 ** np.asarray(phase)


def survives(scores: Array, active: Array, epsilon: Scalar) -> Array:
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
class EliminationRule(Learner):
    """Each phase fits its own rewards by least squares, and keeps the arms within 2ε of the best.

    A variant may change `accuracy`, `budget` or `pulls`. All else follows from those.
    """

    in_phases: ClassVar[bool] = True

    phases: int = setting("How many it runs.", 6, kind=int, low=1, high=MAX_PHASES)
    horizon: int | None = setting(
        "The most rounds, in the place of `phases`.", None, kind=int, low=1, high=10**15
    )
    iota: float = setting("ι: a phase learns each mean to within ιε.", 0.8, high=1.0)
    delta: float = setting("The chance that a bound may fail.", 0.01, high=1.0)

    def accuracy(self, phase: int) -> float:
        """ε of a phase. Phases count from 1."""
        return float(accuracy(phase))

    def accuracies(self, phases: Ints) -> Floats:
        """`accuracy` for each entry of an array."""
        table = [self.accuracy(phase) for phase in range(1, int(phases.max(initial=0)) + 1)]
        return np.array(table, dtype=float)[phases - 1]

    def budget(self, phase: int, n_arms: int, d: int) -> float:
        """The rounds of a phase, before each arm's share is rounded up."""
        confidence = math.log(n_arms * phase * (phase + 1)) - math.log(self.delta)
        rounds = 2 * d * confidence / self.iota / self.iota / self.accuracy(phase) ** 2
        if rounds > MAX_ROUNDS / 2:
            raise InputError(
                f"phase {phase} would take {rounds:.1e} rounds, too many to count: "
                "lower demonstrator.phases or raise demonstrator.iota"
            )
        return float(rounds)

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        """How often a full phase pulls each arm."""
        design, points = np.zeros(len(vectors)), vectors[active] / feature_units(vectors)
        if active.all():
            design = _design_of_all(points.astype(float).tobytes(), vectors.shape[1])
        else:
            design[active] = g_optimal_design(points)
        return np.ceil(design * self.budget(phase, *vectors.shape)).astype(np.int64)


@lru_cache(maxsize=1)
def _design_of_all(points: bytes, d: int) -> Floats:
    """The dearest design, with which every replay of a log starts."""
    return g_optimal_design(np.frombuffer(points).reshape(-1, d))


def elimination_rule(demonstration: Demonstration) -> EliminationRule:
    """The learner's rule, for a method that reads gaps off eliminations."""
    learner = demonstration.learner
    if not isinstance(learner, EliminationRule):
        raise Unsupported(f"needs a log of phased elimination, not of {learner.name}")
    return learner
