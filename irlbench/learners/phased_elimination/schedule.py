"""Phased elimination's schedule, read back from a log: its phases, ι and δ."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.optimize import linprog

from irlbench.core import Arms, PhaseLog, StepLog
from irlbench.core.arrays import Floats, Ints
from irlbench.core.logs import MAX_LOGGED_PHASES
from irlbench.learners.least_squares import span_basis
from irlbench.learners.phased_elimination.design import g_optimal_design
from irlbench.learners.phased_elimination.rule import EliminationRule

# δ is sought from e^−40 to just under 1, and ι up to this.
LEAST_LOG_DELTA, MOST_DELTA, MOST_IOTA = -40.0, 1 - 1e-9, 1000.0
# Each phase is about four times the last, and somewhat more as its logarithm grows.
LEAST_GROWTH, MOST_GROWTH = 3.0, 7.0
MOST_ENDS_TRIED = 2000


def budget_range(pulls: Ints) -> tuple[Floats, Floats]:
    """The budgets that these pulls allow, whether each arm's share was rounded up or down."""
    rounds, support = pulls.sum(axis=-1), np.count_nonzero(pulls, axis=-1)
    return rounds * (1 - 1e-9) - support, rounds * (1 + 1e-9) + support


def is_cut_short(log: PhaseLog, arms: Arms, learner: EliminationRule) -> bool:
    """A last phase counts as finished if it drops an arm or has all its rounds."""
    if log.eliminated is not None and log.eliminated[-1].any():
        return False
    return bool(budget_range(log.pulls[-1])[1] < learner.budget(log.phases, len(arms), arms.d))


def first_off_schedule(log: PhaseLog, arms: Arms, learner: EliminationRule) -> int | None:
    """The first phase whose number of pulls is not the schedule's."""
    budgets = [learner.budget(phase + 1, len(arms), arms.d) for phase in range(log.phases)]
    least, most = budget_range(log.pulls)
    most[log.finished_phases :] = np.inf
    return next((int(x) + 1 for x in np.flatnonzero((budgets < least) | (budgets > most))), None)


def fit_schedule(
    log: PhaseLog, arms: Arms, learner: EliminationRule, stated: Collection[str]
) -> tuple[dict[str, Any], dict[str, float]]:
    """Fit whichever of ι and δ is not stated, to as many phases as any values explain.

    A budget is linear in 1/ι² and −log(δ)/ι², so the values allowed form a polygon. It returns
    the settings to change, and their ranges. A default stays if it lies within them.
    """
    if {"iota", "delta"} <= set(stated):
        return {}, {}
    phases = np.arange(1, log.phases + 1)
    rows = np.column_stack([np.log(len(arms) * phases * (phases + 1)), np.ones(log.phases)])
    least, most = np.array(budget_range(log.pulls)) * learner.accuracies(phases) ** 2 / (2 * arms.d)
    scale = (learner.iota**-2,) * 2 if "iota" in stated else (MOST_IOTA**-2, None)
    depth = (-np.log(learner.delta),) * 2 if "delta" in stated else (1e-9, -LEAST_LOG_DELTA)
    for count in range(log.finished_phases, 0, -1):
        sides = np.vstack([-rows[:count], rows[:count], [depth[0], -1], [-depth[1], 1]])
        limits = np.concatenate([-least[:count], most[:count], [0, 0]])
        free = np.eye(2)[int("iota" in stated)]
        ends = [linprog(x * free, sides, limits, bounds=[scale, (0, None)]) for x in (1, -1)]
        if not all(end.success for end in ends):
            continue
        corners = np.array([ends[0].x, ends[1].x, (ends[0].x + ends[1].x) / 2])
        iota, delta = corners[:, 0] ** -0.5, np.exp(-corners[:, 1] / corners[:, 0])
        ranges = {
            "iota_low": iota.min(),
            "iota_high": iota.max(),
            "delta_low": delta.min(),
            "delta_high": delta.max(),
        }
        off = first_off_schedule(log, arms, learner)
        if off is not None and off <= count:
            # The solver's tolerance can carry δ to 1.
            fitted = {"iota": float(iota[2]), "delta": min(float(delta[2]), MOST_DELTA)}
            return {key: x for key, x in fitted.items() if key not in stated}, ranges
        return {}, ranges
    return {}, {}


def split_into_phases(log: StepLog, arms: Arms, learner: EliminationRule) -> Ints:
    """Each phase's pulls, from a plain list. A phase ends where its counts are a rounded design.

    The learner's schedule says where to look. If that fails, as with another ι, the ends of runs
    of one arm are tried. What remains is left as a last phase, for the model check to judge.
    """
    phases, start, vectors = list[Ints](), 0, arms.ordinary
    for phase in range(1, MAX_LOGGED_PHASES):
        budget, left = learner.budget(phase, len(arms), arms.d), log.rounds - start
        scheduled = np.arange(int(budget), int(budget) + arms.d * (arms.d + 1) // 2 + 3)
        lengths = scheduled[scheduled <= left]
        length = _end_of_design(log, vectors, start, lengths, phase == 1, budget)
        if length is None:
            last = phases[-1].sum() if phases else 0
            least, most = (
                (int(LEAST_GROWTH * last), int(MOST_GROWTH * last)) if phases else (0, left)
            )
            part = log.pulled[start + least : start + most + 1]
            lengths = np.append(least + 1 + np.flatnonzero(part[1:] != part[:-1]), left)
            length = _end_of_design(log, vectors, start, lengths[:MOST_ENDS_TRIED], phase == 1)
        if length is None or length == left:
            break
        phases.append(log.counts_between(start, start + length))
        start += length
    return np.array([*phases, log.counts_between(start, log.rounds)])


def _end_of_design(
    log: StepLog,
    vectors: Floats,
    start: int,
    lengths: Ints,
    first: bool,
    budget: float | None = None,
) -> int | None:
    counts, reached = np.zeros(len(vectors), dtype=np.int64), 0
    support, weights = np.flatnonzero(counts), np.zeros(0)
    for length in lengths.tolist():
        counts += log.counts_between(start + reached, start + length)
        reached = length
        if np.count_nonzero(counts) != len(support):
            support = np.flatnonzero(counts)
            if len(support) > vectors.shape[1] * (vectors.shape[1] + 1):
                return None
            weights = g_optimal_design(vectors[support])
        if budget is not None:
            if (np.abs(counts[support] - 0.5 - budget * weights) <= 0.5 + 1e-7 * budget).all():
                return int(length)
        elif is_rounding_of(weights, counts[support]) and (
            not first or design_excess(vectors, counts) < 1.001 + len(support) / length
        ):
            return int(length)
    return None


def is_rounding_of(weights: Floats, counts: Ints) -> bool:
    """Whether some budget N gives counts = ⌈N · weights⌉, up to the solver's precision."""
    slack = 1e-5
    most = np.min(counts / np.maximum(weights - slack, 1e-300))
    return bool(np.max((counts - 1) / (weights + slack)) <= most)


def design_excess(vectors: Floats, pulls: Ints) -> float:
    """The greatest leverage under these pulls, over that of an optimal design. 1 is optimal."""
    points = vectors @ span_basis(vectors)
    if points.shape[1] == 0:
        return 1.0
    _, singular, axes = np.linalg.svd(
        points[pulls > 0] * np.sqrt(pulls[pulls > 0] / pulls.sum())[:, None], full_matrices=False
    )
    if len(singular) < points.shape[1] or singular[-1] <= 1e-14 * singular[0]:
        return np.inf
    return float(((points @ axes.T / singular) ** 2).sum(axis=1).max() / points.shape[1])
