"""Chains of the step kernel, and the posterior that they give."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy.linalg import solve_triangular

from irlbench.core import Estimate
from irlbench.core.arrays import Floats, Ints
from irlbench.inference.guide import Gaussian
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
from irlbench.inference.steps.starts import Start, find_starts, standardised
from irlbench.policies.checkpoints import Checkpoints

TARGET_ACCEPTANCE = 0.8
MAX_STEP_SIZE = 0.5
MISSES_TOLERATED = 0.15


def padded_size(size: int) -> int:
    """Sizes rise in steps, so that few shapes are compiled."""
    step = 64 if size <= 256 else 128
    return 16 if size <= 16 else -(-size // step) * step


@dataclass
class Chain:
    start: Start
    factor: Floats
    values: Floats  # θ and the noise
    cell: Ints
    tuning: Any = None
    w: Any = None


class StepChains:
    def __init__(self, points: Checkpoints, prior: Any, chains: int, rng: np.random.Generator):
        self._learner, self._prior, self._rng = points.learner, prior, rng
        loadings, self._cells = estimate_loadings(points), Cells(points)
        standard, frame = standardised(prior, loadings)
        starts, self.used = find_starts(points, self._cells, frame, prior, chains, rng)
        self._count = padded_size(len(points))
        spare = padded_size(loadings.shape[2]) - loadings.shape[2]
        self._loadings = self._padded(np.pad(loadings, [(0, 0), (0, 0), (0, spare)]))
        rows = np.minimum(np.arange(self._count), len(points) - 1)
        geometry, arm, pairs = jax.tree.map(lambda x: x[rows], (points.geometry, points.arm, points.pairs))
        evidence = StepEvidence(points.board, geometry, self._loadings, arm, pairs, self._padded(self.used))
        self._evidence = jax.device_put(evidence)
        self._step_size, self._reach = 0.15, REACH
        self._chains = [self._chain(start, standard, spare) for start in starts]
        self._prepare()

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
            found = [self._advance(chain) for chain in self._chains]
            blocks.append({name: np.array([each[name] for each in found]) for name in found[0]})
            if adapt:
                change = np.exp(2 * (blocks[-1]["acceptance_rate"].mean() - TARGET_ACCEPTANCE))
                self._step_size = float(min(self._step_size * change, MAX_STEP_SIZE))
        return concatenate(blocks)

    def _advance(self, chain: Chain) -> Draws:
        tuning, key = (*chain.tuning, self._step_size), draw_key(self._rng)
        found = run_block(self._learner, self._prior, key, (chain.w, chain.cell), self._evidence, tuning)
        (chain.w, chain.cell), draws = jax.device_get(found)
        return draws

    def _padded(self, array: np.ndarray, value: Any = 0) -> np.ndarray:
        widths = [(0, self._count - len(array))] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, widths, constant_values=value)

    def _chain(self, start: Start, standard: Gaussian, spare: int) -> Chain:
        factor = np.eye(len(start.u) + spare)
        factor[: len(start.u), : len(start.u)] = solve_triangular(start.centre.root, standard.factor.T, lower=True).T
        values = np.append(standard.mean + standard.factor @ start.u, np.zeros(spare))
        return Chain(start, factor, values, np.zeros(self._count, dtype=int))

    def _prepare(self) -> None:
        """Put each chain's origin at its present state, under its present factor."""
        d, metrics = self._loadings.shape[1], {}
        for chain in self._chains:
            centre = chain.start.centre
            if id(centre) not in metrics:
                curvature, axes = np.linalg.eigh(chain.factor[d:].T @ chain.factor[d:])
                factor = chain.factor @ axes
                spread = self._loadings @ factor
                coupling = np.einsum("cin,ejn->cije", spread, spread, optimize=True)
                normals, offsets = self._cells.billiard(centre, chain.start.chosen, self.used, self._reach)
                billiard = Billiard(self._padded(normals), self._padded(offsets, -np.inf))
                metrics[id(centre)] = factor, jax.device_put((factor, curvature, spread, coupling, billiard))
            chain.factor, (factor, curvature, spread, coupling, billiard) = metrics[id(centre)]
            slope, base = chain.values[d:] @ chain.factor[d:], self._loadings @ chain.values
            metric = Metric(chain.values, factor, curvature, slope, base, spread, coupling)
            chain.tuning, chain.w = (metric, billiard), np.zeros(len(factor))
            chain.cell = self._deepest_cells(jax.device_get(billiard), base)

    @staticmethod
    def _deepest_cells(billiard: Billiard, estimates: Floats) -> Ints:
        room = np.einsum("cqdm,cd->cqm", billiard.normals, estimates) - billiard.offsets
        return room.min(axis=2).argmax(axis=1)

    def _fit(self, draws: Draws) -> None:
        """Give θ the covariance that it was seen to have, and leave all else given θ as it is."""
        theta = draws["theta"] - draws["theta"].mean(axis=1, keepdims=True)
        theta = theta.reshape(-1, theta.shape[2])
        d, trust = theta.shape[1], len(theta) / (len(theta) + 10 * theta.shape[1])
        if draws["missed_wall"].mean() > MISSES_TOLERATED:
            self._reach *= 2
        for chain in self._chains:
            chain.values = chain.values + chain.factor @ chain.w
            axes, root = np.linalg.qr(chain.factor[:d].T)
            whitened = solve_triangular(root, theta.T, trans="T")
            seen = np.linalg.cholesky(trust * whitened @ whitened.T / len(theta) + (1 - trust) * np.eye(d))
            chain.factor = chain.factor + chain.factor @ axes @ (seen - np.eye(d)) @ axes.T
        self._prepare()


def checkpoint_posterior(
    points: Checkpoints, prior: Any, settings: SamplerSettings, rng: np.random.Generator
) -> Estimate:
    chains = StepChains(points, prior, settings.chains, rng)
    chains.warm_up()
    draws = sample_until_converged(chains, settings.draws, settings.max_draws)
    if not np.isfinite(draws["lp"]).all():
        detail = "a chain found no state that the log and the prior's support both allow"
        return Estimate(None, status="unconverged", detail=detail)
    reasons = []
    if not (points.complete and chains.used.all()):
        reasons.append(f"uses {chains.used.sum()} of the log's decisions")
    if points.learner.shows_pairs and points.pairs is None:
        reasons.append("the unseen pairs start from a search, which can miss a minor mode")
    note = f"approximate: {'; '.join(reasons)}" if reasons else ""
    return posterior_estimate(draws, prior, None, rng, note, approximate=bool(reasons))
