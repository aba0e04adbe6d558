"""Two corrections of expectation propagation's draws by importance weights.

One is for a prior that is not Gaussian. The other is for a likelihood that is not, as where the
same offers recur: it weighs by the filter, which holds θ fixed and so assumes no shape in θ.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution, biject_to

from irlbench.core import Gaussian, progress
from irlbench.core.arrays import Floats
from irlbench.core.settings import SPARE_SPREAD
from irlbench.inference import priors
from irlbench.inference.local import LocalLikelihood
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.samplers.importance import Weighted, adaptive_importance

# For a prior, this many times the draws are weighed, if they are not more numbers than this.
OVERSAMPLING, MOST_ENTRIES = 20, 20_000_000
# The Gaussian that stands in for the prior is moved, at most so often, until this share counts.
REFITS, ENOUGH = 3, 0.2
# For the filter: the share of the draws that should be effective, the multiplications that may be
# spent, the fewest points that are tried, and how much wider than the Gaussian the first proposal is.
EFFECTIVE_SHARE, MOST_WORK, LEAST_POINTS, FIRST_WIDTH = 0.4, 2e10, 384, 1.5


class WeightedDraws(NamedTuple):
    """Draws of θ and the settings, one a row. The mean of their weights is the evidence."""

    theta: Floats
    values: Mapping[str, Floats]
    log_weights: Floats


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
) -> tuple[LocalLikelihood, WeightedDraws]:
    """Weigh many draws by the true prior. The likelihood is local, so it is refitted at their mean."""
    count = max(min(OVERSAMPLING * count, MOST_ENTRIES // len(local.middle)), count)
    for number in range(REFITS + 1):
        theta, values, stand_in = local.sample(count, rng)
        log_weights = log_prior(prior, theta) - stand_in + local.log_evidence
        if number == REFITS or not 0 < Weighted(theta, log_weights).effective < ENOUGH * count:
            break
        weights = np.exp(log_weights - log_weights.max())
        miss = weights @ theta / weights.sum() - theta.mean(axis=0)
        tilt = np.linalg.lstsq(np.atleast_2d(np.cov(theta.T)), miss)[0]
        mean, factor = local.prior
        local = refit(Gaussian(mean + factor @ np.clip(factor.T @ tilt, -3, 3), factor), local)
    return local, WeightedDraws(theta, values, log_weights)


def under_filter(
    local: LocalLikelihood,
    likelihood: ChainLikelihood,
    prior: Distribution,
    count: int,
    most: int,
    rng: np.random.Generator,
) -> WeightedDraws:
    """Adapt proposals that start from the local posterior, until enough of `count` draws are effective.

    They are made in the settings' scores, and in θ over its unit or, if it has bounds, on the real line.
    """
    source, own, (d,) = likelihood.source, local.settings.priors, prior.shape()
    low, high = priors.support_bounds(prior)
    onto, is_bounded = biject_to(prior.support), np.isfinite([low, high]).any()
    most = min(most, max(int(MOST_WORK / (source.rounds * source.filter_cost)), LEAST_POINTS))

    def unpacked(points: Floats) -> tuple[Floats, dict[str, Floats], Floats]:
        """Give θ, the settings, and the log density of the prior at the points."""
        scores, theta = np.split(points, [len(own)], axis=1)
        values = {key: x.value(scores[:, i]) for i, (key, x) in enumerate(own.items())}
        density = sum(x.log_density(scores[:, i]) for i, x in enumerate(own.values()))
        if is_bounded:
            line, spare = np.split(theta, [theta.shape[1] - source.d + d], axis=1)
            theta = np.hstack([value := onto(line), spare])
            density += np.asarray(onto.log_abs_det_jacobian(line, value))
        else:
            unit = local.unit_at(values) * np.ones(len(points))
            theta, density = theta * unit[:, None], density + source.d * np.log(unit)
        return theta, values, density + log_prior(prior, theta)

    def log_density(points: Floats) -> Floats:
        progress.report("weighing values of θ by the filter")
        theta, values, density = unpacked(points)
        total = density + likelihood.terms(theta, values).sum(axis=1)
        return np.nan_to_num(total, nan=-np.inf, neginf=-np.inf)

    theta, values, _ = local.sample(priors.PRIOR_DRAWS, rng)
    if is_bounded:
        # A draw outside the bounds is reflected into them.
        inside = np.minimum(theta[:, :d], 2 * high - theta[:, :d])
        inside = np.maximum(inside, 2 * low - inside).clip(low + 1e-9, high - 1e-9)
        theta = np.hstack([np.nan_to_num(onto.inv(inside)), theta[:, d:]])
    else:
        theta = theta / np.reshape(local.unit_at(values), (-1, 1))
    start = np.column_stack([*(x.score(values[key]) for key, x in own.items()), theta])
    factor = np.linalg.cholesky(np.atleast_2d(np.cov(start.T)))
    first, wanted = (
        Gaussian(start.mean(axis=0), FIRST_WIDTH * factor),
        min(EFFECTIVE_SHARE * count, most / 3),
    )
    points, log_weights = adaptive_importance(log_density, first, wanted, most, rng)
    return WeightedDraws(*unpacked(points)[:2], log_weights)
