"""Run any learner on an instance."""

import numpy as np
from threadpoolctl import threadpool_limits

from irlbench.core import Demonstration, Learner, Play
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
    check_between("noise_sd", noise_sd, 0)
    learner.check_arms(instance.arms)
    # One thread is faster on matrices this small, and gives the same bits on any number of cores.
    with threadpool_limits(1):
        play = learner.play(instance.arms.vectors, instance.theta, noise_sd, rng)
        outcome = _outcome(instance, learner, play)
    demonstration = Demonstration(instance.arms, play.log, learner, noise_sd).seen_as(view)
    return Run(demonstration, instance, play.forward, play.reward_totals, outcome)


def _outcome(instance: Instance, learner: Learner, play: Play) -> dict[str, object]:
    """How a search for the best arm ended."""
    if play.recommended is None:
        return {}
    means, epsilon = instance.means, getattr(learner, "epsilon", 0.0)
    outcome: dict[str, object] = {
        "hit_horizon": play.log.cut_short,
        "recommended": instance.arms.ids[play.recommended],
        "epsilon_good": bool(means.max() - means[play.recommended] <= epsilon),
    }
    if hasattr(learner, "complexity"):
        outcome["complexity"] = learner.complexity(instance.arms.vectors, means)
    return outcome
