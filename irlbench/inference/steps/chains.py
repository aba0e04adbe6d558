"""Chains of the step kernel, and the posterior that they give."""

from contextlib import suppress
from typing import Any

import jax
import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.special import chdtrc

from irlbench.core import Estimate, Unsupported
from irlbench.core.arrays import Floats
from irlbench.inference.guide import Gaussian
from irlbench.inference.priors import gaussian_summary
from irlbench.inference.runtime import draw_key
from irlbench.inference.sampling import (
    Draws,
    SamplerSettings,
    concatenate,
    posterior_estimate,
    sample_until_converged,
)
from irlbench.inference.steps.cells import REACH, Billiard, Cells
from irlbench.inference.steps.kernel import BLOCK, Metric, run_block
from irlbench.inference.steps.model import StepEvidence, estimate_loadings
from irlbench.inference.steps.starts import choose_cells, dispersed, standardised
from irlbench.policies.checkpoints import Checkpoints

TARGET_ACCEPTANCE = 0.8
MAX_STEP_SIZE = 0.5
MISSES_TOLERATED = 0.15
# Chains that must cross between leaders get this many times the least draws.
PATIENCE = 4


def padded_size(size: int) -> int:
    """Sizes rise in steps, so that few shapes are compiled."""
    step = 32 if 64 < size <= 128 else 64 if size <= 256 else 128
    return 16 if size <= 16 else -(-size // step) * step


class StepChains:
    """Each chain's state is its `w` under the shared metric, and its cell at every checkpoint."""

    def __init__(
        self,
        points: Checkpoints,
        prior: Any,
        chains: int,
        rng: np.random.Generator,
        swaps: bool = False,
        disperse: bool = True,
    ):
        self._learner, self._prior, self._rng = points.learner, prior, rng
        loadings, self._cells = estimate_loadings(points), Cells(points)
        self.choice = choose_cells(points, self._cells, loadings, prior, swaps)
        self._count, size = padded_size(len(points)), loadings.shape[2]
        spare = padded_size(size) - size
        self._noise_terms = size + spare - loadings.shape[1]
        self._loadings = self._padded(np.pad(loadings, [(0, 0), (0, 0), (0, spare)]))
        rows = np.minimum(np.arange(self._count), len(points) - 1)
        geometry, arm, pairs = jax.tree.map(
            lambda x: x[rows], (points.geometry, points.arm, points.pairs)
        )
        used = self._padded(self.choice.used)
        self._evidence = jax.device_put(
            StepEvidence(points.board, geometry, self._loadings, arm, pairs, used)
        )

        standard = standardised(Gaussian(*gaussian_summary(prior)), loadings)[0]
        centre = self.choice.centre
        places = [dispersed(centre, rng) if disperse else centre.u for _ in range(chains)]
        starts = np.array([standard.mean + standard.factor @ u for u in places])
        factor = block_diag(
            solve_triangular(centre.root, standard.factor.T, lower=True).T, np.eye(spare)
        )
        self._states: tuple[Any, ...] = ()
        self._step_size, self._reach = 0.15, REACH
        self._prepare(np.pad(starts, [(0, 0), (0, spare)]), factor)

    def warm_up(self) -> None:
        self.run(BLOCK, adapt=True)
        self._fit(self.run(2 * BLOCK, adapt=True))
        self.run(BLOCK, adapt=True)

    def retune(self, draws: Draws) -> None:
        self._fit(draws)
        self.run(2 * BLOCK, adapt=True)

    def run(self, length: int, adapt: bool = False) -> Draws:
        blocks = []
        for _ in range(-(-length // BLOCK)):
            shared = self._evidence, (*self._tuning, self._step_size)
            found = [
                run_block(self._learner, self._prior, draw_key(self._rng), state, *shared)
                for state in self._states
            ]
            self._states, parts = zip(*jax.device_get(found), strict=True)
            blocks.append({name: np.array([each[name] for each in parts]) for name in parts[0]})
            if adapt:
                change = np.exp(2 * (blocks[-1]["acceptance_rate"].mean() - TARGET_ACCEPTANCE))
                self._step_size = float(min(self._step_size * change, MAX_STEP_SIZE))
        draws = concatenate(blocks)
        return draws | {"chance": chdtrc(self._noise_terms, draws["strain"])}

    def _padded(self, array: np.ndarray, value: Any = 0) -> np.ndarray:
        widths = [(0, self._count - len(array))] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, widths, constant_values=value)

    def _prepare(self, values: Floats, factor: Floats) -> None:
        """Put the chains at these values of θ and the noise, under a new metric."""
        d, mean = self._loadings.shape[1], values.mean(axis=0)
        curvature, axes = np.linalg.eigh(factor[d:].T @ factor[d:])
        factor = factor @ axes
        spread = self._loadings @ factor
        coupling = np.einsum("cin,ejn->cije", spread, spread, optimize=True)
        slope, base = mean[d:] @ factor[d:], self._loadings @ mean
        self._metric = Metric(mean, factor, curvature, slope, base, spread, coupling)
        normals, offsets = self._cells.billiard(
            self.choice.centre, self.choice.chosen, self.choice.used, self._reach
        )
        billiard = Billiard(self._padded(normals), self._padded(offsets, -np.inf))
        self._tuning = jax.device_put((self._metric, billiard))
        room = (
            np.einsum("cqdm,cdk->kcqm", billiard.normals, self._loadings @ values.T)
            - billiard.offsets
        )
        w = np.linalg.solve(factor, (values - mean).T).T
        self._states = tuple(zip(w, room.min(axis=3).argmax(axis=2), strict=True))

    def _fit(self, draws: Draws) -> None:
        """Give θ the covariance that it was seen to have, and leave all else given θ as it is."""
        mean, factor = self._metric[:2]
        theta = draws["theta"].reshape(-1, draws["theta"].shape[2])
        d, trust = theta.shape[1], len(theta) / (len(theta) + 10 * theta.shape[1])
        if draws["missed_wall"].mean() > MISSES_TOLERATED:
            self._reach *= 2
        axes, root = np.linalg.qr(factor[:d].T)
        whitened = solve_triangular(root, (theta - theta.mean(axis=0)).T, trans="T")
        seen = np.linalg.cholesky(
            trust * whitened @ whitened.T / len(theta) + (1 - trust) * np.eye(d)
        )
        values = np.array([mean + factor @ w for w, _ in self._states])
        self._prepare(values, factor + factor @ axes @ (seen - np.eye(d)) @ axes.T)


def checkpoint_posterior(
    points: Checkpoints, prior: Any, settings: SamplerSettings, rng: np.random.Generator
) -> Estimate:
    """Chains may fail to cross between two arms' turns as leader. Then such rounds are left out."""
    if points.hides_pairs:
        with suppress(Unsupported):
            found = _posterior(points, prior, settings, rng, swaps=True)
            if found.status == "ok":
                return found
    return _posterior(points, prior, settings, rng, swaps=False)


def _posterior(
    points: Checkpoints,
    prior: Any,
    settings: SamplerSettings,
    rng: np.random.Generator,
    swaps: bool,
) -> Estimate:
    chains = StepChains(points, prior, settings.chains, rng, swaps)
    chains.warm_up()
    most = min(PATIENCE * settings.draws, settings.max_draws) if swaps else settings.max_draws
    draws = sample_until_converged(chains, settings.draws, most)
    if not np.isfinite(draws["lp"]).all():
        detail = "a chain found no state that the log and the prior's support both allow"
        return Estimate(None, status="unconverged", detail=detail)
    used = chains.choice.used
    exact = points.complete and bool(used.all()) and not points.hides_pairs
    note = f"approximate: uses {used.sum()} of the log's decisions"
    note += ", those whose leader and challenger could be inferred" * points.hides_pairs
    return posterior_estimate(draws, prior, None, rng, "" if exact else note, not exact)
