"""One posterior for all the groups of a log, whose θ are drawn from a population."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import numpyro
import numpyro.distributions as dist

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Mismatch,
    Posterior,
    Unsupported,
)
from irlbench.core.arrays import Floats
from irlbench.core.estimate import LOG
from irlbench.core.streams import stream
from irlbench.inference import priors
from irlbench.inference.averaging import definite
from irlbench.inference.checks import check
from irlbench.inference.estimates import Budget
from irlbench.inference.fit import fit
from irlbench.inference.observe import observe
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.likelihoods.chain.source import PRIOR_SCALE

# Of the groups around the population's θ, over the prior's own spread. Near zero, chains mix slowly.
SPREAD = (-0.9, 0.6)
MOST_GROUPS = 200
LEFT_OUT = "the population leaves out what does not fit its learner"


def population_model(groups: Mapping[str, Demonstration], prior: dist.Distribution) -> None:
    """Under a bounded prior, the groups scatter on the real line."""
    onto, scales = dist.biject_to(prior.support), priors.unconstrained_summary(prior).spread
    if isinstance(prior, UnknownScale):
        scales = scales * numpyro.sample(PRIOR_SCALE, dist.LogNormal(*prior.log_scale))
        prior = dist.Normal(prior.mean, scales).to_event(1)
    population = numpyro.sample("population", prior)
    spread = numpyro.sample("spread", dist.LogNormal(*SPREAD))
    scatter = dist.Normal(onto.inv(population), spread * scales).expand([len(groups), len(scales)])
    theta = numpyro.deterministic("groups", onto(numpyro.sample("free", scatter.to_event(2))))
    for index, (name, demonstration) in enumerate(groups.items()):
        observe(name, demonstration, theta[index])


def pooled_posterior(
    demonstration: Demonstration, assumed: Assumptions, budget: Budget, effort: Effort
) -> Estimate:
    """This group's part of it, with the `population`'s θ and the groups' `spread`."""
    if demonstration.sessions:
        raise Unsupported("pool=true cannot go with sessions, which already share their settings")
    if not 1 < len(demonstration.peers) <= MOST_GROUPS:
        raise Unsupported(
            f"pool=true needs a log with from 2 to {MOST_GROUPS} groups in a column `group`"
        )
    joint = _joint(demonstration.peers, demonstration.view, assumed, budget, effort)
    name, posterior = _site(demonstration), joint.posterior
    assert posterior is not None
    if name not in posterior.logs:
        raise Unsupported("this group could not be fitted, so it is no part of the population")
    log, d = posterior.logs[name], demonstration.arms.d

    def own(shared: Mapping[str, Floats], given: Mapping[str, Floats]) -> dict[str, Floats]:
        return {**given, "theta": given["theta"][..., :d]} | {
            x: shared[x] for x in ("population", "spread")
        }

    draws, prior = own(posterior.draws, log.posterior), own(posterior.prior, log.prior)
    mine = Posterior(draws, prior, posterior.sample_stats, logs={LOG: log})
    detail = f"pooled over {len(posterior.logs)} groups" + (
        "; approximate" if joint.approximate else ""
    )
    detail += "".join(f"; {x}" for x in joint.detail.split("; ") if x.startswith(LEFT_OUT))
    return replace(joint, theta=mine.theta.mean(axis=0), posterior=mine, detail=detail)


@lru_cache(maxsize=1)
def _joint(
    peers: tuple[Demonstration, ...],
    view: str,
    assumed: Assumptions,
    budget: Budget,
    effort: Effort,
) -> Estimate:
    """It has one stream, so that every group, in any process, gets the same posterior."""
    rng, groups, left_out = stream(0, "population"), {}, []
    noise = {} if assumed.noise_prior is None else {"noise_sd": assumed.noise_prior}
    for peer in peers:
        try:
            groups[_site(peer)] = _checked(peer.seen_as(view).with_settings(noise), assumed, rng)
        except (Mismatch, Unsupported):
            left_out.append(_site(peer))
    if len(groups) < 2:
        raise Unsupported("pool=true needs at least two groups that the learner can have made")
    longest = max(groups.values(), key=lambda each: each.log.rounds)
    prior = priors.prior_of(longest, assumed)
    if not longest.learner.fixing_scale(longest):  # Then the settings' own freedom does as well.
        prior = priors.unscaled(prior)
    priors.unconstrained_summary(prior)  # before the model is traced
    found = fit(partial(population_model, groups, prior), Assumptions(), budget, effort, rng)
    if not left_out:
        return found
    return found.noting(f"{LEFT_OUT}: {', '.join(left_out)[:200]}")


def _checked(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> Demonstration:
    if not demonstration.recorded:
        return demonstration
    found = definite(demonstration)
    with suppress(Unsupported):
        check(found, assumed, rng)
    return found


def _site(demonstration: Demonstration) -> str:
    return f"group {demonstration.notes.get('group')}"
