"""θ's Gaussian posterior given the settings, interpolated between the points where it was fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Floats
from irlbench.likelihoods.chain.propagation import Sweeps


class Shape(NamedTuple):
    """A Gaussian's root mean square length, and its mean and a root of its covariance over that."""

    log_length: float
    mean: Floats
    root: Floats

    @classmethod
    def of(cls, sweeps: Sweeps, spreads: Floats) -> "Shape":
        """Each entry is first divided by its prior's spread, so that no unit of a feature matters."""
        mean, covariance = sweeps.mean / spreads, sweeps.covariance / np.outer(spreads, spreads)
        variances, axes = np.linalg.eigh(covariance)
        length = np.sqrt(mean @ mean + variances.clip(0).sum())
        return cls(
            np.log(length), mean / length, (axes * np.sqrt(variances.clip(0))) @ axes.T / length
        )


class Conditional(NamedTuple):
    """The shape is linear in the settings' offset δ, from the `centre` at 0 to the `sides` at ±1.

    Settings mostly stretch θ, often many times over. So its length is interpolated in the logarithm,
    apart from the rest, and no draw is carried through the origin. `sides` has a pair for each axis.
    """

    spreads: Floats
    centre: Shape
    sides: Sequence[Sequence[Shape]]

    @classmethod
    def of(cls, centre: Sweeps, sides: Sequence[Sequence[Sweeps]]) -> "Conditional":
        """A side at which the sweeps broke down counts as the centre."""
        spreads = np.maximum(centre.prior.spreads, 1e-150)
        own = Shape.of(centre, spreads)
        shapes = [
            [Shape.of(x, spreads) if np.isfinite(x.log_evidence) else own for x in pair]
            for pair in sides
        ]
        return cls(spreads, own, shapes)

    def sample(self, offsets: Floats, rng: np.random.Generator) -> Floats:
        """Draw θ for each row of δ."""
        count, own = len(offsets), self.centre
        # Mirrored pairs of draws make the mean exact when no setting is unknown.
        noise = rng.normal(size=(-(-count // 2), len(own.mean)))
        noise = np.vstack([noise, -noise])[rng.permutation(2 * len(noise))[:count]]
        draws, log_length = own.mean + noise @ own.root, np.full(count, own.log_length)
        for along, pair in zip(offsets.T, self.sides, strict=False):
            for sign, side in zip((-1, 1), pair, strict=True):
                share = np.maximum(sign * along, 0)
                draws += share[:, None] * (side.mean - own.mean + noise @ (side.root - own.root))
                log_length += share * (side.log_length - own.log_length)
        return self.spreads * draws * np.exp(log_length)[:, None]
