"""A point deep inside many polytopes at once, and a Gaussian around it.

Coordinates u are standard normal a priori, and polytope b confines the point
base[b] + loadings[b] · u. The method is a primal-dual one on a weighted logarithmic barrier, which
may start outside. What it finds only guides a sampler, or proves that the walls contradict.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from irlbench.core import Gaussian
from irlbench.core.arrays import Bools, Floats
from irlbench.core.gaussian import triangular
from irlbench.samplers.polytope import Polytope

MAX_STEPS, MAX_ATTEMPTS, TILTED_STEPS = 80, 10, 3
# A bold step is taken whole, and no slack or dual falls below this share of itself.
BOLD_STEPS, LEAST_SHARE = 40, 0.3
LEAST_WEIGHT = 1e-4
# Standard deviations from the prior's mean, past which no point is worth seeking.
FAR = 1000.0


class Frame(NamedTuple):
    """B points of d numbers, as linear functions of n coordinates."""

    base: Floats  # (B, d)
    loadings: Floats  # (B, d, n)

    def at(self, u: Floats) -> Floats:
        """The points."""
        return self.base + self.loadings @ u

    def pulled_back(self, forces: Floats) -> Floats:
        """The force on u, from one on each point."""
        return forces.ravel() @ self.loadings.reshape(forces.size, -1)

    def root(self, precisions: Floats) -> Floats:
        """The Cholesky factor of the precision of u, given one more for each point."""
        size = self.loadings.shape[2]
        rows = self.loadings.reshape(-1, size)
        added = rows.T @ (precisions @ self.loadings).reshape(-1, size)
        return np.linalg.cholesky(np.eye(size) + added)

    def covariances(self, root: Floats | None = None) -> Floats:
        """Each point's, a priori or under the precision with this Cholesky factor."""
        spread = self.loadings
        if root is not None:
            rows = spread.reshape(-1, len(root))
            spread = solve_triangular(root, rows.T, lower=True, check_finite=False).T
            spread = spread.reshape(self.loadings.shape)
        return spread @ spread.transpose(0, 2, 1)


def spreads(normals: Floats, covariances: Floats) -> Floats:
    """Each point's standard deviation across each of its walls."""
    return np.sqrt(np.maximum(np.einsum("bmd,bmd->bm", normals @ covariances, normals), 0))


def slacks(normals: Floats, offsets: Floats | float, points: Floats) -> Floats:
    """How far inside each of its walls each point is."""
    return (normals @ points[..., None])[..., 0] - offsets


@dataclass(frozen=True, eq=False)
class Centre:
    """The solver's state. Walls are scaled to the prior's spread across them.

    A wall's weight rises to its cap within two standard deviations and fades beyond, so that
    thousands of distant walls do not push the centre. Those that are not `live` are left out.
    """

    frame: Frame
    normals: Floats  # (B, m, d)
    offsets: Floats  # (B, m), as are the next five
    live: Bools
    caps: Floats
    slack: Floats
    duals: Floats
    weights: Floats
    u: Floats
    root: Floats  # of the precision of u

    @property
    def broken(self) -> Bools:
        """Which polytopes do not hold their point."""
        return ~(np.min(slacks(self.normals, self.offsets, self.frame.at(self.u)), axis=1) > 0)

    @property
    def refuted(self) -> bool:
        """Whether the walls, summed with the duals as weights, prove that no near point is inside."""
        duals = self.live * self.duals
        normal = self.frame.pulled_back((duals[:, None] @ self.normals)[:, 0])
        offset = -float(np.vdot(duals, slacks(self.normals, self.offsets, self.frame.base)))
        return bool(offset > FAR * np.linalg.norm(normal))


def find_centre(
    frame: Frame,
    normals: Floats,
    offsets: Floats,
    start: Floats | Centre,
    caps: Floats | float = 1.0,
) -> Centre:
    """From a point u, or from the centre of some of these walls. A wall whose offset is −∞ is none."""
    u = start.u if isinstance(start, Centre) else start
    scale = spreads(normals, frame.covariances())
    live = np.isfinite(offsets) & (scale > 1e-9 * scale.max())
    scale = np.where(live, scale, 1.0)
    normals, offsets = normals * (live / scale)[..., None], np.where(live, offsets / scale, -1.0)
    slack = slacks(normals, offsets, frame.at(u))
    if slack.min() < 1e-9:
        slack = np.maximum(slack, 0.1)
    caps = np.broadcast_to(caps, slack.shape)
    weights = np.minimum(caps, min(0.1, 4 * len(u) / slack.size))
    duals = weights / np.maximum(slack, 1e-3)
    if isinstance(start, Centre):
        slack = np.where(start.live, start.slack, slack)
        duals = np.where(start.live, start.duals, duals)
        weights = np.where(start.live, start.weights, weights)
    return settle(
        Centre(frame, normals, offsets, live, caps, slack, duals, weights, u, np.eye(len(u)))
    )


def settle(centre: Centre, tilt: Floats | None = None) -> Centre:
    """Minimise ‖u‖²/2 − tilt · u − Σ weight · log(slack). Under a tilt, the weights stay.

    Bold steps need half as many, but can go astray.
    """
    with np.errstate(all="ignore"):
        quick, settled = _descend(centre, tilt, bold=True)
    return quick if settled and not quick.broken.any() else _descend(centre, tilt, bold=False)[0]


def _descend(centre: Centre, tilt: Floats | None, bold: bool) -> tuple[Centre, bool]:
    """And whether it settled."""
    frame, normals, offsets, live = centre.frame, centre.normals, centre.offsets, centre.live
    u, slack, duals, weights = centre.u, centre.slack, centre.duals, centre.weights
    for number in range(min(BOLD_STEPS, MAX_STEPS) if bold else MAX_STEPS):
        stiffness = live * duals / slack
        try:
            root = frame.root((normals * stiffness[..., None]).transpose(0, 2, 1) @ normals)
        except np.linalg.LinAlgError:  # walls that contradict each other push without bound
            break
        centre = replace(centre, u=u, slack=slack, duals=duals, weights=weights, root=root)
        excess = slacks(normals, offsets, frame.at(u)) - slack
        push = weights / duals - slack - excess
        forces = ((live * duals + stiffness * push)[:, None] @ normals)[:, 0]
        gradient = frame.pulled_back(forces) - u + (0 if tilt is None else tilt)
        step = cho_solve((root, True), gradient, check_finite=False)
        rates = slacks(normals, 0.0, frame.loadings @ step)
        dual_step, slack_step = stiffness * (push - rates), live * (excess + rates)
        if tilt is None:
            reach = 2 * spreads(normals, frame.covariances(root)) / slack
            weights = np.clip(weights * np.clip(reach, 0.25, 2), LEAST_WEIGHT, centre.caps)
        moving = max(np.abs(slack_step / slack).max(), np.abs(excess / slack).max())
        if number and moving < 0.3 and np.abs(weights - centre.weights).max() < 0.1:
            return centre, True
        # A chain's start needs no precision.
        if tilt is not None and number >= TILTED_STEPS and not centre.broken.any():
            return centre, True
        if bold:
            u, slack = u + step, np.maximum(slack + slack_step, LEAST_SHARE * slack)
            duals = np.maximum(duals + dual_step, LEAST_SHARE * duals)
            continue
        length = _longest_step(slack, slack_step)
        u, slack = u + length * step, slack + length * slack_step
        duals = duals + _longest_step(duals, dual_step) * dual_step
    return centre, False


def retry_until_feasible(centre: Centre) -> Centre:
    """Running out of steps proves nothing, so go on until the point is inside or cannot be."""
    for _ in range(MAX_ATTEMPTS):
        if not centre.broken.any() or centre.refuted:
            break
        centre = _descend(centre, None, bold=False)[0]
    return centre


def as_observations(polytope: Polytope, near: Gaussian, u: Floats, soft: Bools) -> Floats:
    """Rows for `near.given` that stand in for the polytope: the barrier to second order.

    `soft` walls keep the centre inside, but do not narrow the Gaussian.
    """
    if len(polytope.offsets) == 0:
        return np.zeros((0, len(near.mean) + 1))
    frame, caps = Frame(near.mean[None], near.factor[None]), np.where(soft, 1e-3, 1.0)
    centre = find_centre(frame, polytope.normals[None], polytope.offsets[None], u, caps)
    slack, real = centre.slack[0], centre.live[0] & ~soft
    weights = np.minimum(centre.duals[0] * slack, caps)
    rows = np.column_stack([centre.normals[0], centre.offsets[0] + 2 * slack])
    return triangular((rows * (np.sqrt(weights) / slack)[:, None])[real])


def _longest_step(values: Floats, change: Floats) -> float:
    """At most 1, and short of where a positive value would reach zero."""
    return 0.9 / max(0.9, float(np.max(-change / values, initial=0)))
