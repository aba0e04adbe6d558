"""`fit`: the one way from a log and its assumptions to a posterior."""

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
from irlbench.core.likelihood import ANY_ROUTE
from irlbench.core.settings import Setting
from irlbench.inference import priors
from irlbench.inference.abc import abc_posterior
from irlbench.inference.chain_posterior import ChainModel
from irlbench.inference.estimates import Budget
from irlbench.inference.integration import Hint
from irlbench.inference.levels import with_unknown_level
from irlbench.inference.modality import with_modes_checked
from irlbench.inference.observe import cannot_sample
from irlbench.inference.outline import Model
from irlbench.inference.own_model import model_posterior
from irlbench.inference.plain_model import PlainModel
from irlbench.inference.plan import Attempt, likelihood_for, plan
from irlbench.inference.setting_priors import ScorePrior
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.hidden import WalledLikelihood

SIMULATIONS = 4000
# θ's length is loose if its logarithm has this posterior spread.
LOOSE = 0.25
# For a log with errors: the share of a width by which each lead is off, and of the choices that are noise.
SLACK = {
    "blur": ScorePrior.around(0.01, 1.5, Setting("")),
    "slips": ScorePrior.around(0.02, 1.2, Setting("", high=1.0)),
}


def fit(
    subject: Demonstration | Model,
    assumed: Assumptions,
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
    hint: Hint | None = None,
) -> Estimate:
    """Try the routes of the plan in turn, on a log or on a NumPyro model with its own logs.

    The next route is tried if one has no likelihood for the log, or if it fails and has a cautious form.
    """
    if not isinstance(subject, Demonstration):
        return model_posterior(subject, budget, effort, rng)
    if assumed.model is not None:
        return model_posterior(partial(assumed.model, subject), budget, effort, rng, subject)
    model, reason = PlainModel.of(subject, assumed), ""
    effort = effort._replace(relaxed=assumed.tolerates_errors)
    unknown_scale = isinstance(model.prior, UnknownScale)
    attempts = plan(model.demonstration, effort._replace(unknown_scale=unknown_scale))
    for number, attempt in enumerate(attempts):
        try:
            found = _attempt(attempt, model, assumed, budget, effort, rng, hint)
        except NoLikelihood as error:
            reason = reason or str(error)
            continue
        if attempt.only_if_loose and not _is_loose(found):
            continue
        if attempt.route == "abc" and effort.route == ANY_ROUTE:
            reason = (
                reason or f"irlbench has no likelihood for the decisions of {subject.learner.name}"
            )
            found = replace(found, detail=f"{found.detail} ({reason})")
        if found.status == "ok" or not any(later.cautious for later in attempts[number + 1 :]):
            if unknown_scale and subject.learner.ignores_level:
                found = with_unknown_level(found, rng)
            return replace(found, route=attempt.route)
    raise Unsupported(f"no route can take this log: {reason}")


def _is_loose(found: Estimate) -> bool:
    if found.status != "ok" or found.posterior is None:
        return False
    theta = found.posterior.theta
    return bool(np.log(np.linalg.norm(theta, axis=1)).std() > LOOSE)


def _attempt(
    attempt: Attempt,
    model: PlainModel,
    assumed: Assumptions,
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
    hint: Hint | None,
) -> Estimate:
    demonstration = model.demonstration
    if attempt.route == "abc":
        return abc_posterior(demonstration, model.prior, SIMULATIONS, budget[:2], rng)
    likelihood = likelihood_for(attempt, demonstration, model.near(), effort)
    for key in demonstration.unknown:
        if key not in likelihood.free:
            raise Unsupported(cannot_sample(key, likelihood, demonstration))
    if isinstance(likelihood, WalledLikelihood):
        found = model.posterior(likelihood, budget, rng)
    elif demonstration.oracle is not None:
        name = demonstration.learner.name
        raise Unsupported(f"the route for this log of {name} cannot use the oracle")
    elif isinstance(likelihood, ChainLikelihood):
        extra = SLACK if assumed.tolerates_errors else {}
        found = ChainModel(demonstration, likelihood, model.prior, extra).posterior(
            budget, hint, rng
        )
        if (
            found.status != "ok"
            and hint is None
            and priors.exact_gaussian(priors.unscaled(model.prior)) is None
        ):
            # Weights fail where the prior shapes many entries of θ, and chains do not. They take
            # the Gaussian likelihood alone, since on the filter they would need many minutes.
            found = model_posterior(
                model.run, budget, effort._replace(exact_rounds=0), rng, demonstration
            )
    else:
        found = model_posterior(model.run, budget, effort, rng, demonstration)
    for site, prior in model.stated_priors().items():
        found = with_modes_checked(found, site, prior)
    return found
