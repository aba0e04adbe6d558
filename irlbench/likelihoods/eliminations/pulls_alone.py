"""What the pulls of phased elimination say about its unseen active sets.

By the Kiefer–Wolfowitz theorem, a design is the optimal one for a set of arms exactly when its
support lies in the set and the set lies in its ellipsoid. Where the optimum is unique, these two
facts are therefore the whole likelihood. Where it is not, the arms that a solver happened to pick
are a biased sample of the survivors, and to condition on them would be overconfident.
"""

from typing import NamedTuple

import numpy as np

from irlbench.core import Unsupported
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.learners.least_squares import RANK_TOLERANCE
from irlbench.learners.phased_elimination.design import (
    g_optimal_design,
    second_moments,
    span_basis,
    whiten,
)
from irlbench.learners.phased_elimination.schedule import is_rounding_of

# Relative leverage within which an arm counts as on the ellipsoid.
CONTACT_TOLERANCE = 1e-7


class DesignReading(NamedTuple):
    """Arms that were surely active, and arms that may have been."""

    surely_active: Bools
    maybe_active: Bools
    unique: bool


def read_design(phase: int, vectors: Floats, pulls: Ints, candidates: Bools) -> DesignReading:
    """Interpret one full phase's pulls, among the `candidates` that earlier phases left."""
    support = np.flatnonzero(pulls)
    # Solving again on the support undoes the rounding of the counts.
    weights = g_optimal_design(vectors[support])
    basis = span_basis(vectors[support])
    points = whiten(vectors @ basis, vectors[support] @ basis, weights)
    leverage = np.einsum("ij,ij->i", points, points) / max(basis.shape[1], 1)
    if not is_rounding_of(weights, pulls[support]):
        raise Unsupported(
            f"the pulls of phase {phase} are not an exact G-optimal design rounded up, "
            "which the likelihood for pulls alone relies on; supply the eliminations"
        )
    off_span = np.linalg.norm(vectors - vectors @ basis @ basis.T, axis=1)
    in_span = off_span <= 10 * RANK_TOLERANCE * np.linalg.norm(vectors[support], ord=2)
    inside = candidates & in_span & (leverage <= 1 + CONTACT_TOLERANCE)
    contacts = np.union1d(support, np.flatnonzero(inside & (leverage >= 1 - CONTACT_TOLERANCE)))
    needed = np.zeros(len(vectors), dtype=bool)
    needed[contacts] = _is_irreplaceable(vectors[contacts], points[contacts])
    return DesignReading(needed & (pulls > 0), inside, bool(needed[support].all()))


def _is_irreplaceable(vectors: Floats, points: Floats) -> Bools:
    """Whether a·aᵀ is independent of the other arms'. Duplicates share a fate, so count once."""
    if points.shape[1] == 0:
        return np.ones(len(points), dtype=bool)
    _, first, copy_of = np.unique(vectors, axis=0, return_index=True, return_inverse=True)
    left, singular, _ = np.linalg.svd(second_moments(points[first]), full_matrices=False)
    influence = (left[:, singular > 1e-10 * singular[0]] ** 2).sum(axis=1)
    return influence[copy_of.ravel()] > 1 - 1e-9
