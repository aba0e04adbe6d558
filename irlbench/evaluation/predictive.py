"""A log as labelled arrays, and replays of its learner in the same form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from irlbench.core import Demonstration, Learner, PhaseLog, StepLog
from irlbench.core.arrays import Floats, padded
from irlbench.inference.priors import gaussian_summary, theta_prior

AXES = {
    "arm_pulls": ("arm",),
    "rounds": (),
    "theta": ("feature",),
    "survivors": ("phase",),
    **dict.fromkeys(["pulls", "eliminated"], ("phase", "arm")),
    **dict.fromkeys(["pulled", "leader", "challenger"], ("round",)),
}


def log_data(demonstration: Demonstration) -> xr.Dataset:
    """The log and its summaries."""
    return _labelled(_arrays(demonstration.log, demonstration), demonstration)


def replay(
    demonstration: Demonstration, draws: Mapping[str, Floats], count: int, rng: np.random.Generator
) -> xr.Dataset:
    """One chain of `count` replays, on draws of `theta` and of settings spread evenly over all."""
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    theta, replays = flat.pop("theta"), []
    for index in np.linspace(0, len(theta) - 1, count).astype(int):
        drawn = demonstration.with_settings({name: float(x[index]) for name, x in flat.items()})
        log = _in_its_world(drawn, theta[index]).replay(drawn, theta[index], rng).log
        log = log if demonstration.log.has_decisions else log.pulls_alone()
        own = theta[index, : demonstration.arms.d]
        replays.append(_arrays(log, demonstration) | {"theta": own})
    joined = {name: np.array([[each[name] for each in replays]]) for name in replays[0]}
    data = _labelled(joined, demonstration, "chain", "draw")
    return data.assign_coords(
        chain=[0], draw=np.arange(count), feature=list(demonstration.features)
    )


def _in_its_world(demonstration: Demonstration, theta: Floats) -> Learner:
    """A drift is measured against the prior, whose scale for a recorded log is about that of θ."""
    learner: Any = demonstration.learner
    if not getattr(learner, "drift", 0):
        return learner
    spread = gaussian_summary(theta_prior(demonstration.prior, demonstration.arms.d)).spreads
    scale = np.sqrt(np.mean((theta[: len(spread)] / spread) ** 2)) if demonstration.recorded else 1
    return learner.drifting_by(scale * spread)


def _arrays(log: PhaseLog | StepLog, like: Demonstration) -> dict[str, Any]:
    """Those by phase or round have the observed length: cut, or filled with 0 pulls or the arm −1."""
    if isinstance(log, StepLog):
        columns, length, filling = {"pulled": log.pulled}, like.log.rounds, -1
        if log.pairs is not None:
            columns |= {"leader": log.pairs[:, 0], "challenger": log.pairs[:, 1]}
    else:
        columns, length, filling = {"pulls": log.pulls}, like.phase_log.phases, 0
        if log.eliminated is not None:
            columns["eliminated"] = log.eliminated.astype(np.int8)
            columns["survivors"] = log.survived.sum(axis=1)
    fitted = {name: padded(x[:length], (length,), filling) for name, x in columns.items()}
    return {"arm_pulls": log.counts, "rounds": log.rounds, **fitted}


def _labelled(arrays: Mapping[str, Any], like: Demonstration, *leading: str) -> xr.Dataset:
    variables = {name: ((*leading, *AXES[name]), values) for name, values in arrays.items()}
    data = xr.Dataset(variables, {"arm": list(like.arms.ids)})
    return data.assign_coords(phase=1 + np.arange(data.sizes["phase"])) if "pulls" in data else data
