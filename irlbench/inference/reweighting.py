"""Importance weights that take expectation propagation's draws to a prior that is not Gaussian."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats
from irlbench.core.settings import SPARE_SPREAD
from irlbench.inference import priors
from irlbench.inference.local import LocalLikelihood
from irlbench.samplers.importance import Weighted, resample

# For a prior, this many times the draws are weighed, if they are not more numbers than this.
OVERSAMPLING, MOST_ENTRIES = 20, 20_000_000
# The Gaussian that stands in for the prior is moved, at most so often, until this share counts.
REFITS, ENOUGH = 3, 0.2


class Draws(NamedTuple):
    """Draws of θ and the settings, one a row, of which so many are `effective`."""

    theta: Floats
    values: Mapping[str, Floats]
    effective: float
    log_evidence: float

    @classmethod
    def shuffled(
        cls, parts: list["Draws"], count: int, log_evidence: float, rng: np.random.Generator
    ) -> "Draws":
        """Take so many rows from equal parts, which are worth as much as the worst of them."""
        theta = np.vstack([each.theta for each in parts])
        rows = rng.permutation(len(theta))[:count]
        values = {k: np.concatenate([x.values[k] for x in parts])[rows] for k in parts[0].values}
        return cls(theta[rows], values, len(parts) * min(x.effective for x in parts), log_evidence)


def log_prior(prior: Distribution, theta: Floats) -> Floats:
    """Give the log density of θ with its spare intercepts, which is −∞ outside the prior's support."""
    own, spare = np.split(theta, prior.shape(), axis=-1)
    return priors.log_density(prior, own) + spare_log_prior(spare)


def spare_log_prior(spare: Floats) -> Floats:
    """Give the log density of the spare intercepts."""
    terms = (spare / SPARE_SPREAD) ** 2 / 2 + np.log(SPARE_SPREAD * (2 * np.pi) ** 0.5)
    return -terms.sum(axis=-1)


def under_prior(
    local: LocalLikelihood,
    refit: Callable[[Gaussian, LocalLikelihood], LocalLikelihood],
    prior: Distribution,
    count: int,
    rng: np.random.Generator,
) -> Draws:
    """Weigh many draws by the true prior. The likelihood is local, so it is refitted at their mean."""
    many = max(min(OVERSAMPLING * count, MOST_ENTRIES // len(local.middle)), count)
    for number in range(REFITS + 1):
        theta, values, stand_in = local.sample(many, rng)
        log_weights = log_prior(prior, theta) - stand_in + local.log_evidence
        if number == REFITS or not 0 < Weighted(theta, log_weights).effective < ENOUGH * many:
            break
        weights = np.exp(log_weights - log_weights.max())
        miss = weights @ theta / weights.sum() - theta.mean(axis=0)
        tilt = np.linalg.lstsq(np.atleast_2d(np.cov(theta.T)), miss)[0]
        mean, factor = local.prior
        local = refit(Gaussian(mean + factor @ np.clip(factor.T @ tilt, -3, 3), factor), local)
    rows, effective = resample(np.arange(many), log_weights, (count,), rng)
    evidence = Weighted(theta, log_weights).log_evidence
    return Draws(theta[rows], {key: x[rows] for key, x in values.items()}, effective, evidence)
