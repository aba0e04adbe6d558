"""A posterior and all that goes with it, as ArviZ's labelled groups."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from irlbench.core import Demonstration, Estimate, StepLog
from irlbench.core.version import VERSION
from irlbench.evaluation.answers import answers, require_posterior
from irlbench.evaluation.predictive import log_summary, replay


def posterior_groups(
    demonstration: Demonstration, estimate: Estimate, replays: int, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    posterior, arms = require_posterior(estimate), demonstration.arms
    labels = {"arm": list(arms.ids), "feature": list(arms.features)}
    found = answers(demonstration, estimate)
    per_arm = ("probability_best", "gap_mean", "gap_low", "gap_high")
    groups = {
        "posterior": _draws(posterior.draws, arms.features),
        "observed_data": _observed(demonstration),
        "constant_data": xr.Dataset({"arms": (("arm", "feature"), arms.vectors)}, labels),
        "answers": xr.Dataset(
            {name: ("arm", getattr(found, name)) for name in per_arm}, {"arm": labels["arm"]}
        ).assign(information_gain=found.information_gain),
    }
    groups["posterior"].attrs = {
        "inference_library": "irlbench",
        "inference_library_version": VERSION,
        "status": estimate.status,
        "detail": estimate.detail,
        "approximate": int(estimate.approximate),
    }
    if posterior.sample_stats:
        groups["sample_stats"] = _draws(posterior.sample_stats, arms.features)
    if posterior.prior:
        groups["prior"] = _draws(posterior.prior, arms.features)
        if replays:
            groups["prior_predictive"] = replay(demonstration, posterior.prior, replays, rng)
            groups["posterior_predictive"] = replay(demonstration, posterior.draws, replays, rng)
    return groups


def _draws(arrays: Mapping[str, np.ndarray], features: tuple[str, ...]) -> xr.Dataset:
    axes = ("chain", "draw", "feature")
    data = xr.Dataset({name: (axes[: values.ndim], values) for name, values in arrays.items()})
    labels = {axis: np.arange(data.sizes[axis]) for axis in axes[:2]}
    return data.assign_coords(labels | ({"feature": list(features)} if "theta" in data else {}))


def _observed(demonstration: Demonstration) -> xr.Dataset:
    log, observed = demonstration.log, log_summary(demonstration)
    if isinstance(log, StepLog):
        observed["pulled"] = ("round", log.pulled)
        if log.pairs is not None:
            observed["leader"], observed["challenger"] = (("round", x) for x in log.pairs.T)
        return observed
    observed["pulls"] = (("phase", "arm"), log.pulls)
    if log.eliminated is not None:
        observed["eliminated"] = (("phase", "arm"), log.eliminated.astype(np.int8))
    return observed.assign_coords(phase=1 + np.arange(log.phases))
