"""What a posterior tells the owner of a log."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import eigh

from irlbench.core import Demonstration, Estimate, PhaseLog, Posterior
from irlbench.evaluation.answers import answers, require_posterior

# A direction is unidentified if it keeps this share of the prior's standard deviation.
KEEPS_PRIOR = 0.7
ARMS_LISTED = 10
SHORTER_LOGS = 3


def summarise_posterior(demonstration: Demonstration, estimate: Estimate) -> dict[str, Any]:
    """The likely best arms, the directions that stay unknown, and the shape of the log."""
    found, log = answers(demonstration, estimate), demonstration.log
    order = np.lexsort([found.gap_mean, -found.probability_best])[:ARMS_LISTED]
    columns = {
        "probability best": found.probability_best,
        "gap": found.gap_mean,
        "low": found.gap_low,
        "high": found.gap_high,
    }
    result = {
        "best_arms": [
            {"arm": found.arms[row]} | {k: v[row] for k, v in columns.items()} for row in order
        ],
        "unidentified": _unidentified(require_posterior(estimate), demonstration.arms.features),
    }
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
    """The posterior's spread on a few first parts of the log, and on all of it."""
    log = demonstration.log
    if isinstance(log, PhaseLog):
        lengths = np.linspace(1, log.phases, SHORTER_LOGS + 1).astype(int)
    else:
        lengths = (
            np.geomspace(min(2 * len(demonstration.arms), log.rounds), log.rounds, SHORTER_LOGS + 1)
            .round()
            .astype(int)
        )
    shorter = [replace(demonstration, log=log.first(length)) for length in np.unique(lengths)[:-1]]
    pairs = [*((each, estimate(each)) for each in shorter), (demonstration, whole)]
    return [
        {"rounds": each.log.rounds, "spread": np.sqrt(found.posterior.theta.var(axis=0).sum())}
        for each, found in pairs
        if found.status == "ok" and found.posterior is not None
    ]


def _unidentified(posterior: Posterior, features: tuple[str, ...]) -> list[dict[str, Any]]:
    d = len(features)
    prior = (
        np.cov(posterior.prior["theta"].reshape(-1, d).T)
        if "theta" in posterior.prior
        else np.eye(d) / d
    )
    prior = np.atleast_2d(prior) + 1e-12 * np.eye(d)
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
