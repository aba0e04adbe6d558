"""What the pulls of an elimination learner say about its unseen active sets.

By the Kiefer–Wolfowitz theorem, a design is the optimal one for a set of arms exactly when its
support lies in the set and the set lies in its ellipsoid. Where the optimum is unique, these two
facts are therefore the whole likelihood. Where it is not, the arms that a solver happened to pick
are a biased sample of the survivors, and to condition on them would be overconfident.

An ordinary solver stops once the set lies in an ellipsoid that is wider by its tolerance.
"""

from typing import NamedTuple

import numpy as np

from irlbench.core import Mismatch, PhaseLog, Unsupported
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.learners.least_squares import RANK_TOLERANCE, span_basis
from irlbench.learners.phased_elimination.design import g_optimal_design, second_moments, whiten
from irlbench.learners.phased_elimination.schedule import is_rounding_of

# Relative leverage within which an arm counts as on the ellipsoid.
CONTACT_TOLERANCE = 1e-7
# A solver's tolerance is taken for this many times the greatest excess that the log shows.
MARGIN = 1.5
# Pulls that are farther than this from optimal on their own arms come from another kind of design.
MOST_EXCESS = 0.25


class Fates(NamedTuple):
    """The arms that were surely `kept` and surely `gone` after each phase, and what that ignores."""

    kept: Bools
    gone: Bools
    doubts: list[str]


class DesignReading(NamedTuple):
    """Arms that were surely active, and arms that may have been."""

    surely_active: Bools
    maybe_active: Bools
    unique: bool


def fates_of(vectors: Floats, log: PhaseLog) -> Fates:
    """Give those of the finished phases: as they were recorded, or else as the pulls show them."""
    if log.eliminated is None:
        return fates_from_pulls(vectors, log.pulls[: log.finished_phases])
    kept = log.survived[: log.finished_phases]
    return Fates(kept, ~kept, [])


def fates_from_pulls(vectors: Floats, pulls: Ints) -> Fates:
    """Each phase's decision shows only in the next phase's design."""
    kept, gone = np.zeros((2, max(len(pulls) - 1, 0), len(vectors)), dtype=bool)
    if len(kept) == 0:
        return Fates(kept, gone, [])
    if _is_dense(vectors, pulls):
        return Fates(pulls[1:] > 0, pulls[1:] == 0, [])
    slack = _slack(vectors, pulls)
    candidates, ambiguous = np.ones(len(vectors), dtype=bool), []
    for phase, counts in enumerate(pulls[1:], start=2):
        if slack:
            later = pulls[phase - 1 :].any(axis=0)
            candidates = later | (candidates & _within_slack(vectors, counts, slack))
            reading = DesignReading(counts > 0, candidates, True)
        elif (counts[~candidates] > 0).any():
            raise Mismatch(f"phase {phase} pulls an arm that an earlier design shows was gone")
        else:
            reading = read_design(vectors, counts, candidates)
        kept[: phase - 1] |= reading.surely_active
        candidates = reading.maybe_active
        gone[phase - 2] = ~candidates
        if not reading.unique:
            ambiguous.append(str(phase))
    doubts = (
        [f"takes the designs to be within {slack:.2g} of optimal, and ignores the solver's path"]
        if slack
        else []
    )
    if ambiguous:
        doubts.append(
            f"ignores the choice among equally good designs in phase {', '.join(ambiguous)}"
        )
    return Fates(kept, gone, doubts)


def _is_dense(vectors: Floats, pulls: Ints) -> bool:
    """A solver that starts from even weights and rounds up pulls every active arm, and no other."""
    pulled, d = pulls > 0, vectors.shape[1]
    shrinks = (pulled[1:] <= pulled[:-1]).all() and not pulled[-1].all()
    return bool(len(vectors) > d * (d + 1) and pulled[0].all() and shrinks)


def _slack(vectors: Floats, pulls: Ints) -> float:
    """Read the solver's tolerance off arms that were surely active. It is 0 if the designs are exact."""
    supports = [(vectors[counts > 0], counts[counts > 0]) for counts in pulls[1:]]
    if all(is_rounding_of(g_optimal_design(own), counts) for own, counts in supports):
        return 0.0
    excesses = []
    for phase, counts in enumerate(pulls):
        active = pulls[phase:].any(axis=0) | (phase == 0)
        excesses.append(_leverages(vectors, counts)[active].max() - 1)
        if excesses[-1] > MOST_EXCESS + _rounding(counts):
            raise Unsupported(
                f"the pulls of phase {phase + 1} are not near a G-optimal design on its active arms, "
                "which the likelihood for pulls alone relies on; supply the eliminations"
            )
    shown = max(excess - _rounding(counts) for excess, counts in zip(excesses, pulls, strict=True))
    return MARGIN * float(max(shown, excesses[-1], CONTACT_TOLERANCE))


def _within_slack(vectors: Floats, counts: Ints, slack: float) -> Bools:
    return _leverages(vectors, counts) <= (1 + slack) * (1 + _rounding(counts))


def _rounding(counts: Ints) -> float:
    """Rounding up only adds pulls, so it raises no relative leverage by more than their share."""
    return float(np.count_nonzero(counts) / counts.sum())


def _leverages(vectors: Floats, weights: Floats | Ints) -> Floats:
    """Over the rank, so that an optimal design's greatest is 1. Off the design's span it is ∞."""
    support = vectors[weights > 0]
    basis = span_basis(support)
    points = whiten(vectors @ basis, support @ basis, weights[weights > 0] / weights.sum())
    off_span = np.linalg.norm(vectors - vectors @ basis @ basis.T, axis=1)
    in_span = off_span <= 10 * RANK_TOLERANCE * np.linalg.norm(support, ord=2)
    return np.where(in_span, np.einsum("ij,ij->i", points, points) / max(basis.shape[1], 1), np.inf)


def read_design(vectors: Floats, pulls: Ints, candidates: Bools) -> DesignReading:
    """Interpret an exact design, rounded up, among the `candidates` that earlier phases left."""
    support, weights = np.flatnonzero(pulls), np.zeros(len(pulls))
    # Solving again on the support undoes the rounding of the counts.
    weights[support] = g_optimal_design(vectors[support])
    leverage = _leverages(vectors, weights)
    inside = candidates & (leverage <= 1 + CONTACT_TOLERANCE)
    contacts = np.union1d(support, np.flatnonzero(inside & (leverage >= 1 - CONTACT_TOLERANCE)))
    basis = span_basis(vectors[support])
    points = whiten(vectors[contacts] @ basis, vectors[support] @ basis, weights[support])
    needed = np.zeros(len(vectors), dtype=bool)
    needed[contacts] = _is_irreplaceable(vectors[contacts], points)
    return DesignReading(needed & (pulls > 0), inside, bool(needed[support].all()))


def _is_irreplaceable(vectors: Floats, points: Floats) -> Bools:
    """Whether a·aᵀ is independent of the other arms'. Duplicates share a fate, so count once."""
    if points.shape[1] == 0:
        return np.ones(len(points), dtype=bool)
    _, first, copy_of = np.unique(vectors, axis=0, return_index=True, return_inverse=True)
    left, singular, _ = np.linalg.svd(second_moments(points[first]), full_matrices=False)
    influence = (left[:, singular > 1e-10 * singular[0]] ** 2).sum(axis=1)
    return influence[copy_of.ravel()] > 1 - 1e-9
