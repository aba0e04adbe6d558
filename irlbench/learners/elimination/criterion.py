"""When an arm falls: the fit that a phase's decision rests on, and the rules.

Under `gap`, it trails the leader by the threshold. Under the others, the threshold counts in widths.
Under `width`, some active b leads it by so many ‖b − a‖ in the inverse Gram matrix. `leader` is the
same with the leader as the only b, and under `interval` the width is ‖a‖ + ‖b‖.
"""

from typing import NamedTuple

import numpy as np

from irlbench.core.arms import feature_units
from irlbench.core.arrays import Array, Floats, Ints, Scalar
from irlbench.learners.least_squares import least_squares, span_basis

RULES, MEMORIES = ("gap", "width", "leader", "interval"), ("phase", "all")


class Criterion(NamedTuple):
    """`thresholds` has one for each phase, or is None if nobody knows them."""

    rule: str
    memory: str
    regularization: float
    thresholds: Floats | None

    @property
    def any_rival(self) -> bool:
        """Whether an arm that does not lead can make another fall."""
        return self.rule in ("width", "interval")

    def remembered(self, phases: int) -> slice:
        """Give the phases whose rewards are fitted, once so many have been played."""
        return slice(0 if self.memory == "all" else phases - 1, phases)

    def fit(self, vectors: Floats, pulls: Ints, rewards: Floats) -> Floats:
        """Estimate θ from each arm's pulls and summed rewards."""
        if not self.regularization:
            return least_squares(vectors, pulls, rewards)
        gram = (vectors.T * pulls) @ vectors + self.regularization * np.eye(vectors.shape[1])
        return np.linalg.solve(gram, rewards @ vectors)

    def axes(self, vectors: Floats, pulls: Ints) -> tuple[Floats, Floats]:
        """Give the `principal_axes` of the pulls and the ridge together, in ordinary units."""
        units = feature_units(vectors)
        rows = np.vstack([vectors, np.eye(len(units))]) / units
        return principal_axes(rows, np.append(pulls, np.full(len(units), self.regularization)))

    def widths(self, vectors: Floats, pulls: Ints) -> Floats | None:
        """Give the unit of the threshold for each pair of arms. Under `gap` it is 1, and this is None."""
        if self.rule == "gap":
            return None
        from scipy.spatial.distance import cdist

        basis, eigenvalues = self.axes(vectors, pulls)
        points = vectors / feature_units(vectors) @ basis / np.sqrt(eigenvalues)
        if self.rule != "interval":
            return np.asarray(cdist(points, points))
        lengths = np.linalg.norm(points, axis=1)
        return np.asarray(lengths[:, None] + lengths)


def survives(
    scores: Array,
    active: Array,
    threshold: Scalar,
    widths: "Array | None" = None,
    any_rival: "bool | Array" = False,
) -> Array:
    """Apply the rule, to NumPy and JAX arrays alike, with the arms on the last axis."""
    best = scores.max(axis=-1, where=active, initial=-np.inf, keepdims=True)
    if widths is None:
        return active & (best - scores <= threshold)
    rivals = active & ((scores == best) | any_rival)
    beats = scores[..., None] - scores[..., None, :] > threshold * widths
    return active & ~(beats & rivals[..., None]).any(axis=-2)


def least_thresholds(
    scores: Floats, active: Array, widths: Floats | None, any_rival: bool
) -> Floats:
    """Give the least threshold at which each active arm survives."""
    rivals = active & ((scores == scores[active].max()) | any_rival)
    units = 1.0 if widths is None else np.maximum(widths[np.ix_(rivals, active)], 1e-300)
    return np.asarray(((scores[rivals, None] - scores[active]) / units).max(axis=0))


def principal_axes(vectors: Floats, pulls: Ints | Floats) -> tuple[Floats, Floats]:
    """The eigenvectors (as columns) and eigenvalues of the pulls' Gram matrix, in its range.

    Along these axes the errors of least squares are independent, of variance σ²/eigenvalue.
    """
    pulled = pulls > 0
    basis = span_basis(vectors[pulled])
    weighted = vectors[pulled] @ basis * np.sqrt(pulls[pulled])[:, None]
    _, singular, rotation = np.linalg.svd(weighted, full_matrices=False)
    return basis @ rotation.T, singular**2
