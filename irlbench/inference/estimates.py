"""From draws to an `Estimate`, with the status and the warnings that they earn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution
from scipy.special import chdtrc

from irlbench.core import Estimate, Likelihood, Posterior
from irlbench.core.arrays import Floats
from irlbench.core.caveats import Caveat
from irlbench.core.estimate import LogDraws
from irlbench.inference.priors import PRIOR_DRAWS, log_density, sample_prior
from irlbench.inference.target import ModelTarget
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.samplers.convergence import diagnose, shortfall
from irlbench.samplers.targets import Draws

PRIOR_CONFLICT = Caveat(
    "prior_conflict",
    "the posterior lies far in the tail of the prior: check the prior's scale, and the learner's "
    "settings, which fix the scale of θ",
)
# A true log needs so much noise by chance at most this often.
UNLIKELY_LEVEL = 1e-4
UNLIKELY = Caveat("unlikely_noise", "the log is very unlikely under this prior and noise_sd")
# Chains that may not mix get this many times the least draws, before a cautious likelihood is tried.
PATIENCE = 4
# For each chain of a mixture's part, however improbable it is.
LEAST_DRAWS = 25


class Budget(NamedTuple):
    """`draws` is the least a chain. It grows up to `max_draws`, until the chains converge."""

    chains: int = 4
    draws: int = 250
    max_draws: int = 8000

    def for_share(self, probability: float) -> "Budget":
        """That of a mixture's part."""
        return self._replace(draws=max(math.ceil(probability * self.draws), LEAST_DRAWS))

    def lengths(self, may_not_mix: bool) -> tuple[int, int]:
        """The least and the most draws a chain."""
        return self.draws, min(
            PATIENCE * self.draws, self.max_draws
        ) if may_not_mix else self.max_draws


def chances(target: ModelTarget, draws: Draws) -> dict[str, float]:
    """For each log, how often a replicated run's noise would be larger than the noise that it needs."""
    return {
        name: float(chdtrc(max(np.sum(target.hidden[name].real), 1), chi_squared).mean())
        for name, chi_squared in draws["chi_squared"].items()
    }


def chain_posterior(
    draws: Draws, prior: Mapping[str, Floats], logs: Mapping[str, LogDraws]
) -> Posterior:
    """The draws of the reflective kernel. `prior` has one draw a row."""
    log_priors = draws["log_priors"]
    theta_alone = "theta" in log_priors and set(log_priors) <= {"theta", "noise_sd"}
    return Posterior(
        draws["latent"] | draws["deterministic"],
        {name: values[None] for name, values in prior.items()},
        draws["statistics"],
        np.atleast_3d(log_priors["theta"]).sum(axis=2) if theta_alone else None,
        log_priors=log_priors,
        log_likelihoods=draws["log_likelihoods"],
        logs=logs,
    )


def judged(estimate: Estimate, diagnostics: dict[str, float]) -> Estimate:
    """The estimate, with the diagnostics of its chains and the status that these earn."""
    estimate, reason = replace(estimate, diagnostics=diagnostics), shortfall(diagnostics)
    return estimate if reason is None else estimate.unconverged(reason)


def mixed(parts: Sequence[Estimate], shares: Floats, rng: np.random.Generator) -> Estimate:
    """Give the first estimate, with the others' draws of θ in their shares of its rows, at random places."""
    first, *others = (each.posterior for each in parts if each.posterior is not None)
    theta = first.draws["theta"].copy()
    rows = theta.reshape(-1, theta.shape[-1])
    owners = np.searchsorted(shares.cumsum()[:-1], (rng.permutation(len(rows)) + 0.5) / len(rows))
    for index, posterior in enumerate(others, 1):
        own = np.flatnonzero(owners == index)
        rows[own] = rng.choice(posterior.theta, len(own), replace=len(own) > len(posterior.theta))
    posterior = replace(first, draws={**first.draws, "theta": theta}, log_prior=None)
    return replace(parts[0], theta=rows.mean(axis=0), posterior=posterior, approximate=True)


def resting_on(estimate: Estimate, likelihood: Likelihood, label: str = "") -> Estimate:
    """The estimate, with all that its likelihood has to say. A `label` starts each remark."""
    estimate = replace(estimate, approximate=estimate.approximate or likelihood.approximate)
    if likelihood.detail:
        estimate = estimate.noting(label + likelihood.detail)
    if likelihood.failure:
        estimate = estimate.unconverged(label + likelihood.failure)
    return estimate.warning(*(Caveat.of(warning, label) for warning in likelihood.warnings))


def conflict(log_prior: Floats, of_prior_draws: Floats) -> tuple[str, ...]:
    """A warning, if most draws of the posterior are less likely a priori than any of the prior's."""
    return (PRIOR_CONFLICT,) if np.median(log_prior) < np.min(of_prior_draws) else ()


def conflict_with(prior: Distribution, log_prior: Floats, prior_draws: Floats) -> tuple[str, ...]:
    """As `conflict`, for θ's own prior. One whose scale is unknown makes no claim of θ's length."""
    if isinstance(prior, UnknownScale):
        return ()
    return conflict(log_prior, log_density(prior, prior_draws))


def approximate_estimate(
    draws: Mapping[str, Floats],
    prior: Distribution,
    rng: np.random.Generator,
    detail: str,
    effective: float | None = None,
) -> Estimate:
    """From draws of `theta`, settings and statistics. They are chains, unless `effective` counts them."""
    theta, prior_draws = np.asarray(draws["theta"]), sample_prior(prior, rng, 1, PRIOR_DRAWS)
    log_prior = np.asarray(prior.log_prob(theta))
    statistics = {
        name: np.asarray(draws[name]) for name in ("diverging", "n_steps") if name in draws
    }
    sites = {name: np.asarray(x) for name, x in draws.items() if name not in statistics}
    posterior = Posterior(
        sites, {"theta": prior_draws}, statistics, log_prior, effective is not None
    )
    warnings = conflict_with(prior, log_prior, prior_draws)
    found = Estimate(posterior.theta.mean(axis=0), posterior, "ok", detail, True, warnings=warnings)
    if effective is None:
        return judged(found, diagnose([theta]))
    return replace(found, diagnostics={"ess_bulk": float(effective)})
