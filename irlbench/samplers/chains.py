"""Chains of the reflective kernel: run in compiled blocks, tuned in between, until they agree."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import lax

from irlbench.core import Gaussian, progress
from irlbench.core.arrays import Floats
from irlbench.core.compiling import compiled
from irlbench.samplers import kernel
from irlbench.samplers.convergence import diagnose, shortfall
from irlbench.samplers.walls import Confined, lay_course

# Warm-up and sampling of any length repeat one compiled block of this many draws.
BLOCK = 25
BLOCKS_REMEMBERED = 40
TARGET_ACCEPTANCE = 0.8
FIRST_STEP_SIZE, MAX_STEP_SIZE = 0.3, 0.7
MISSES_TOLERATED = 0.1
# Chains this far apart are still warming up, so their draws serve for tuning alone.
RETUNE_R_HAT = 1.05
# Chains give up if this share of their proposals fails, or on this R̂ after this many bounces.
MOSTLY, FAR_R_HAT, PATIENCE = 0.95, 1.3, 2_000_000

# Groups of named arrays, each starting with the axes (chain, draw).
Draws = dict[str, dict[str, Any]]


class Target(Protocol):
    """What is sampled. It is a pytree, so one compilation serves all data of a shape."""

    def smooth(self, position: jax.Array) -> jax.Array:
        """The log density without its walls."""

    def allows(self, position: jax.Array) -> jax.Array:
        """Whether every wall, near or far, allows the position."""

    def record(self, position: jax.Array) -> Draws:
        """What is kept of a draw. The group `latent` must converge."""


class Problem(NamedTuple):
    """A target, with all that the chains need to start.

    `approximation` is a Gaussian near it, whose first `leading` entries matter most. The metric is
    fitted after each of the warm-up's `windows`. The rest is as in the kernel's `Tuning`.
    """

    target: Target
    confined: Sequence[Confined]
    approximation: Gaussian
    starts: Floats
    leading: int
    trajectories: int
    windows: tuple[int, ...] = (25, 50)
    fine_share: float = 0.0


def _run_block(
    target: Target, tuning: kernel.Tuning, noise: kernel.Noise, start: jax.Array
) -> tuple[jax.Array, Draws]:
    density = kernel.Density(target.smooth, target.allows)

    def draw(state: kernel.State, noise: kernel.Noise) -> tuple[kernel.State, Any]:
        state, statistics = kernel.step(density, tuning, state, noise)
        return state, (state.position, statistics)

    _, (positions, statistics) = lax.scan(draw, kernel.init(density, start), noise)
    return positions, jax.vmap(target.record)(positions) | {"statistics": statistics}


class Chains:
    """The chains' positions and their shared tuning."""

    def __init__(self, problem: Problem, rng: np.random.Generator):
        self._problem, self._rng = problem, rng
        self._target = jax.device_put(problem.target)
        self._positions, self._metric = problem.starts, problem.approximation
        self._visited: deque[Floats] = deque(maxlen=BLOCKS_REMEMBERED)
        self._step_size, self._effort, self._bounces = FIRST_STEP_SIZE, 0, 0
        self._place_walls(problem.starts)

    def warm_up(self) -> None:
        """Tune the step size, the metric and the choice of walls."""
        for length in self._problem.windows:
            self._fit(self.run(length, adapt=True))
        self.run(self._problem.windows[-1] // 2, adapt=True)

    def run(self, length: int, adapt: bool = False) -> Draws:
        """Continue every chain by this many draws."""
        problem, blocks, run_block = self._problem, [], compiled(_run_block, None)
        for _ in range(-(-length // BLOCK)):
            tuning = kernel.Tuning(self._course, self._factor, self._step_size, problem.fine_share)
            shape, size = (BLOCK, problem.trajectories), self._metric.factor.shape[1]
            # In lockstep, every chain would wait for the longest trajectory.
            found = [
                run_block(self._target, tuning, kernel.draw_noise(self._rng, shape, size), start)
                for start in self._positions
            ]
            positions, draws = jax.tree.map(lambda *parts: np.stack(parts), *found)
            self._positions = positions[:, -1]
            self._visited.append(positions)
            blocks.append(draws)
            self._bounces += int(draws["statistics"]["bounces"].sum())
            if adapt:
                # Follow the worst chain, so that none is left stuck in a tight corner.
                worst = draws["statistics"]["acceptance_rate"].mean(axis=1).min()
                change = np.exp(3 * (worst - TARGET_ACCEPTANCE))
                self._step_size = float(min(self._step_size * change, MAX_STEP_SIZE))
        return jax.tree.map(lambda values: values[:, :length], _concatenate(blocks))

    def sample(self, least: int, most: int) -> tuple[Draws, dict[str, float]]:
        """Warm up, then double the chains from `least` draws until they converge or have `most`."""
        self.warm_up()
        draws, length = self.run(least), least
        for _ in range(most.bit_length() + 1):
            diagnostics = diagnose(draws["latent"].values())
            if shortfall(diagnostics) is None or length >= most or self._is_hopeless(draws):
                break
            longer = min(2 * length, most)
            progress.report(f"sampling {longer} draws a chain")
            if diagnostics["r_hat"] <= RETUNE_R_HAT:
                draws = _concatenate([draws, self.run(longer - length)])
            else:
                self._fit(draws)
                self.run(4 * BLOCK, adapt=True)
                draws = self.run(longer)
            length = longer
        return draws, diagnostics

    def _is_hopeless(self, draws: Draws) -> bool:
        """Chains that the model's own test always refuses, or that cost much and still disagree widely."""
        refused = draws["statistics"]["missed_wall"].mean() > MOSTLY
        if refused and self._effort:
            return True
        return (
            self._bounces > PATIENCE and not diagnose(draws["latent"].values())["r_hat"] < FAR_R_HAT
        )

    def _fit(self, draws: Draws) -> None:
        """Fit the metric and the walls to the latest draws, which must then be discarded."""
        missed = draws["statistics"]["missed_wall"]
        visited = np.concatenate(self._visited, axis=1)[:, -missed.shape[1] :]
        visited = visited.reshape(-1, visited.shape[2])
        # Too few draws for all the unknowns still tell of the leading ones.
        size = visited.shape[1] if len(visited) >= 2 * visited.shape[1] else self._problem.leading
        self._metric = _refitted(self._metric, visited, size)
        if missed.size >= 200 and missed.mean() > MISSES_TOLERATED:
            self._effort += 1
        self._place_walls(np.vstack([visited[:: -max(1, len(visited) // 100)], self._positions]))

    def _place_walls(self, visited: Floats) -> None:
        course = lay_course(self._problem.confined, self._metric, visited, self._effort)
        self._course, self._factor = jax.device_put((course, self._metric.factor))


def _refitted(metric: Gaussian, visited: Floats, size: int) -> Gaussian:
    """Move the covariance of the first entries towards that seen. All else given them stays."""
    mean = visited.mean(axis=0)
    axes, singular, rotation = np.linalg.svd(metric.factor[:size].T, full_matrices=False)
    rank = int((singular > 1e-14 * singular[0]).sum())
    axes = axes[:, :rank]
    whitened = rotation[:rank] @ (visited - mean)[:, :size].T / singular[:rank, None]
    trust = len(visited) / (len(visited) + 4 * rank)
    seen = trust * whitened @ whitened.T / len(visited) + (1 - trust) * np.eye(rank)
    change = np.linalg.cholesky(seen) - np.eye(rank)
    return Gaussian(mean, metric.factor + metric.factor @ axes @ change @ axes.T)


def _concatenate(blocks: list[Draws]) -> Draws:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *blocks)
