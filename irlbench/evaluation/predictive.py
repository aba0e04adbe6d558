"""Replays of the demonstrator on draws of θ, summarised like the observed log."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from irlbench.core import Demonstration, PhaseLog
from irlbench.core.arrays import Floats
from irlbench.simulation.instances import Instance
from irlbench.simulation.learners import run_learner


def log_summary(demonstration: Demonstration) -> xr.Dataset:
    log = demonstration.log
    summary = xr.Dataset(
        {"arm_pulls": ("arm", log.counts), "rounds": log.rounds},
        coords={"arm": list(demonstration.arms.ids)},
    )
    if isinstance(log, PhaseLog) and log.eliminated is not None:
        survivors = log.survived.sum(axis=1)
        summary["survivors"] = xr.DataArray(survivors, {"phase": 1 + np.arange(log.phases)})
    return summary


def replay(
    demonstration: Demonstration, draws: Mapping[str, Floats], count: int, rng: np.random.Generator
) -> xr.Dataset:
    """One chain of `count` replays, on draws spread evenly over all the chains."""
    theta = draws["theta"].reshape(-1, demonstration.arms.d)
    noise_sd = np.broadcast_to(
        draws.get("noise_sd", demonstration.noise_sd), draws["theta"].shape[:2]
    )
    learner = demonstration.learner.lasting_as(demonstration.log)
    summaries = []
    for index in np.linspace(0, len(theta) - 1, count).astype(int):
        instance = Instance(demonstration.arms, theta[index])
        run = run_learner(instance, learner, noise_sd.flat[index], rng, demonstration.view)
        summaries.append(log_summary(run.demonstration).assign(theta=("feature", theta[index])))
    replays = xr.concat(summaries, "draw", data_vars="all", join="outer").expand_dims(chain=[0])
    return replays.assign_coords(draw=np.arange(count), feature=list(demonstration.arms.features))
