"""The chain of a log's checkpoints. The pulls between two of them act as at most d pulls."""

from collections.abc import Mapping
from functools import cached_property

import jax
import numpy as np

from irlbench.core.arms import feature_units
from irlbench.core.arrays import Array, Floats, Ints, Scalar
from irlbench.likelihoods.chain.arrays import LAPSE, TIED, Chain, Choices, Steps, interleaved
from irlbench.likelihoods.chain.source import ChainSource, Linearisation
from irlbench.likelihoods.checkpoints.selection import Checkpoints
from irlbench.samplers.unions import Unions


class WallsChain(ChainSource):
    """Of the checkpoints that own one of the `pieces`. A `blur` is a share of their `widths`.

    For each setting that moves the walls, `slopes` has its value there and the offsets' derivatives.
    """

    def __init__(
        self,
        points: Checkpoints,
        pieces: Unions,
        widths: Floats | None = None,
        slopes: Mapping[str, tuple[float, Floats]] = {},
    ):
        self._points, self._pieces, self._widths, self._slopes = points, pieces, widths, slopes
        self.rounds, _, self.d = pieces.normals.shape
        self.choice_count, self.filter_cost = self.rounds, 0.0
        self.feature_sizes = np.abs(points.setup.vectors).max(axis=0)

    def unit(self, values: Mapping[str, Scalar]) -> Scalar:
        return 1 / self._points.rescaling.of(values)

    def chain(self, values: Mapping[str, Scalar], at: Linearisation) -> Chain:
        (features, gain, events, perturbation), pieces = self._fixed, self._pieces
        noise_sd, unit = values.get("noise_sd", self._points.setup.noise_sd), self.unit(values)
        zeros, ones = np.zeros(len(gain)), np.ones(self.rounds)
        kept, variance = np.zeros((len(gain), 0, self.d)), zeros + noise_sd**2
        steps = Steps(features, gain, kept, zeros + 1, zeros, variance, gain[:0], np.zeros((0, 2)))
        is_wall, slips = np.isfinite(pieces.offsets), values.get("slips", LAPSE)
        widths = 0 * ones if self._widths is None else self._widths
        offsets: Array = np.where(is_wall, pieces.offsets, 0.0)
        for key, (value, slope) in self._slopes.items():
            offsets = offsets + (values.get(key, value) - value) * slope
        choices = Choices(
            basis=np.eye(self.d)[None],
            normals=pieces.normals,
            offsets=-unit * offsets,
            is_rival=is_wall,
            wins_tie=np.zeros(is_wall.shape),
            perturbation=unit**2 * perturbation,
            blur=values.get("blur", 0.0) * unit * widths,
            share=(1 - slips) * ones,
            otherwise=slips / len(self._points.setup.vectors) * ones,
            rival_odds=pieces.offsets[:0],
            pull_odds=ones[:0],
            temperature=ones[:0],
            tie=TIED * noise_sd,
            odds_error=0.0,
        )
        return Chain(steps, choices, events, np.zeros(self.d), ones[:0])

    @cached_property
    def _fixed(self) -> tuple[Floats, Floats, Ints, Floats]:
        """The steps' features and gains, the events, and the perturbations' covariances."""
        points, owner = self._points, self._pieces.owner
        pulls = np.diff(np.asarray(points.gram.counts)[owner], axis=0, prepend=0)
        roots = noise_roots(points.setup.vectors, pulls)
        # One more step, which is never taken, keeps the arrays from being empty.
        features = np.vstack([np.hstack(roots).T, np.zeros(self.d)])
        grams = points.rule.ridge * np.eye(self.d) + np.cumsum(
            features[:, None] * features[..., None], 0
        )
        gain = np.linalg.solve(grams, features[..., None])[..., 0]
        perturbation = np.zeros((0, self.d, self.d))
        if points.rule.perturbs:
            with jax.core.eval_context():
                root = points.perturbations()[owner]
            perturbation = root @ root.swapaxes(1, 2)
        events = interleaved(np.cumsum([root.shape[1] for root in roots]))
        return features, gain, events, perturbation


def noise_roots(vectors: Array, pulls: Floats) -> list[Floats]:
    """For each row of pulls, give a square root of their Gram matrix with no spare column."""
    units = feature_units(np.asarray(vectors))
    rows = vectors / units
    values, axes = np.linalg.eigh(np.einsum("ck,ki,kj->cij", pulls, rows, rows, optimize=True))
    kept, axes = values > 1e-12 * values[:, -1:], axes * units[:, None]
    return [a[:, k] * np.sqrt(v[k]) for v, a, k in zip(values, axes, kept, strict=True)]
