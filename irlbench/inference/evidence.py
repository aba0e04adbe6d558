"""A phased-elimination log as arrays whose shapes do not depend on its active sets."""

from typing import NamedTuple

import numpy as np

from irlbench.core import Demonstration, Mismatch, Oracle
from irlbench.core.arrays import Bools, Floats
from irlbench.policies.phased_elimination import accuracy, principal_axes
from irlbench.policies.pull_evidence import read_design


class Evidence(NamedTuple):
    """The data of the model, for L phases, K arms and d features.

    An arm that is neither `kept` nor `gone` after a phase has an unseen fate. When a phase's
    pulls span fewer than d directions, its spare axes are zero.
    """

    arms: Floats  # (d, K)
    axes: Floats  # (L, d, d): the principal axes of the phase's pulls, as columns
    error: Floats  # (L, d): the fit's standard error along each axis, at unit noise
    epsilon: Floats  # (L,)
    kept: Bools  # (L, K)
    gone: Bools  # (L, K)
    oracle: tuple[int, float] | None


def gather_evidence(demonstration: Demonstration) -> tuple[Evidence, list[int]]:
    """The evidence, and the phases whose choice among equally good designs it leaves unused."""
    vectors, log = demonstration.arms.vectors, demonstration.phase_log
    if log.eliminated is None:
        kept, gone, ambiguous = _fates_from_pulls(vectors, log.pulls[: log.finished_phases])
    else:
        kept, ambiguous = log.survived[: log.finished_phases], []
        gone = ~kept
    # With no decision to learn from, one phase that constrains nothing stands in.
    if len(kept) == 0:
        kept = gone = np.zeros((1, len(vectors)), dtype=bool)
    phases, d = len(kept), demonstration.arms.d
    axes, error = np.zeros((phases, d, d)), np.zeros((phases, d))
    for phase in range(phases):
        basis, eigenvalues = principal_axes(vectors, log.pulls[phase])
        axes[phase, :, : len(eigenvalues)] = basis
        error[phase, : len(eigenvalues)] = eigenvalues**-0.5
    epsilon = accuracy(np.arange(1, phases + 1))
    oracle = _as_pair(demonstration.oracle)
    return Evidence(vectors.T.copy(), axes, error, epsilon, kept, gone, oracle), ambiguous


def _as_pair(oracle: Oracle | None) -> tuple[int, float] | None:
    return None if oracle is None else (oracle.best_arm, oracle.best_mean)


def _fates_from_pulls(vectors: Floats, pulls: np.ndarray) -> tuple[Bools, Bools, list[int]]:
    """Each phase's decision shows only in the next phase's design."""
    kept = np.zeros((max(len(pulls) - 1, 0), len(vectors)), dtype=bool)
    gone = kept.copy()
    candidates = np.ones(len(vectors), dtype=bool)
    ambiguous = []
    for phase, counts in enumerate(pulls[1:], start=2):
        if (counts[~candidates] > 0).any():
            raise Mismatch(f"phase {phase} pulls an arm that an earlier design shows was gone")
        surely_active, candidates, unique = read_design(phase, vectors, counts, candidates)
        kept[: phase - 1] |= surely_active
        gone[phase - 2] = ~candidates
        if not unique:
            ambiguous.append(phase)
    return kept, gone, ambiguous
