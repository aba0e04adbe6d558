"""The θ that agrees with the learner's decisions by the largest margin, with no oracle."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from irlbench.core import Demonstration, Estimate, Unsupported
from irlbench.core.arrays import Floats
from irlbench.learners.elimination.family import criterion_of
from irlbench.likelihoods.eliminations.pulls_alone import fates_of

LEADERS_TRIED = 8
ROUNDS_USED = 512
# Breaks ties towards zero along the directions that the log leaves free.
SHRINKAGE = 1e-4


@dataclass(frozen=True)
class LargestMargin:
    """The margin counts halves of a phase's threshold, or a round's intervals. Noise can make it negative."""

    sees: ClassVar[str] = "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        if not demonstration.learner.in_phases:
            return _over_intervals(demonstration)
        log, arms = demonstration.phase_log, demonstration.arms
        vectors = arms.ordinary
        survived, absent, _ = fates_of(vectors, log)
        if not absent.any():
            return Estimate(np.zeros(arms.d), detail="no arm was eliminated")
        criterion, phases = criterion_of(_definite(demonstration)), np.arange(len(absent))
        gone, kept = absent[-1], survived[0]
        # Each arm is past the threshold where it was first gone, and within it where it last survived.
        rows = np.append(np.flatnonzero(gone), np.flatnonzero(kept))
        phase = np.append(absent.argmax(axis=0)[gone], survived.sum(axis=0)[kept] - 1)
        side = np.append(np.ones(gone.sum()), -np.ones(kept.sum()))
        pulls = [log.pulls[criterion.remembered(int(x) + 1)].sum(axis=0) for x in phases]
        widths = [criterion.widths(arms.vectors, own) for own in pulls]
        thresholds, free = criterion.thresholds, np.zeros((len(rows), 0))
        if thresholds is None:
            # They shrink with the noise. The one that drops the most arms sets the unit.
            thresholds = np.sum(pulls, axis=1) ** (-0.5 if criterion.rule == "gap" else 0.0)
            free = phase[:, None] == np.delete(phases, np.bincount(phase[side > 0]).argmax())

        def fit(leader: int, guess: Floats | None) -> tuple[Floats, float]:
            width = np.array([np.ones(len(arms)) if x is None else x[leader] for x in widths])
            halves = np.maximum(thresholds[phase] * width[phase, rows] / 2, 1e-300)
            ahead = np.hstack([(vectors[leader] - vectors[rows]) / halves[:, None], free])
            return largest_margin(side[:, None] * ahead, 2 * side, guess=guess)

        # The best arm is unknown: try the survivors, the most promising by the best fit so far.
        untried, fits = np.flatnonzero(~gone), list[tuple[Floats, float]]()
        theta = vectors[untried].mean(axis=0) - vectors.mean(axis=0)
        for _ in range(min(LEADERS_TRIED, len(untried))):
            leader = untried[(vectors[untried] @ theta[: arms.d]).argmax()]
            untried = untried[untried != leader]
            fits.append(fit(leader, theta if fits else None))
            theta, margin = max(fits, key=lambda pair: pair[1])
        return Estimate(theta[: arms.d] / arms.units, diagnostics={"margin": margin})


def _definite(demonstration: Demonstration) -> Demonstration:
    if not demonstration.learner.variants(demonstration):
        return demonstration
    from irlbench.inference.averaging import definite

    return definite(demonstration)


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
