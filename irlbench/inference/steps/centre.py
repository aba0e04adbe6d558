"""A point deep inside all the checkpoints' cells, and a Gaussian around it.

Coordinates u are standard normal under the prior's Gaussian summary, and checkpoint c's estimate
is base[c] + loadings[c] · u. This only guides the sampler.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from irlbench.core.arrays import Bools, Floats
from irlbench.inference.polytope import LEAST_WEIGHT, longest_step

MAX_STEPS, MAX_ATTEMPTS = 80, 10
# Standard deviations from the prior's mean, past which no point is worth seeking.
FAR = 1000.0


class Frame(NamedTuple):
    base: Floats
    loadings: Floats

    def at(self, u: Floats) -> Floats:
        return self.base + self.loadings @ u

    def pulled_back(self, forces: Floats) -> Floats:
        return np.tensordot(forces, self.loadings, 2)

    def root(self, precisions: Floats) -> Floats:
        """The Cholesky factor of the precision of u, given one more for each estimate."""
        size = self.loadings.shape[2]
        rows = self.loadings.reshape(-1, size)
        return np.linalg.cholesky(
            np.eye(size) + rows.T @ (precisions @ self.loadings).reshape(-1, size)
        )

    def covariances(self, root: Floats) -> Floats:
        rows = self.loadings.reshape(-1, len(root))
        spread = solve_triangular(root, rows.T, lower=True, check_finite=False).T.reshape(
            self.loadings.shape
        )
        return spread @ spread.transpose(0, 2, 1)


def spreads(normals: Floats, covariances: Floats) -> Floats:
    return np.sqrt(np.maximum(((normals @ covariances) * normals).sum(axis=-1), 0))


def slacks(normals: Floats, offsets: Floats, estimates: Floats) -> Floats:
    return (normals @ estimates[..., None])[..., 0] - offsets


@dataclass(frozen=True, eq=False)
class Centre:
    """Walls are scaled to the prior's spread across them; those that are not `live` are left out."""

    frame: Frame
    normals: Floats
    offsets: Floats
    live: Bools
    u: Floats
    slack: Floats
    duals: Floats
    weights: Floats
    root: Floats

    @property
    def broken(self) -> Bools:
        """Which checkpoints' cells do not hold the point."""
        return np.min(slacks(self.normals, self.offsets, self.frame.at(self.u)), axis=1) <= 0

    @property
    def refuted(self) -> bool:
        """Whether the walls, summed with the duals as weights, prove that no near point is inside."""
        duals = self.live * self.duals
        normal = self.frame.pulled_back((duals[:, None] @ self.normals)[:, 0])
        offset = -float(np.vdot(duals, slacks(self.normals, self.offsets, self.frame.base)))
        return bool(offset > FAR * np.linalg.norm(normal))


def begin(frame: Frame, normals: Floats, offsets: Floats, u: Floats) -> Centre:
    scale = spreads(normals, frame.loadings @ frame.loadings.transpose(0, 2, 1))
    live = np.isfinite(offsets) & (scale > 1e-9 * np.abs(normals).max())
    scale = np.where(live, scale, 1.0)
    normals, offsets = normals * (live / scale)[..., None], np.where(live, offsets / scale, -1.0)
    slack = np.maximum(slacks(normals, offsets, frame.at(u)), 0.1)
    weights = np.full(slack.shape, 0.1)
    return Centre(frame, normals, offsets, live, u, slack, weights / slack, weights, np.eye(len(u)))


def settle(centre: Centre, tilt: Floats | None = None) -> Centre:
    """Minimise ‖u‖²/2 − tilt · u − Σ weight · log(slack), by a primal-dual method.

    It may start outside. A wall's weight rises to 1 within two standard deviations and fades
    beyond.
    """
    frame, normals, offsets, live = centre.frame, centre.normals, centre.offsets, centre.live
    u, slack, duals, weights = centre.u, centre.slack, centre.duals, centre.weights
    for number in range(MAX_STEPS):
        stiffness = live * duals / slack
        try:
            root = frame.root(_precisions(normals, stiffness))
        except np.linalg.LinAlgError:  # walls that contradict each other push without bound
            break
        centre = replace(centre, u=u, slack=slack, duals=duals, weights=weights, root=root)
        excess = slacks(normals, offsets, frame.at(u)) - slack
        push = (weights - duals * slack) / duals - excess
        forces = ((live * duals + stiffness * push)[:, None] @ normals)[:, 0]
        gradient = frame.pulled_back(forces) - u + (0 if tilt is None else tilt)
        step = solve_triangular(
            root, solve_triangular(root, gradient, lower=True), lower=True, trans="T"
        )
        rates = slacks(normals, np.zeros(1), frame.loadings @ step)
        dual_step = stiffness * (push - rates)
        slack_step = live * (excess + rates)
        if number and np.abs(slack_step / slack).max() < 0.3 and np.abs(excess / slack).max() < 0.3:
            break
        length = longest_step(slack, slack_step)
        u, slack = u + length * step, slack + length * slack_step
        duals = duals + longest_step(duals, dual_step) * dual_step
        if tilt is None and number % 2 == 0:
            reach = 2 * spreads(normals, frame.covariances(root)) / slack
            weights = np.clip(weights * np.clip(reach, 0.25, 2), LEAST_WEIGHT, 1.0)
    return centre


def persevere(centre: Centre) -> Centre:
    """Running out of steps proves nothing, so go on until the point is inside or cannot be."""
    for _ in range(MAX_ATTEMPTS):
        if not centre.broken.any() or centre.refuted:
            break
        centre = settle(centre)
    return centre


def _precisions(normals: Floats, stiffness: Floats) -> Floats:
    return (normals * stiffness[..., None]).transpose(0, 2, 1) @ normals
