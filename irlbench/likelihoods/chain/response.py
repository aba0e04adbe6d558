"""The linear response of expectation propagation (Opper and Winther 2003), which mends its covariance.

Where one constraint is met again and again, each of its many sites is fitted to a cavity that the
others have cut already. The mean and the evidence stay about right, but the covariance does not: for
1000 copies of one wall, the variance is a fifth of the true one. A site of a choice that may have
explored is too narrow as well, since it keeps no negative precision. A true covariance is also the
derivative of the mean in a linear tilt, exp(h · θ), and that derivative needs only the mean.
"""

from collections.abc import Callable

import numpy as np

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats
from irlbench.likelihoods.chain.propagation import Sweeps

# Each tilt would move a Gaussian's mean by this many standard deviations.
TILT = 0.5
# Only so many directions are tilted. They are the loosest, where walls alone bound θ.
MOST_DIRECTIONS = 16


def widening(centre: Sweeps, tilted: Callable[[Gaussian], Sweeps]) -> Floats:
    """Give the responding covariance over the sites' own, in the prior's standard coordinates.

    `tilted` settles the sweeps again under another prior. To move a prior's mean is to tilt it.
    """
    mean, factor = prior = centre.prior
    precisions, axes = np.linalg.eigh(_precision(centre))
    roots, inverse = np.sqrt(precisions.clip(1)), np.linalg.pinv(factor)
    count, response = min(len(roots), MOST_DIRECTIONS), np.eye(len(roots))
    for axis in range(count):
        moved = tilted(prior._replace(mean=mean + TILT * roots[axis] * factor @ axes[:, axis]))
        if np.isfinite(moved.log_evidence):
            shift = roots * (axes.T @ inverse @ (moved.mean - centre.mean))
            response[:count, axis] = shift[:count] / TILT
    ratios, rotation = np.linalg.eigh(axes @ (response + response.T) @ axes.T / 2)
    return (rotation * ratios.clip(1)) @ rotation.T


def widened(sweeps: Sweeps, ratio: Floats) -> Sweeps:
    """Give the result with the same mean, and a covariance that is wider by this `widening`."""
    precisions, axes = np.linalg.eigh(_precision(sweeps))
    root = (axes * np.sqrt(precisions.clip(1))) @ axes.T
    precisions, axes = np.linalg.eigh(root @ np.linalg.solve(ratio, root))
    # No likelihood leaves θ looser than its prior does.
    precisions, factor = precisions.clip(1), sweeps.prior.factor @ axes
    inverse = np.linalg.pinv(factor)
    return sweeps._replace(
        covariance=(factor / precisions) @ factor.T,
        curvature=(inverse.T * (precisions - 1)) @ inverse,
    )


def _precision(sweeps: Sweeps) -> Floats:
    factor = sweeps.prior.factor
    return np.eye(factor.shape[1]) + factor.T @ sweeps.curvature @ factor
