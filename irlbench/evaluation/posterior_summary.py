"""What a posterior tells the owner of a log."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import eigh

from irlbench.core import Assumptions, Demonstration, Estimate, PhaseLog, Posterior
from irlbench.core.arrays import Floats
from irlbench.evaluation.answers import answers, require_posterior
from irlbench.evaluation.directions import contrast, fitted_log, leads, leads_with_direction, unit
from irlbench.evaluation.learners import inferred_settings

# A direction is unidentified if it keeps this share of the prior's standard deviation.
KEEPS_PRIOR = 0.7
ARMS_LISTED = 10
SHORTER_LOGS = 3


def summarise_posterior(
    demonstration: Demonstration, estimate: Estimate, assumed: Assumptions
) -> dict[str, Any]:
    """What drives the choices, the settings and, of fixed arms, the best ones and what stays unknown."""
    posterior, found = require_posterior(estimate), dict[str, Any]()
    found["settings"] = inferred_settings(
        posterior, None if estimate.rests_on else contrast(demonstration)
    )
    if leads_with_direction(demonstration):
        found["drivers"] = _drivers(demonstration, estimate)
    if "population" in posterior.draws and "spread" in posterior.draws:
        found["population"] = _population(demonstration, posterior, bool(estimate.rests_on))
    if demonstration.offers is None:
        return found | _of_fixed_arms(demonstration, estimate, assumed)
    return found


def _drivers(demonstration: Demonstration, estimate: Estimate) -> list[dict[str, Any]]:
    """Each feature's weight times its spread among a round's offers, over the spread of their means."""
    rows, draws = leads(demonstration), require_posterior(estimate).theta @ contrast(demonstration)
    second = rows.T @ rows / len(rows)
    effects = draws * np.sqrt(np.diag(second))
    effects /= np.sqrt(np.einsum("ni,ij,nj->n", draws, second, draws))[:, None] + 1e-300
    mean, (low, high) = effects.mean(axis=0), np.quantile(effects, [0.05, 0.95], axis=0)
    return [
        {"feature": demonstration.features[x], "effect": mean[x], "low": low[x], "high": high[x]}
        for x in np.argsort(-abs(mean))[:ARMS_LISTED]
        if high[x] > low[x] or mean[x]
    ]


def _population(
    demonstration: Demonstration, posterior: Posterior, has_scale: bool
) -> list[dict[str, Any]]:
    draws = posterior.draws["population"].reshape(-1, demonstration.arms.d)
    draws = draws if has_scale else unit(draws @ contrast(demonstration))
    columns = {"mean": draws.mean(axis=0)}
    columns |= dict(zip(("low", "high"), np.quantile(draws, [0.05, 0.95], axis=0), strict=True))
    return [
        {"feature": name} | {key: values[index] for key, values in columns.items()}
        for index, name in enumerate(demonstration.features)
    ]


def _of_fixed_arms(
    demonstration: Demonstration, estimate: Estimate, assumed: Assumptions
) -> dict[str, Any]:
    posterior, log, result = require_posterior(estimate), demonstration.log, dict[str, Any]()
    if estimate.rests_on:
        result["unidentified"] = _unidentified(
            posterior, demonstration.features, _prior_covariance(demonstration, posterior, assumed)
        )
    else:
        posterior = Posterior({"theta": unit(posterior.draws["theta"] @ contrast(demonstration))})
    found = answers(demonstration, replace(estimate, posterior=posterior))
    order = np.lexsort([found.gap_mean, -found.probability_best])[:ARMS_LISTED]
    columns = {
        "probability best": found.probability_best,
        "gap": found.gap_mean,
        "low": found.gap_low,
        "high": found.gap_high,
    }
    result["best_arms"] = [
        {"arm": found.arms[row]} | {k: v[row] for k, v in columns.items()} for row in order
    ]
    if isinstance(log, PhaseLog) and log.eliminated is not None:
        return result | {"survivors": log.survived.sum(axis=1)}
    return {
        **result,
        "pulls": {
            demonstration.arms.ids[row]: log.counts[row]
            for row in np.sort(np.argsort(-log.counts)[:25])
        },
    }


def growth(
    demonstration: Demonstration, whole: Estimate, estimate: Callable[[Demonstration], Estimate]
) -> list[dict[str, float]]:
    """The posterior's spread on a few first parts of the log, and on all of it.

    It is that of θ's direction, where the result leads with that. All that was inferred beside θ is held
    where the whole log puts it, since a short part would leave it loose, and be slow to fit.
    """
    log, turned = demonstration.log, leads_with_direction(demonstration) or not whole.rests_on
    if isinstance(log, PhaseLog):
        lengths = np.linspace(1, log.phases, SHORTER_LOGS + 1).astype(int)
    else:
        first = (
            2 * len(demonstration.arms)
            if demonstration.offers is None
            else 5 * demonstration.arms.d
        )
        lengths = (
            np.geomspace(min(first, log.rounds), log.rounds, SHORTER_LOGS + 1).round().astype(int)
        )
    held = _held(demonstration, whole)
    parts = [replace(held, log=log.first(length)) for length in np.unique(lengths)]
    pairs = [(each, estimate(each)) for each in parts]
    lines = []
    for each, found in pairs:
        if found.status == "ok" and found.posterior is not None:
            draws = found.posterior.theta
            draws = unit(draws @ contrast(demonstration)) if turned else draws
            spread = np.sqrt(draws.var(axis=0).sum())
            lines.append({"rounds": each.log.rounds, "spread": spread, "of_direction": turned})
    return lines


def _held(demonstration: Demonstration, whole: Estimate) -> Demonstration:
    """Give the log under its likeliest model, with the settings and the prior's scale as fitted."""
    from irlbench.inference import priors

    posterior, fitted = require_posterior(whole), fitted_log(demonstration, whole)
    medians = {
        x: float(np.median(posterior.draws[x])) for x in fitted.unknown if x in posterior.draws
    }
    prior = priors.prior_of(fitted, Assumptions())
    spec = fitted.prior
    if prior is not priors.unscaled(prior):
        spreads = priors.gaussian_summary(prior).spreads
        # A power of 2 is near enough, and lets logs share a compilation.
        scale = 2 ** np.round(
            np.log2(np.median(np.sqrt(((posterior.theta / spreads) ** 2).mean(axis=1))))
        )
        spec = f"Normal(0, {(scale * spreads).tolist()})"
    return replace(fitted.with_settings(medians), prior=spec, recorded=False, peers=(), sessions=())


def _prior_covariance(
    demonstration: Demonstration, posterior: Posterior, assumed: Assumptions
) -> Floats:
    """A prior whose scale is unknown is very wide. What counts is its spread at the posterior's scale."""
    from irlbench.inference import priors

    d = demonstration.arms.d
    if assumed.model is None:
        prior = priors.prior_of(demonstration, assumed)
        if prior is not priors.unscaled(prior):
            variances = priors.gaussian_summary(prior).spreads ** 2
            return np.diag(variances * np.mean(posterior.theta**2 / variances))
    if "theta" not in posterior.prior:
        return np.eye(d) / d
    return np.atleast_2d(np.cov(posterior.prior["theta"].reshape(-1, d).T)) + 1e-12 * np.eye(d)


def _unidentified(
    posterior: Posterior, features: tuple[str, ...], prior: Floats
) -> list[dict[str, Any]]:
    ratios, axes = eigh(np.atleast_2d(np.cov(posterior.theta.T)), prior)
    found = []
    for ratio, axis in zip(np.sqrt(np.maximum(ratios, 0)), axes.T, strict=True):
        axis = axis / np.linalg.norm(axis) * np.sign(axis[abs(axis).argmax()])
        terms = [
            f"{axis[x]:+.2f} {features[x]}" for x in np.argsort(-abs(axis)) if abs(axis[x]) >= 0.1
        ]
        if ratio >= KEEPS_PRIOR:
            found.append(
                {
                    "direction": " ".join(terms).removeprefix("+"),
                    "share of the prior's spread": ratio,
                }
            )
    return found[::-1]
