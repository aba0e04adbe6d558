"""The θ that agrees with the learner's decisions by the largest margin, with no oracle."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from irlbench.core import Demonstration, Estimate, Unsupported
from irlbench.core.arrays import Floats
from irlbench.learners.phased_elimination.rule import elimination_rule

LEADERS_TRIED = 8
ROUNDS_USED = 512
# Breaks ties towards zero along the directions that the log leaves free.
SHRINKAGE = 1e-4


@dataclass(frozen=True)
class LargestMargin:
    """The margin is in units of each phase's ε, or of a round's interval. Noise can make it negative."""

    sees: ClassVar[str] = "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        if not demonstration.learner.in_phases:
            return _over_intervals(demonstration)
        log, vectors = demonstration.phase_log, demonstration.arms.ordinary
        accuracies = elimination_rule(demonstration).accuracies
        eliminated = log.require_eliminations()[: log.finished_phases]
        if not eliminated.any():
            return Estimate(np.zeros(demonstration.arms.d), detail="no arm was eliminated")
        survived = log.survived[: len(eliminated)].sum(axis=0)
        gone, kept = survived < len(eliminated), survived > 0

        def fit(leader: int, guess: Floats | None) -> tuple[Floats, float]:
            """Each arm's gap is over 2ε where it fell, and under 2ε where it last survived."""
            ahead = vectors[leader] - vectors
            fell = ahead[gone] / accuracies(survived[gone, None] + 1)
            stood = ahead[kept] / accuracies(survived[kept, None])
            limits = np.concatenate([np.full(len(fell), 2.0), np.full(len(stood), -2.0)])
            return largest_margin(np.vstack([fell, -stood]), limits, guess=guess)

        # The best arm is unknown: try the survivors, the most promising by the best fit so far.
        untried, fits = np.flatnonzero(~gone), list[tuple[Floats, float]]()
        theta = vectors[untried].mean(axis=0) - vectors.mean(axis=0)
        for _ in range(min(LEADERS_TRIED, len(untried))):
            leader = untried[(vectors[untried] @ theta).argmax()]
            untried = untried[untried != leader]
            fits.append(fit(leader, theta if fits else None))
            theta, margin = max(fits, key=lambda pair: pair[1])
        return Estimate(theta / demonstration.arms.units, diagnostics={"margin": margin})


def _over_intervals(demonstration: Demonstration) -> Estimate:
    """Each decision of LinGapE or LinUCB bounds the gaps that the learner had estimated."""
    from irlbench.learners.stepwise.rule import STOP
    from irlbench.likelihoods.checkpoints.selection import checkpoints

    points = checkpoints(demonstration, ROUNDS_USED)
    if points.hides_pairs or points.rule.perturbs:
        raise Unsupported("needs a log of LinUCB, or LinGapE's leaders and challengers")
    normals, offsets = points.walls(np.array([pairs[0] for pairs in points.possible_pairs()]))
    errors = demonstration.noise_sd * np.sqrt((normals @ points.gram.inverse * normals).sum(axis=2))
    normals = normals @ points.shrinkage() / demonstration.arms.units
    used = np.isfinite(offsets) & (points.arm != STOP)[:, None] & (abs(normals).max(axis=2) > 1e-9)
    theta, margin = largest_margin(normals[used] / errors[used, None], offsets[used] / errors[used])
    return Estimate(theta / demonstration.arms.units, diagnostics={"margin": margin})


def largest_margin(
    normals: Floats, limits: Floats, most: float = 1.0, guess: Floats | None = None
) -> tuple[Floats, float]:
    """Maximise t ≤ `most` subject to normals · θ ≥ limits + t, adding rows as they are violated.

    A `guess` at θ only picks the first rows.
    """
    d = normals.shape[1]
    theta, margin, rows = np.zeros(d), most, np.zeros(0, dtype=int)
    for _ in range(len(limits) + 1):
        slack = normals @ theta - limits - margin
        slack[rows] = 0
        if slack.min(initial=0) > -1e-9:
            break
        if guess is not None and len(rows) == 0:
            slack = normals @ guess - limits
        rows = np.union1d(rows, np.argsort(slack)[: 16 * d])
        # With no integers this is `linprog`, less its slow checks.
        solution = milp(
            np.append(np.full(2 * d, SHRINKAGE), -1.0),
            constraints=LinearConstraint(
                np.column_stack([normals[rows], -normals[rows], -np.ones(len(rows))]), limits[rows]
            ),
            bounds=Bounds([0] * (2 * d) + [-np.inf], [np.inf] * (2 * d) + [most]),
            options={"presolve": False},
        )
        if not solution.success:
            raise RuntimeError(f"the linear programme failed: {solution.message}")
        theta, margin = solution.x[:d] - solution.x[d:-1], float(solution.x[-1])
    return theta, margin
