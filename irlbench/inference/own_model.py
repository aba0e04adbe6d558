"""The posterior of a user's own model, with any number of logs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from irlbench.core import (
    Demonstration,
    Effort,
    Estimate,
    Gaussian,
    InputError,
    Likelihood,
    progress,
)
from irlbench.core.caveats import Caveat
from irlbench.core.computing import computing
from irlbench.core.estimate import LogDraws
from irlbench.core.likelihood import CHECK_LEVEL
from irlbench.inference import estimates, pilot
from irlbench.inference.estimates import Budget
from irlbench.inference.modality import with_modes_checked
from irlbench.inference.outline import Log, Model, Outline, outline
from irlbench.inference.priors import summarise
from irlbench.inference.surrogate import POOR, Surrogate, surrogate
from irlbench.inference.target import make_target
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.samplers.chains import Chains

# Chains on the filter itself cost some seconds for each round.
FEW_ROUNDS = 20


def model_posterior(
    model: Model,
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
    given: Demonstration | None = None,
) -> Estimate:
    """An estimate whose `posterior` has every site. If the model was `given` a log, it is one of θ too."""
    found = outline(model, rng)
    if given is not None:
        _require_theta(found, given)
    routes, likelihoods = make_likelihoods(found, effort)
    estimate = _sample_affordably(model, found, likelihoods, budget, effort, rng)
    if estimate.status != "ok" and any(each.may_not_mix for each in likelihoods.values()):
        with suppress(InputError):
            cautious = make_likelihoods(found, effort._replace(cautious=True))[1]
            estimate = _sample_affordably(model, found, cautious, budget, effort, rng)
    estimate = replace(estimate, route=routes)
    for site, prior in found.priors.items():
        estimate = with_modes_checked(estimate, site, prior)
    if given is None or estimate.posterior is None:
        return estimate
    return replace(estimate, theta=estimate.posterior.theta.mean(axis=0))


def make_likelihoods(found: Outline, effort: Effort) -> tuple[str, dict[str, Likelihood]]:
    """Name the logs' routes, and give each one's likelihood, sought where the prior has its θ."""
    made = {
        name: log.observation.likelihood(log.typical, log.summary(), effort)
        for name, log in found.logs.items()
    }
    routes = ", ".join(dict.fromkeys(route for route, _ in made.values()))
    return routes, {name: likelihood for name, (_, likelihood) in made.items()}


def _sample_affordably(
    model: Model,
    found: Outline,
    likelihoods: dict[str, Likelihood],
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
) -> Estimate:
    """Replace each filter by expectation propagation's Gaussian likelihood.

    If that fits poorly, refit it where the posterior lies. If it still does and the logs are short,
    sample on the filter itself.
    """
    chains = {name: x for name, x in likelihoods.items() if isinstance(x, ChainLikelihood)}
    rounds = sum(each.source.rounds for each in chains.values())
    if rounds > min(FEW_ROUNDS, effort.exact_rounds):
        near = {name: found.logs[name].summary() for name in chains}
        for _ in range(2):
            local = {x: surrogate(found.logs[x], chains[x], near[x], rng) for x in chains}
            estimate = _sample(model, found, likelihoods | local, budget, rng)
            if POOR.code not in estimate.caveats or estimate.posterior is None:
                return estimate
            near = {name: _around(estimate.posterior.logs[name], near[name]) for name in chains}
        if rounds > effort.exact_rounds:
            return estimate
        progress.report("sampling on the filter itself, which takes minutes")
    return _sample(model, found, likelihoods, budget, rng)


def _around(log: LogDraws, prior: Gaussian) -> Gaussian:
    """Give a Gaussian that holds the posterior of a log's θ, with room to spare."""
    mean, factor = summarise(log.posterior["theta"].reshape(-1, len(prior.mean)))
    covariance = 4 * factor @ factor.T + 1e-6 * prior.factor @ prior.factor.T
    return Gaussian(mean, np.linalg.cholesky(covariance))


def validate(
    model: Callable[[Demonstration], object], demonstration: Demonstration, effort: Effort
) -> None:
    """Raise the `InputError` that an estimate under this model would raise, without sampling."""
    with computing():
        found = outline(partial(model, demonstration), np.random.default_rng(0))
        _require_theta(found, demonstration)
        make_likelihoods(found, effort)


def _require_theta(found: Outline, given: Demonstration) -> None:
    """A model that is to give an estimate of θ must have a site for it, and must use its log."""
    d = given.arms.d
    if "theta" not in found.prior or found.prior["theta"].shape[1:] != (d,):
        shapes = ", ".join(f"{name} {values.shape[1:]}" for name, values in found.prior.items())
        raise InputError(
            f"the model needs a site 'theta' of shape ({d},), sampled or deterministic; it has {shapes}"
        )
    observed = [log.observation.demonstration for log in found.logs.values()]
    # A model may observe a part or a view of the log, which keeps the same arms.
    if not any(
        x.arms is given.arms or np.array_equal(x.log.counts, given.log.counts) for x in observed
    ):
        raise InputError(
            "the model never calls irlbench.observe on the demonstration that it is given"
        )


def _sample(
    model: Model,
    found: Outline,
    likelihoods: dict[str, Likelihood],
    budget: Budget,
    rng: np.random.Generator,
) -> Estimate:
    shapes = {name: values.shape[1:] for name, values in found.unconstrained.items()}
    target = make_target(model, shapes, likelihoods)
    chains = Chains(pilot.pose(target, found, likelihoods, budget.chains, rng), rng)
    draws, diagnostics = chains.sample(
        *budget.lengths(any(x.may_not_mix for x in likelihoods.values()))
    )

    logs = {
        name: LogDraws(
            log.observation.with_settings(log.typical),
            likelihoods[name].pointwise(),
            draws["logs"][name],
            {key: values[None] for key, values in log.prior.items() if found.proper},
        )
        for name, log in found.logs.items()
    }
    posterior = estimates.chain_posterior(draws, found.prior if found.proper else {}, logs)
    if found.others or not found.proper:
        posterior = replace(posterior, log_prior=None)
    estimate, chances = Estimate(None, posterior), estimates.chances(target, draws)
    for name, log in found.logs.items():
        label = f"{name}: " if len(logs) > 1 else ""
        warnings = _conflict(log, logs[name]) if found.proper else ()
        # With sampled settings, the model check leaves it to this fit to judge a log's noise.
        level = CHECK_LEVEL if logs[name].demonstration.recorded else estimates.UNLIKELY_LEVEL
        if chances.get(name, 1.0) < level:
            warnings += (estimates.UNLIKELY,)
        if isinstance(stand_in := likelihoods[name], Surrogate) and stand_in.is_poor(logs[name]):
            estimate = estimate.unconverged(Caveat.of(POOR, label))
        estimate = estimates.resting_on(estimate, likelihoods[name], label)
        estimate = estimate.warning(*(Caveat.of(warning, label) for warning in warnings))
    return estimates.judged(estimate, diagnostics)


def _conflict(log: Log, draws: LogDraws) -> tuple[str, ...]:
    """θ's prior has no density of its own here, so the distance from its centre stands in."""
    mean, factor = log.summary()
    posterior, prior = (
        -np.linalg.norm((theta - mean) @ np.linalg.inv(factor).T, axis=-1)
        for theta in (draws.posterior["theta"], log.prior["theta"])
    )
    return estimates.conflict(posterior, prior)
