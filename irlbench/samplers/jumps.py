"""Metropolis jumps between the places in which chains have stuck, which walls may part for good.

The proposal is a fixed mixture with a Gaussian for each place. So a chain leaves a mode of no weight,
and visits the others in their true proportions.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats

PROPOSALS = 16
# With more unknowns, a proposal is all but never inside the walls.
MOST_UNKNOWNS = 100


class Jumps:
    """The Gaussians' factors span one space."""

    def __init__(self, places: Sequence[Gaussian]):
        self.places = list(places)
        self._means = np.array([place.mean for place in places])
        self._factors = np.array([place.factor for place in places])
        axes, roots = np.linalg.qr(self._factors)
        self._whitening = np.linalg.solve(roots, axes.transpose(0, 2, 1))
        self._volumes = np.linalg.slogdet(roots)[1]

    def move(
        self, positions: Floats, log_density: Callable[[Floats], Floats], rng: np.random.Generator
    ) -> Floats:
        """A row for each chain. `log_density` is −∞ outside the walls."""
        weights = log_density(positions) - self._log_proposal(positions)
        for _ in range(PROPOSALS):
            chosen = rng.integers(len(self._means), size=len(positions))
            noise = rng.standard_normal((len(positions), self._factors.shape[2], 1))
            proposed = self._means[chosen] + (self._factors[chosen] @ noise)[..., 0]
            offered = log_density(proposed) - self._log_proposal(proposed)
            taken = offered + rng.exponential(size=len(positions)) > weights
            positions = np.where(taken[:, None], proposed, positions)
            weights = np.where(taken, offered, weights)
        return positions

    def _log_proposal(self, positions: Floats) -> Floats:
        scores = self._whitening @ (positions[:, None] - self._means)[..., None]
        return np.asarray(logsumexp(-(scores**2).sum(axis=(2, 3)) / 2 - self._volumes, axis=1))
