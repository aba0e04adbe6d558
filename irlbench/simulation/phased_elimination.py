"""Run phased elimination on counts and mean rewards, never round by round."""

import numpy as np

from irlbench.core import Demonstration, PhaseLog
from irlbench.policies.phased_elimination import (
    MAX_LOGGED_PHASES,
    PhasedElimination,
    accuracy,
    survives,
)
from irlbench.simulation.instances import Instance
from irlbench.simulation.run import Run, least_squares


def run_phased_elimination(
    instance: Instance,
    learner: PhasedElimination,
    noise_sd: float,
    rng: np.random.Generator,
) -> Run:
    vectors, means = instance.arms.vectors, instance.means
    active = np.ones(len(vectors), dtype=bool)
    pulls, totals, eliminated = [], [], []
    rounds_left, cut_short = learner.horizon, False
    for phase in range(1, 1 + (MAX_LOGGED_PHASES if learner.horizon else learner.phases)):
        counts = learner.pulls(phase, vectors, active)
        if rounds_left is not None:
            cut_short = bool(counts.sum() > rounds_left)
            counts = np.diff(np.minimum(np.cumsum(counts), rounds_left), prepend=0)
            rounds_left -= int(counts.sum())
        rewards = counts * means
        rewards[counts > 0] += rng.normal(scale=noise_sd * np.sqrt(counts[counts > 0]))
        if not cut_short or phase == 1:
            forward = least_squares(vectors, counts, rewards)
        kept = active if cut_short else survives(vectors @ forward, active, accuracy(phase))
        pulls.append(counts)
        totals.append(rewards)
        eliminated.append(active & ~kept)
        active = kept
        if rounds_left == 0:
            break
    log = PhaseLog(np.array(pulls), np.array(eliminated), cut_short)
    demonstration = Demonstration(instance.arms, log, learner, noise_sd)
    return Run(demonstration, instance, forward, np.sum(totals, axis=0))
