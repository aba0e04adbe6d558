"""Run any learner on an instance."""

from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from irlbench.core.checks import check_between
from irlbench.simulation.instances import Instance
from irlbench.simulation.phased_elimination import run_phased_elimination
from irlbench.simulation.run import Run


def run_learner(
    instance: Instance,
    learner: Any,
    noise_sd: float,
    rng: np.random.Generator,
    view: str = "decisions",
) -> Run:
    check_between("noise_sd", noise_sd, 0)
    # One thread is faster on matrices this small, and gives the same bits on any number of cores.
    with threadpool_limits(1):
        run = run_phased_elimination(instance, learner, noise_sd, rng)
    return replace(run, demonstration=run.demonstration.seen_as(view))
