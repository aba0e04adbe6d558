"""How an estimate compares with the truth."""

import numpy as np

from irlbench.core import Estimate
from irlbench.core.arrays import Floats
from irlbench.simulation.instances import Instance


def relative_error(estimate: Floats, truth: Floats) -> float:
    """‖θ̂ − θ‖₂ / ‖θ‖₂, which is NaN when θ is zero."""
    size = float(np.linalg.norm(truth))
    return float(np.linalg.norm(estimate - truth)) / size if size else np.nan


def top_ten(guess: Floats, means: Floats) -> float:
    """The share of the ten best arms that the guess puts in its top ten. NaN for few arms."""
    if len(means) < 20:
        return np.nan
    chosen = means[np.argsort(-guess, kind="stable")[:10]]
    return float(np.mean(chosen >= np.sort(means)[-10]))


def score(estimate: Estimate, instance: Instance | None) -> dict[str, float]:
    """The errors, and for a posterior the truth's greatest distance in standard deviations."""
    if estimate.theta is None or instance is None:
        return {}
    truth = instance.theta
    error = np.abs(estimate.theta - truth)
    scores = {
        "rel_error": relative_error(estimate.theta, truth),
        "abs_error": float(np.linalg.norm(error)),
        "top_ten": top_ten(instance.arms.vectors @ estimate.theta, instance.means),
    }
    if instance.offers is not None:
        scores["top_ten"] = np.nan
    if estimate.posterior is not None:
        low, high = np.asarray(estimate.interval())
        scores["coverage_90"] = float(np.mean((low <= truth) & (truth <= high)))
        scores["max_z"] = float(np.max(error / (estimate.posterior.theta.std(axis=0) + 1e-12)))
    return scores
