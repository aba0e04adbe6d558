"""A target in JAX, as the kernel calls it: for all the chains at once, and in their coordinates."""

from typing import Any, Protocol

import jax
import numpy as np

from irlbench.core.arrays import Bools, Floats
from irlbench.core.compiling import compiled
from irlbench.samplers.kernel import States

# A log density, or a slope, that differs from a quadratic's by less than this differs by rounding.
ROUNDING = 1e-5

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


class Shifted:
    """The target at origins + shifts · factorᵀ, with a row for each chain."""

    def __init__(self, target: Target, origins: Floats, factor: Floats):
        self._target, self._origins, self._factor = target, origins, factor
        self._evaluate = compiled(_evaluate, None)

    def evaluate(self, states: States) -> None:
        """Fill in the log density and its gradient at the states' shifts."""
        found = np.asarray(self._evaluate(self._target, self.positions(states.shift)))
        states.lp[:] = found[:, 0]
        np.dot(found[:, 1:], self._factor, out=states.gradient)

    def at(self, shift: Floats) -> States:
        """The states at these shifts."""
        states = States(shift, np.zeros(len(shift)), np.zeros(shift.shape))
        with np.errstate(invalid="ignore"):
            self.evaluate(states)
        return states

    def allows(self, shift: Floats) -> Bools:
        """By the target's own test."""
        return allowed(self._target, self.positions(shift))

    def positions(self, shift: Floats) -> Floats:
        """Of a shift for each chain."""
        return self._origins + shift @ self._factor.T

    def curvature(self, rng: np.random.Generator) -> Floats | None:
        """Minus the Hessian, if the log density seems quadratic. Each draw is held to that again."""
        chains, size = len(self._origins), self._factor.shape[1]
        probe = rng.standard_normal((chains, size))
        slopes = [self.at(reach * probe).gradient for reach in (0, 1, -1)]
        if not np.abs(slopes[1] + slopes[2] - 2 * slopes[0]).max() < ROUNDING:
            return None
        steps = np.eye(-(-size // chains) * chains, size).reshape(-1, chains, size)
        found = np.vstack([slopes[0] - self.at(step).gradient for step in steps])[:size]
        return found if np.abs(probe @ found + slopes[1] - slopes[0]).max() < ROUNDING else None


def allowed(target: Target, positions: Floats) -> Bools:
    """By the target's own test, for a position a row."""
    return np.asarray(compiled(_allows, None)(target, positions))


def log_densities(target: Target, positions: Floats) -> Floats:
    """With the walls, at a position for each chain."""
    smooth = np.asarray(compiled(_evaluate, None)(target, positions))[:, 0]
    return np.where(allowed(target, positions), smooth, -np.inf)


def recorded(target: Target, positions: Floats, with_density: bool) -> tuple[Draws, Floats | None]:
    """What is kept of positions of shape (chain, draw, …), and perhaps their log densities."""
    found = compiled(_record, 2)(target, positions.reshape(-1, positions.shape[2]), with_density)
    return jax.tree.map(lambda x: np.asarray(x).reshape(*positions.shape[:2], *x.shape[1:]), found)


def _evaluate(target: Target, positions: jax.Array) -> jax.Array:
    """One array is quicker to fetch than two."""
    return jax.numpy.column_stack(jax.vmap(jax.value_and_grad(target.smooth))(positions))


def _allows(target: Target, positions: jax.Array) -> jax.Array:
    return jax.vmap(target.allows)(positions)


def _record(
    target: Target, positions: jax.Array, with_density: bool
) -> tuple[Draws, jax.Array | None]:
    densities = jax.vmap(target.smooth)(positions) if with_density else None
    return jax.vmap(target.record)(positions), densities
