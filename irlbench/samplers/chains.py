"""Chains of the reflective kernel: run in blocks, tuned in between, until they agree."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from irlbench.core import Gaussian, progress
from irlbench.core.arrays import Floats
from irlbench.samplers import kernel
from irlbench.samplers.convergence import diagnose, shortfall
from irlbench.samplers.course import Confined, Grounds, scores
from irlbench.samplers.flights import Flights
from irlbench.samplers.jumps import MOST_UNKNOWNS, Jumps
from irlbench.samplers.targets import (
    ROUNDING,
    Draws,
    Shifted,
    Target,
    allowed,
    log_densities,
    recorded,
)

# Warm-up and sampling of any length repeat a block of this many draws, so that one shape is compiled.
BLOCK = 25
BLOCKS_REMEMBERED = 40
# With few walls and unknowns, so many blocks are run in one call, since a call costs more than a block.
MOST_AT_ONCE, QUICK_SIZE = 20, 200_000
TARGET_ACCEPTANCE = 0.8
FIRST_STEP_SIZE, MAX_STEP_SIZE = 0.3, 0.7
MISSES_TOLERATED = 0.1
# Chains this close need only a few more draws.
NEAR_R_HAT = 1.02
# Chains this far apart are still warming up, so their draws serve for tuning alone.
RETUNE_R_HAT = 1.05
# Chains this far apart may be in different modes.
APART_R_HAT = 1.1
# Chains give up if this share of their proposals fails, or on this R̂ after this many bounces.
MOSTLY, FAR_R_HAT, PATIENCE = 0.95, 1.3, 2_000_000

Tree = TypeVar("Tree")


class Problem(NamedTuple):
    """A target, with all that the chains need to start.

    `approximation` is a Gaussian near it, whose first `leading` entries matter most. The metric is
    fitted after each of the warm-up's `windows`. With `exact_walls`, the walls allow just what the
    target does. A draw takes so many `trajectories`, of which the `fine_share` have shorter steps.
    A `nuisance` site need not converge, as long as the others do.
    """

    target: Target
    confined: Sequence[Confined]
    approximation: Gaussian
    starts: Floats
    leading: int
    trajectories: int
    exact_walls: bool
    windows: tuple[int, ...] = (25, 50)
    fine_share: float = 0.0
    nuisance: tuple[str, ...] = ()


class Chains:
    """The chains' positions and their shared tuning."""

    def __init__(self, problem: Problem, rng: np.random.Generator):
        self._problem, self._rng = problem, rng
        self._target = jax.device_put(problem.target)
        self._positions, self._metric = problem.starts, problem.approximation
        self._visited: deque[Floats] = deque(maxlen=BLOCKS_REMEMBERED)
        self._step_size, self._effort, self._bounces = FIRST_STEP_SIZE, 0, 0
        self._grounds = Grounds(problem.confined, problem.starts.shape[1])
        # Both shortcuts are given up for good when the target is seen to differ.
        self._exact_walls, self._is_quadratic = problem.exact_walls, True
        self._jumps: Jumps | None = None
        self._place_walls(problem.starts)

    def warm_up(self) -> None:
        """Tune the step size, the metric and the choice of walls."""
        for length in self._problem.windows:
            self._fit(self.run(length, adapt=True))
        self.run(self._problem.windows[-1] // 2, adapt=True)

    def run(self, length: int, adapt: bool = False) -> Draws:
        """Continue every chain by this many draws."""
        blocks, total = [], math.ceil(length / BLOCK)
        at_once = 1
        if self._is_quadratic and not adapt and self._jumps is None:
            size = self._course.slopes.size + self._metric.factor.size
            at_once = min(MOST_AT_ONCE, max(QUICK_SIZE // size, 1))
        for done in range(0, total, at_once):
            blocks.append(self._run_blocks(min(at_once, total - done)))
            statistics = blocks[-1]["statistics"]
            self._bounces += int(statistics["bounces"].sum())
            if adapt:
                # Follow the worst chain, so that none is left stuck in a tight corner.
                worst = statistics["acceptance_rate"].mean(axis=1).min()
                change = np.exp(3 * (worst - TARGET_ACCEPTANCE))
                self._step_size = float(min(self._step_size * change, MAX_STEP_SIZE))
        if self._exact_walls and not adapt and not self._passes_audit():
            self._exact_walls, self._positions = False, self._problem.starts
            self._visited.clear()
            self.warm_up()
            return self.run(length)
        return jax.tree.map(lambda values: values[:, :length], _concatenate(blocks))

    def sample(self, least: int, most: int) -> tuple[Draws, dict[str, float]]:
        """Warm up, then lengthen the chains from `least` draws until they converge or have `most`."""
        self.warm_up()
        draws, length = self.run(least), least
        for _ in range(3 * most.bit_length()):
            diagnostics = self._diagnose(draws)
            if shortfall(diagnostics) is None or length >= most or self._is_hopeless(draws):
                break
            growth = 1.4 if diagnostics["r_hat"] <= NEAR_R_HAT else 2
            longer = min(math.ceil(growth * length / BLOCK) * BLOCK, most)
            progress.report(f"sampling {longer} draws a chain")
            if diagnostics["r_hat"] <= RETUNE_R_HAT:
                draws = _concatenate([draws, self.run(longer - length)])
            else:
                if diagnostics["r_hat"] > APART_R_HAT:
                    self._note_places(length)
                self._fit(draws)
                self.run(4 * BLOCK, adapt=True)
                draws = self.run(longer)
            length = longer
        return draws, diagnostics

    def log_evidence(self, length: int) -> float:
        """Estimate the log of the target's integral from so many more draws, roughly.

        It is their mean log density plus their entropy, which is taken for a Gaussian's.
        """
        log_density = self.run(length)["statistics"]["lp"].mean()
        visited = np.concatenate(self._visited, axis=1)[:, -length:].reshape(
            -1, len(self._metric.mean)
        )
        factor = _refitted(self._metric, visited, visited.shape[1]).factor
        return float(
            log_density
            + np.log(np.linalg.svd(factor, compute_uv=False) * (2 * np.pi * np.e) ** 0.5).sum()
        )

    def _diagnose(self, draws: Draws) -> dict[str, float]:
        return diagnose(x for k, x in draws["latent"].items() if k not in self._problem.nuisance)

    def _passes_audit(self) -> bool:
        """Whether the target's own test allows where a random chain is. It costs a pass over every wall."""
        return bool(allowed(self._target, self._rng.choice(self._positions, size=1)).all())

    def _is_hopeless(self, draws: Draws) -> bool:
        """Chains that the model's own test always refuses, or that cost much and still disagree widely."""
        refused = draws["statistics"]["missed_wall"].mean() > MOSTLY
        if refused and self._effort:
            return True
        return self._bounces > PATIENCE and not self._diagnose(draws)["r_hat"] < FAR_R_HAT

    def _note_places(self, length: int) -> None:
        """From now on, every chain may jump to where any has been in its latest draws."""
        first = self._problem.approximation
        if first.factor.shape[1] > MOST_UNKNOWNS:
            return
        visited = np.concatenate(self._visited, axis=1)[:, -length:]
        places = [_refitted(first, own, own.shape[1]) for own in visited]
        self._jumps = Jumps(places + (self._jumps.places if self._jumps else []))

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
        """A quadratic's own axes make its gradient a product of two vectors."""
        curvature = self._shifted().curvature(self._rng) if self._is_quadratic else None
        self._is_quadratic = curvature is not None
        if curvature is not None:
            self._curvature, axes = np.linalg.eigh(curvature)
            self._metric = Gaussian(self._metric.mean, self._metric.factor @ axes)
        self._course, self._limits = self._grounds.select_constraints(
            self._metric, visited, self._effort
        )

    def _run_blocks(self, count: int) -> Draws:
        """On a quadratic, the draws stand only if the target has that density at every one."""
        if self._jumps is not None:
            density = partial(log_densities, self._target)
            self._positions = self._jumps.move(self._positions, density, self._rng)
        shifted, problem = self._shifted(), self._problem
        start, points = shifted.at(self._unmoved()), self._grounds.points(self._positions)
        shape = count * BLOCK, problem.trajectories, *start.shift.shape
        trace = kernel.run_plan(
            kernel.make_plan(self._rng, shape, self._step_size, problem.fine_share),
            self._course,
            self._limits,
            Flights.on(self._course, scores(self._course, points)),
            points.reshape(len(points), -1),
            start,
            kernel.Quadratic(*start[1:], self._curvature)
            if self._is_quadratic
            else shifted.evaluate,
            None if self._exact_walls else shifted.allows,
        )
        positions = self._positions[:, None] + trace.shift @ self._metric.factor.T
        blocks = np.split(positions, count, axis=1)
        draws, densities = _concatenate(
            [recorded(self._target, x, self._is_quadratic) for x in blocks]
        )
        if densities is not None and not np.abs(densities - trace.lp).max() < ROUNDING:
            self._is_quadratic = False
            return self._run_blocks(count)
        self._positions = positions[:, -1]
        self._visited.extend(blocks)
        statistics = trace._replace(acceptance_rate=trace.acceptance_rate / problem.trajectories)
        return draws | {"statistics": dict(zip(trace._fields[1:], statistics[1:], strict=True))}

    def _shifted(self) -> Shifted:
        return Shifted(self._target, self._positions, self._metric.factor)

    def _unmoved(self) -> Floats:
        return np.zeros((len(self._positions), self._metric.factor.shape[1]))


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


def _concatenate(blocks: list[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *blocks)
