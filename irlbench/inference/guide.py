"""A Gaussian near the posterior, for the sampler's metric and its starting points.

The state is a stack of blocks of length d: θ, then each phase's fit. Each block's region is
replaced by a Gaussian factor, fitted given all the others, as in expectation propagation. Early
phases go first, because a late phase with few arms has feasible points far from the mass.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from irlbench.core import Mismatch
from irlbench.core.arrays import Floats
from irlbench.inference.evidence import Evidence
from irlbench.inference.polytope import Polytope, barrier_centre, nearest_point
from irlbench.inference.regions import Region

SWEEPS = 2
LEADERS_TRIED = 3
# In standard deviations; a thin region leaves room only for the smaller one.
MARGINS = (1e-2, 1e-6)
OVERDISPERSION = 2.0


class Gaussian(NamedTuple):
    """mean + factor · N(0, I). The factor has fewer columns than rows under an equality."""

    mean: Floats
    factor: Floats

    def block(self, index: int, d: int) -> "Gaussian":
        rows = slice(index * d, (index + 1) * d)
        return Gaussian(self.mean[rows], _triangular(self.factor[rows].T).T)

    def given(self, observations: list[Floats]) -> "Gaussian":
        """Condition on rows [a, y], each saying that a · x is y with unit noise."""
        rows = np.vstack(observations)
        size = self.factor.shape[1]
        whitened = np.column_stack([rows[:, :-1] @ self.factor, rows @ np.append(-self.mean, 1)])
        root = _triangular(np.vstack([np.eye(size + 1), whitened]))
        factor = solve_triangular(root[:size, :size], self.factor.T, trans="T").T
        return Gaussian(self.mean + factor @ root[:size, size], factor)


def joint_prior(evidence: Evidence, theta: Gaussian, noise_sd: float) -> Gaussian:
    """θ and the fits before any elimination is seen, given the oracle's mean if there is one."""
    if evidence.oracle is not None:
        theta = _on_plane(theta, evidence.arms[:, evidence.oracle[0]], evidence.oracle[1])
    d = len(theta.mean)
    views = np.vstack([np.eye(d), *evidence.axes.transpose(0, 2, 1)])
    spread = np.where(evidence.error > 0, noise_sd * evidence.error, 1.0).ravel()
    noise = np.vstack([np.zeros((d, len(spread))), np.diag(spread)])
    return Gaussian(views @ theta.mean, np.hstack([views @ theta.factor, noise]))


def fit_guide(prior: Gaussian, regions: list[Region]) -> tuple[Gaussian, list[int]]:
    """The Gaussian, and for each region a leader whose polytope is not empty."""
    d, size = regions[0].rows.shape[1], len(prior.mean)
    factors = [np.zeros((0, size + 1)) for _ in regions]
    leaders = [_feasible_leader(index, region) for index, region in enumerate(regions)]
    for _ in range(SWEEPS):
        for index, region in enumerate(regions):
            factors[index] = factors[index][:0]
            cavity = prior.given(factors).block(index, d)
            leaders[index], start = _nearest_leader(index, region, cavity, leaders[index])
            rows = _barrier_factor(region, leaders[index], cavity, start)
            factors[index] = np.zeros((len(rows), size + 1))
            factors[index][:, [*range(index * d, (index + 1) * d), size]] = rows
    return prior.given(factors), leaders


def dispersed_start(
    guide: Gaussian, regions: list[Region], leaders: list[int], rng: np.random.Generator
) -> Floats:
    """A draw from the widened guide, moved to the nearest point that meets every constraint."""
    d = regions[0].rows.shape[1]
    shift = OVERDISPERSION * rng.normal(size=guide.factor.shape[1])
    target = Gaussian(guide.mean + guide.factor @ shift, guide.factor)
    parts = []
    for index, region in enumerate(regions):
        leader = leaders[index]
        if region.ranking(target.block(index, d).mean)[0] != leader:
            leader, _ = _nearest_leader(
                index, region, target.block(index, d), leaders[index], tried=1
            )
        parts.append(region.polytope(leader)[0])
    joint = Polytope(
        block_diag(*(part.normals for part in parts)),
        np.concatenate([part.offsets for part in parts]),
    )
    point = _inner_point(joint.whitened(*target))
    if point is None:
        raise RuntimeError("found no starting point that meets every constraint")
    return target.mean + target.factor @ point


def _on_plane(theta: Gaussian, normal: Floats, value: float) -> Gaussian:
    direction = normal @ theta.factor
    if not direction.any():
        if value != normal @ theta.mean:
            raise Mismatch("no θ gives the oracle's best arm the stated mean")
        return theta
    shift = direction * (value - normal @ theta.mean) / (direction @ direction)
    within = np.linalg.svd(direction[None])[2][1:].T
    return Gaussian(theta.mean + theta.factor @ shift, theta.factor @ within)


def _mismatch(index: int) -> Mismatch:
    if index == 0:
        return Mismatch("no θ that the prior allows agrees with the oracle")
    return Mismatch(f"no θ could have made the eliminations of phase {index}")


def _feasible_leader(index: int, region: Region) -> int:
    if index == 0:
        return 0
    if not region.contender.any():
        raise _mismatch(index)
    if region.contender.all():
        # The longest row is a vertex of the hull, so it leads in its own direction.
        return int(np.linalg.norm(region.rows, axis=1).argmax())
    direction = region.separator()
    if direction is None:
        raise _mismatch(index)
    return int(region.ranking(direction)[0])


def _nearest_leader(
    index: int, region: Region, near: Gaussian, known: int, tried: int = LEADERS_TRIED
) -> tuple[int, Floats]:
    """The leader whose polytope comes closest to the Gaussian, and a whitened point inside."""
    found = []
    for leader in dict.fromkeys([*region.ranking(near.mean)[:tried].tolist(), known]):
        point = _inner_point(region.polytope(leader)[0].whitened(*near))
        if point is not None:
            found.append((leader, point))
            if not point.any():
                break
    if not found:
        raise _mismatch(index)
    return min(found, key=lambda pair: pair[1] @ pair[1])


def _inner_point(polytope: Polytope) -> Floats | None:
    points = (nearest_point(polytope, margin) for margin in MARGINS)
    return next((point for point in points if point is not None), None)


def _barrier_factor(region: Region, leader: int, cavity: Gaussian, start: Floats) -> Floats:
    """The barrier's second-order expansion at its centre, as rows for `Gaussian.given`."""
    faces, hands_over = region.polytope(leader)
    whitened = faces.whitened(*cavity)
    slack, weights = barrier_centre(whitened, start, np.where(hands_over, 1e-3, 1.0))
    slack = slack * np.linalg.norm(faces.normals @ cavity.factor, axis=1)
    real = ~hands_over & (slack > 0)
    rows = np.column_stack([faces.normals, faces.offsets + 2 * slack])[real]
    return _triangular(rows * (np.sqrt(weights[real]) / slack[real])[:, None])


def _triangular(rows: Floats) -> Floats:
    """The fewest rows with the same Gram matrix."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
