"""Run any learner on an instance."""

import numpy as np
from threadpoolctl import threadpool_limits

from irlbench.core import Demonstration, Learner
from irlbench.core.checks import check_between
from irlbench.simulation.instances import Instance
from irlbench.simulation.run import Run


def run_learner(
    instance: Instance,
    learner: Learner,
    noise_sd: float,
    rng: np.random.Generator,
    view: str = "decisions",
) -> Run:
    """One run, with rewards from the instance's θ."""
    check_between("noise_sd", noise_sd, 0)
    learner.check_arms(instance.arms)
    # One thread is faster on matrices this small, and gives the same bits on any number of cores.
    with threadpool_limits(1):
        play = learner.play(instance.arms.vectors, instance.theta, noise_sd, rng)
        outcome = learner.outcome(instance.arms, instance.means, play)
    demonstration = Demonstration(instance.arms, play.log, learner, noise_sd).seen_as(view)
    return Run(demonstration, instance, play.forward, play.reward_totals, outcome)
