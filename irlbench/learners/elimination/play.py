"""Run an elimination learner on counts and summed rewards, never round by round."""

from typing import TYPE_CHECKING

import numpy as np

from irlbench.core import PhaseLog, Play
from irlbench.core.arrays import Floats
from irlbench.core.logs import MAX_LOGGED_PHASES
from irlbench.core.noise import summed_rewards
from irlbench.learners.elimination.criterion import Criterion, least_thresholds, survives

if TYPE_CHECKING:
    from irlbench.learners.elimination.family import Eliminator


def play_phases(
    learner: "Eliminator", vectors: Floats, means: Floats, noise_sd: float, rng: np.random.Generator
) -> Play:
    """One run, on arms with these mean rewards."""
    active = np.ones(len(vectors), dtype=bool)
    pulls, totals, eliminated = [], [], []
    rounds_left, cut_short = learner.horizon, False
    for phase in range(1, 1 + (MAX_LOGGED_PHASES if learner.horizon else learner.phases)):
        counts = learner.pulls(phase, vectors, active)
        if rounds_left is not None:
            cut_short = bool(counts.sum() > rounds_left)
            counts = np.diff(np.minimum(np.cumsum(counts), rounds_left), prepend=0)
            rounds_left -= int(counts.sum())
        pulls.append(counts)
        totals.append(summed_rewards(learner.reward_law, counts, means, noise_sd, rng))
        criterion, kept = learner.criterion(phase, len(vectors)), active
        seen, rewards = (np.sum(x[criterion.remembered(phase)], axis=0) for x in (pulls, totals))
        if not cut_short or phase == 1:
            forward = criterion.fit(vectors, seen, rewards)
        if not cut_short:
            threshold = learner.played_threshold(phase, len(vectors))
            widths = criterion.widths(vectors, seen)
            kept = np.asarray(survives(vectors @ forward, active, threshold, widths))
        eliminated.append(active & ~kept)
        active = kept
        if rounds_left == 0 or (learner.stops_at_one_arm and active.sum() == 1):
            break
    log = PhaseLog(np.array(pulls), np.array(eliminated), cut_short)
    return Play(log, forward, np.sum(totals, axis=0))


def replay_decisions(
    criterion: Criterion,
    log: PhaseLog,
    vectors: Floats,
    means: Floats,
    noise_sd: float,
    rng: np.random.Generator,
) -> Play:
    """Decide anew on the log's own pulls. An unknown threshold drops as many arms as the log did."""
    totals = np.array([summed_rewards("gaussian", x, means, noise_sd, rng) for x in log.pulls])
    active, eliminated = np.ones(len(vectors), dtype=bool), np.zeros(log.pulls.shape, dtype=bool)
    forward = None
    for phase in range(log.finished_phases):
        seen, rewards = (
            x[criterion.remembered(phase + 1)].sum(axis=0) for x in (log.pulls, totals)
        )
        forward = criterion.fit(vectors, seen, rewards)
        needs = least_thresholds(vectors @ forward, active, criterion.widths(vectors, seen))
        if criterion.thresholds is not None:
            threshold = criterion.thresholds[phase]
        else:
            count = log.survived[phase].sum() if log.has_decisions else len(needs)
            threshold = np.sort(needs)[min(count, len(needs)) - 1]
        eliminated[phase, active] = needs > threshold
        active &= ~eliminated[phase]
    return Play(PhaseLog(log.pulls, eliminated, log.cut_short), forward, totals.sum(axis=0))
