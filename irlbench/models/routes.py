"""The route to the posterior, by the kind of likelihood that the learner hands over."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Gaussian,
    Likelihood,
    NoLikelihood,
    Unsupported,
)
from irlbench.core.estimate import LogDraws
from irlbench.models.abc import abc_posterior
from irlbench.models.estimates import Budget, approximate_estimate, resting_on
from irlbench.models.hidden import WalledLikelihood
from irlbench.models.observe import cannot_sample
from irlbench.models.own_model import model_posterior
from irlbench.models.plain_model import LOG, PlainModel
from irlbench.samplers.convergence import MIN_ESS
from irlbench.samplers.importance import resample

SIMULATIONS = 4000
# Importance sampling proposes this many times the draws that it keeps.
CANDIDATES = 20


def posterior(
    demonstration: Demonstration,
    assumed: Assumptions,
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
) -> Estimate:
    """Where no likelihood applies, simulation takes over, and the estimate says why."""
    if assumed.model is not None:
        return model_posterior(
            partial(assumed.model, demonstration), budget, effort, rng, demonstration
        )
    plain = PlainModel.of(demonstration, assumed)
    try:
        return _of_plain_model(plain, budget, effort, rng)
    except NoLikelihood as reason:
        if demonstration.oracle is not None or plain.noise_prior is not None:
            raise Unsupported(
                f"the oracle and an unknown noise level need a likelihood: {reason}"
            ) from reason
        found = abc_posterior(demonstration, plain.prior, SIMULATIONS, budget[:2], rng)
        return replace(found, detail=f"{found.detail} ({reason})")


def _of_plain_model(
    plain: PlainModel, budget: Budget, effort: Effort, rng: np.random.Generator
) -> Estimate:
    likelihood, demonstration = plain.likelihood(effort), plain.demonstration
    if plain.noise_prior is not None and "noise_sd" not in likelihood.free:
        raise Unsupported(cannot_sample("noise_sd", likelihood, demonstration))
    if isinstance(likelihood, WalledLikelihood):
        found = plain.posterior(likelihood, budget, rng)
        if found.status == "ok" or effort.cautious or not likelihood.may_not_mix:
            return found
        return _of_plain_model(plain, budget, effort._replace(cautious=True), rng)
    if demonstration.oracle is not None:
        raise Unsupported(
            f"the route for this log of {demonstration.learner.name} cannot use the oracle"
        )
    if likelihood.approximation is None or plain.noise_prior is not None:
        return model_posterior(plain.run, budget, effort, rng, demonstration)
    return _by_importance(plain, likelihood, likelihood.approximation, budget, rng)


def _by_importance(
    plain: PlainModel,
    likelihood: Likelihood,
    proposal: Gaussian,
    budget: Budget,
    rng: np.random.Generator,
) -> Estimate:
    count, prior = budget.chains * budget.draws, plain.prior
    u = rng.normal(size=(CANDIDATES * count, proposal.factor.shape[1]))
    theta = proposal.mean + u @ proposal.factor.T
    density = np.where(prior.support(theta), prior.log_prob(theta), -np.inf)
    density += jax.vmap(lambda row: likelihood.smooth(row, {}).sum())(theta)
    draws, effective = resample(theta, density + (u**2).sum(axis=1) / 2, budget[:2], rng)
    found = approximate_estimate({"theta": draws}, prior, rng, "", min(effective, count))
    assert found.posterior is not None
    log = LogDraws(
        plain.demonstration, likelihood.pointwise(), found.posterior.draws, found.posterior.prior
    )
    found = resting_on(
        replace(found, posterior=replace(found.posterior, logs={LOG: log})), likelihood
    )
    if effective < min(MIN_ESS, count):
        return found.unconverged(
            f"the prior leaves only {effective:.0f} effective draws of the approximation"
        )
    return found
