"""A Gaussian in square-root form, which keeps its digits when its scales lie far apart."""

from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Floats


class Gaussian(NamedTuple):
    """mean + factor · N(0, I). The factor has fewer columns than rows under an equality."""

    mean: Floats
    factor: Floats

    @property
    def spreads(self) -> Floats:
        """Each entry's standard deviation."""
        return np.linalg.norm(self.factor, axis=1)

    def marginal(self, rows: slice) -> "Gaussian":
        """The distribution of these entries, with no spare column in its factor."""
        return Gaussian(self.mean[rows], triangular(self.factor[rows].T).T)

    def seen_through(self, rows: Floats) -> "Gaussian":
        """The distribution of rows · x, with no spare column in its factor."""
        return Gaussian(rows @ self.mean, rows @ self.factor).marginal(slice(None))

    def given(self, observations: Floats) -> "Gaussian":
        """Condition on rows [a, y], each saying that a · x is y with unit noise."""
        from scipy.linalg import solve_triangular

        size = self.factor.shape[1]
        misses = observations @ np.append(-self.mean, 1)
        whitened = np.column_stack([observations[:, :-1] @ self.factor, misses])
        root = triangular(np.vstack([np.eye(size + 1), whitened]))
        factor = solve_triangular(root[:size, :size], self.factor.T, trans="T").T
        return Gaussian(self.mean + factor @ root[:size, size], factor)

    def no_wider_than(self, limits: Floats) -> "Gaussian":
        """With the same mean, and about these spreads for the entries that have larger ones."""
        wide = np.linalg.norm(self.factor, axis=1) > limits
        rows = np.column_stack([np.eye(len(limits)), self.mean])[wide] / limits[wide, None]
        return self.given(rows) if wide.any() else self

    def with_readings(self, design: Floats, spread: Floats) -> "Gaussian":
        """The joint distribution of x and of design · x plus independent noise of this spread."""
        views = np.vstack([np.eye(len(self.mean)), design])
        noise = np.vstack([np.zeros((len(self.mean), len(spread))), np.diag(spread)])
        return Gaussian(views @ self.mean, np.hstack([views @ self.factor, noise]))

    def observations_from(self, prior: "Gaussian") -> Floats:
        """The rows for which `prior.given(rows)` is this Gaussian. Both have square factors."""
        axes, spread, _ = np.linalg.svd(np.linalg.solve(prior.factor, self.factor))
        whiten = axes.T @ np.linalg.inv(prior.factor)
        gain = np.sqrt(np.maximum(spread**-2 - 1, 1e-12))
        values = gain * (whiten @ prior.mean) + whiten @ (self.mean - prior.mean) / spread**2 / gain
        return np.column_stack([gain[:, None] * whiten, values])


def triangular(rows: Floats) -> Floats:
    """The fewest rows with the same Gram matrix."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
