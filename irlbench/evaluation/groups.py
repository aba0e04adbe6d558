"""A posterior and all that goes with it, as ArviZ's labelled groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from irlbench.core import Demonstration, Estimate, Likelihood, Posterior
from irlbench.core.arrays import Floats
from irlbench.core.computing import computing
from irlbench.core.estimate import WARNING_SEPARATOR, LogDraws
from irlbench.core.offers import MAX_OFFERS
from irlbench.core.version import VERSION
from irlbench.evaluation.answers import answers, require_posterior
from irlbench.evaluation.predictive import log_data, replay
from irlbench.samplers.convergence import bulk_ess

# The log likelihood is computed for this many draws at a time, so that one compilation serves all.
BATCH = 48
JITTER = 1e-9
ORDERS_TRIED = 20
Groups = dict[str, xr.Dataset]


def posterior_groups(
    demonstration: Demonstration, estimate: Estimate, replays: int, rng: np.random.Generator
) -> Groups:
    """Those of `model_groups`, and what the posterior says of the arms."""
    posterior = require_posterior(estimate)
    if not posterior.logs:
        given = [
            {k: x[k] for k in ("theta", "noise_sd") if k in x}
            for x in (posterior.draws, posterior.prior)
        ]
        posterior = replace(posterior, logs={"log": LogDraws(demonstration, None, *given)})
    groups = model_groups(replace(estimate, posterior=posterior), replays, rng)
    if demonstration.offers is not None and len(demonstration.arms) > MAX_OFFERS:
        return groups
    found = answers(demonstration, estimate)
    per_arm = {
        name: ("arm", getattr(found, name))
        for name in ("probability_best", "gap_mean", "gap_low", "gap_high")
    }
    groups["answers"] = xr.Dataset(per_arm, {"arm": list(found.arms)}).assign(
        information_gain=found.information_gain
    )
    return groups


def model_groups(estimate: Estimate, replays: int, rng: np.random.Generator) -> Groups:
    """With several logs, each one's name starts those of its arrays."""
    posterior = require_posterior(estimate)
    named = {log.demonstration.features for log in posterior.logs.values()}
    features = named.pop() if len(named) == 1 else ()
    order = (
        _honest_order(posterior, estimate.diagnostics.get("ess_bulk"))
        if posterior.independent
        else None
    )
    labelled = partial(_labelled, features=features, order=order)
    log_priors = posterior.log_priors
    if not log_priors and posterior.log_prior is not None:
        log_priors = {"theta": posterior.log_prior}
    groups = {
        "posterior": labelled(posterior.draws),
        "sample_stats": labelled(posterior.sample_stats),
        "log_prior": labelled(log_priors),
        "log_likelihood": labelled(posterior.log_likelihoods),
        "prior": _labelled(posterior.prior, features, None),
    }
    for name, log in posterior.logs.items():
        prefix = f"{_plain(name)}_" if len(posterior.logs) > 1 else ""
        for group, data in _log_groups(name, log, replays, rng, labelled).items():
            own = [*data.dims, *(() if group == "log_likelihood" else data.data_vars)]
            names = {
                key: f"{prefix}{key}" for key in own if prefix and key not in ("chain", "draw")
            }
            groups[group] = groups.get(group, xr.Dataset()).merge(data.rename(names))
    groups["posterior"].attrs = {
        "inference_library": "irlbench",
        "inference_library_version": VERSION,
        "status": estimate.status,
        "detail": estimate.detail,
        "approximate": int(estimate.approximate),
        **({} if estimate.rests_on is None else {"rests_on": estimate.rests_on}),
        "independent_draws": int(posterior.independent),
        "warnings": WARNING_SEPARATOR.join(estimate.warnings),
    }
    return {name: data for name, data in groups.items() if data.data_vars}


def _log_groups(
    name: str,
    log: LogDraws,
    replays: int,
    rng: np.random.Generator,
    labelled: Callable[[Mapping[str, Floats]], xr.Dataset],
) -> Groups:
    demonstration, arms = log.demonstration, log.demonstration.arms
    labels = {"arm": list(arms.ids), "feature": list(arms.features)}
    groups = {
        "observed_data": log_data(demonstration),
        "constant_data": xr.Dataset({"arms": (("arm", "feature"), arms.vectors)}, labels),
    }
    with computing():
        draws = log.posterior["theta"][..., 0].size if "theta" in log.posterior else 0
        if log.likelihood is not None and log.likelihood.affords(draws):
            terms, unit = _pointwise(log.likelihood, log.posterior), log.likelihood.unit
            data = labelled({name: terms}).rename({f"{_plain(name)}_dim_0": unit})
            groups["log_likelihood"] = data.assign_coords({unit: 1 + np.arange(terms.shape[2])})
        if replays and log.prior:
            groups["prior_predictive"] = replay(demonstration, log.prior, replays, rng)
        if replays and (log.prior or log.likelihood):
            groups["posterior_predictive"] = replay(demonstration, log.posterior, replays, rng)
    return groups


def _pointwise(likelihood: Likelihood, draws: Mapping[str, Floats]) -> Floats:
    shape = draws["theta"].shape[:2]
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    count, parts = len(flat["theta"]), []
    for start in range(0, count, BATCH):
        batch = {
            name: np.take(x, range(start, start + BATCH), 0, mode="clip")
            for name, x in flat.items()
        }
        parts.append(likelihood.terms(batch.pop("theta"), batch))
    terms = np.concatenate(parts)[:count].reshape(*shape, -1)
    # ArviZ 1.x refuses a term that is the same in every draw, as that of a certain decision is.
    return terms - JITTER * np.random.default_rng(0).random(terms.shape)


def _honest_order(posterior: Posterior, effective: float | None) -> Floats:
    """For resampled draws: with its copies side by side, ArviZ's ESS counts a point once."""
    theta, rng = posterior.theta, np.random.default_rng(0)
    point = np.unique(theta, axis=0, return_inverse=True)[1].ravel()
    if effective is None or effective >= len(theta):
        return np.arange(len(theta))
    orders = [
        np.argsort(rng.permutation(len(theta))[point], kind="stable") for _ in range(ORDERS_TRIED)
    ]
    return min(orders, key=lambda order: bulk_ess(theta[order][None]).max())


def _labelled(
    arrays: Mapping[str, Floats], features: Sequence[str], order: Floats | None
) -> xr.Dataset:
    """With an `order`, the draws become one sequence, for which ArviZ gives no R̂."""
    variables = {}
    for name, values in arrays.items():
        values = np.asarray(values)
        if order is not None:
            values = values.reshape(-1, *values.shape[2:])[order][None]
        axes = [f"{_plain(name)}_dim_{axis}" for axis in range(values.ndim - 2)]
        if name in ("theta", "population") and axes and values.shape[-1] == len(features):
            axes[-1] = "feature"
        variables[_plain(name)] = ("chain", "draw", *axes), values
    data = xr.Dataset(variables)
    labels = {axis: np.arange(size) for axis, size in data.sizes.items()}
    return data.assign_coords(labels | ({"feature": list(features)} if "feature" in labels else {}))


def _plain(name: str) -> str:
    """NetCDF takes a slash for a group."""
    return name.replace("/", "_")
