"""Run phased elimination on counts and mean rewards, never round by round."""

import numpy as np

from irlbench.core import PhaseLog, Play
from irlbench.core.arrays import Floats
from irlbench.core.logs import MAX_LOGGED_PHASES
from irlbench.learners.least_squares import least_squares
from irlbench.learners.phased_elimination.rule import EliminationRule, survives


def play_phases(
    learner: EliminationRule,
    vectors: Floats,
    means: Floats,
    noise_sd: float,
    rng: np.random.Generator,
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
        rewards: Floats = counts * means
        rewards[counts > 0] += rng.normal(scale=noise_sd * np.sqrt(counts[counts > 0]))
        if not cut_short or phase == 1:
            forward = least_squares(vectors, counts, rewards)
        kept = active
        if not cut_short:
            kept = np.asarray(survives(vectors @ forward, active, learner.accuracy(phase)))
        pulls.append(counts)
        totals.append(rewards)
        eliminated.append(active & ~kept)
        active = kept
        if rounds_left == 0:
            break
    log = PhaseLog(np.array(pulls), np.array(eliminated), cut_short)
    return Play(log, forward, np.sum(totals, axis=0))
