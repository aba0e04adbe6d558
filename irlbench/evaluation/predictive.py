"""A log as labelled arrays, and replays of its learner in the same form."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from irlbench.core import Demonstration, PhaseLog, StepLog
from irlbench.core.arrays import Floats, padded


def log_data(demonstration: Demonstration) -> xr.Dataset:
    """The log and its summaries."""
    return _data(demonstration.log, demonstration)


def replay(
    demonstration: Demonstration, draws: Mapping[str, Floats], count: int, rng: np.random.Generator
) -> xr.Dataset:
    """One chain of `count` replays, on draws of `theta` and of settings spread evenly over all."""
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    theta, replays = flat.pop("theta"), []
    for index in np.linspace(0, len(theta) - 1, count).astype(int):
        drawn = demonstration.with_settings({name: float(x[index]) for name, x in flat.items()})
        log = drawn.learner.replay(drawn, theta[index], rng).log
        log = log if demonstration.log.has_decisions else log.pulls_alone()
        own = theta[index, : demonstration.arms.d]
        replays.append(_data(log, demonstration).assign(theta=("feature", own)))
    joined = xr.concat(replays, "draw", data_vars="all").expand_dims(chain=[0])
    return joined.assign_coords(draw=np.arange(count), feature=list(demonstration.features))


def _data(log: PhaseLog | StepLog, like: Demonstration) -> xr.Dataset:
    """Arrays by phase or round have the observed length: cut, or filled with 0 pulls or the arm −1."""
    data = xr.Dataset(
        {"arm_pulls": ("arm", log.counts), "rounds": log.rounds}, {"arm": list(like.arms.ids)}
    )
    if isinstance(log, StepLog):
        columns, rounds = {"pulled": log.pulled}, like.log.rounds
        if log.pairs is not None:
            columns |= {"leader": log.pairs[:, 0], "challenger": log.pairs[:, 1]}
        return data.assign(
            {name: ("round", padded(x[:rounds], (rounds,), -1)) for name, x in columns.items()}
        )
    data["pulls"] = ("phase", "arm"), log.pulls
    if log.eliminated is not None:
        data["eliminated"] = ("phase", "arm"), log.eliminated.astype(np.int8)
        data["survivors"] = "phase", log.survived.sum(axis=1)
    data = data.assign_coords(phase=1 + np.arange(log.phases))
    return data.reindex(phase=1 + np.arange(like.phase_log.phases), fill_value=0)
