"""How an estimate compares with the truth."""

import numpy as np

from irlbench.core import Estimate
from irlbench.core.arrays import Floats


def relative_error(estimate: Floats, truth: Floats) -> float:
    """‖θ̂ − θ‖₂ / ‖θ‖₂, which is NaN when θ is zero."""
    size = float(np.linalg.norm(truth))
    return float(np.linalg.norm(estimate - truth)) / size if size else np.nan


def score(estimate: Estimate, truth: Floats | None) -> dict[str, float]:
    """The errors, and for a posterior the truth's greatest distance in standard deviations."""
    if estimate.theta is None or truth is None:
        return {}
    error = np.abs(estimate.theta - truth)
    scores = {
        "rel_error": relative_error(estimate.theta, truth),
        "abs_error": float(np.linalg.norm(error)),
    }
    if estimate.posterior is not None:
        low, high = np.asarray(estimate.interval())
        scores["coverage_90"] = float(np.mean((low <= truth) & (truth <= high)))
        scores["max_z"] = float(np.max(error / (estimate.posterior.theta.std(axis=0) + 1e-12)))
    return scores
