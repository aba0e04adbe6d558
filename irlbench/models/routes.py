"""The route to the posterior, by the kind of likelihood that the learner hands over."""

from dataclasses import replace
from functools import partial

import numpy as np

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    NoLikelihood,
    Unsupported,
)
from irlbench.models.abc import abc_posterior
from irlbench.models.batched import BatchedLikelihood, batched_posterior, fit, site_priors
from irlbench.models.estimates import Budget
from irlbench.models.hidden import WalledLikelihood
from irlbench.models.modality import mode_warnings
from irlbench.models.observe import cannot_sample
from irlbench.models.own_model import model_posterior
from irlbench.models.plain_model import PlainModel

SIMULATIONS = 4000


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
    identified = demonstration.learner.identified(demonstration, assumed.prior)
    if identified.learner.name != demonstration.learner.name:
        found = posterior(identified, assumed, budget, effort, rng)
        return found.noting(f"the learner is taken for {identified.learner.name}")
    demonstration = identified
    plain = PlainModel.of(demonstration, assumed)
    try:
        found = _of_plain_model(plain, budget, effort, rng)
    except NoLikelihood as reason:
        if demonstration.oracle or plain.demonstration.unknown or demonstration.offers:
            raise Unsupported(
                f"the oracle, offers and unknown settings need a likelihood: {reason}"
            ) from reason
        found = abc_posterior(demonstration, plain.prior, SIMULATIONS, budget[:2], rng)
        return replace(found, detail=f"{found.detail} ({reason})")
    for site, prior in site_priors(plain.demonstration, plain.prior).items():
        found = found.warning(*mode_warnings(site, prior))
    return found


def _of_plain_model(
    plain: PlainModel, budget: Budget, effort: Effort, rng: np.random.Generator
) -> Estimate:
    likelihood, demonstration = plain.likelihood(effort), plain.demonstration
    for key in demonstration.unknown:
        if key not in likelihood.free:
            raise Unsupported(cannot_sample(key, likelihood, demonstration))
    if isinstance(likelihood, WalledLikelihood) and demonstration.unknown.keys() <= {"noise_sd"}:
        found = plain.posterior(likelihood, budget, rng)
        if found.status == "ok" or effort.cautious or not likelihood.may_not_mix:
            return found
        return _of_plain_model(plain, budget, effort._replace(cautious=True), rng)
    if demonstration.oracle is not None:
        raise Unsupported(
            f"the route for this log of {demonstration.learner.name} cannot use the oracle"
        )
    if isinstance(likelihood, BatchedLikelihood):
        found_mode = fit(demonstration, likelihood, site_priors(demonstration, plain.prior))
        return batched_posterior(demonstration, found_mode, budget, rng)
    return model_posterior(plain.run, budget, effort, rng, demonstration)
