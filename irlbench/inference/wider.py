"""Other models of a log than the stated one, each with the odds that the log gives it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from irlbench.core import Assumptions, Demonstration, Effort, Gaussian, Unsupported, progress
from irlbench.core.arrays import Floats
from irlbench.inference.abc import distances
from irlbench.inference.compare import Candidate, Fitted, affordable_rounds, choices_alone, compare
from irlbench.inference.plan import first_likelihood
from irlbench.inference.statements import (
    Stated,
    neighbours,
    rearranged,
    with_doubted_radius,
    with_doubted_settings,
)
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.inference.wide_chains import wide_chains
from irlbench.learners.stepwise.maximiser import Maximiser, RewardLearner
from irlbench.likelihoods.chain.source import PRIOR_SCALE
from irlbench.likelihoods.hidden import WalledLikelihood

# An explanation with one more culprit needs this much more log evidence.
SIMPLER = 1.5
# An alternative this far behind the best, in log evidence, is not looked at closely.
BEHIND = 3.0
# The candidates are fitted to this many rounds, or to this share of the log if that is more.
LEAST_ROUNDS, SHARE = 2000, 0.2
# The logarithm of a wide prior's scale has the mean and the spread of a uniform one from ½ to 64.
WIDE = (1.7, 1.4)
# Under each prior, for a log with no likelihood.
SIMULATIONS = 500


class Alternative(NamedTuple):
    """Its evidence over the stated model's, its draws of θ, and the values that it prefers.

    It may have another `learner`, or a prior that is `stretch` times as wide.
    """

    log_odds: float
    theta: Floats
    settings: Mapping[str, object]
    learner: str = ""
    stretch: float | None = None


def alternatives(
    stated: Stated, has_likelihood: bool, rng: np.random.Generator
) -> list[Alternative]:
    """Weigh another prior, other settings and other learners, as far as they were stated.

    With no prior in doubt, the stated model itself is the first.
    """
    own = [] if stated.has_prior else [Alternative(0.0, stated.draws, {})]
    if has_likelihood and isinstance(stated.demonstration.learner, Maximiser):
        return own + _of_maximiser(stated, rng)
    if has_likelihood and stated.demonstration.learner.shows_pairs:
        seen = replace(stated.demonstration, oracle=None, unknown=stated.sampled)
        return own + _by_evidence(stated, seen, with_doubted_radius(stated, seen), rng)
    if not (stated.has_prior or (has_likelihood and stated.states("noise_sd"))):
        return own
    if has_likelihood:
        stretch = max(1.0, stated.stretch(stated.draws.mean(axis=0)) ** 2)
        near = Gaussian(stated.prior.centre, np.diag(stated.prior.spread * stretch))
        seen = replace(stated.demonstration, oracle=None)
        likelihood = first_likelihood(seen, near, Effort(exact_rounds=0, cautious=True))[1]
        if isinstance(likelihood, WalledLikelihood):
            return own + _among_walls(stated, likelihood, rng)
    return own or _by_simulation(stated, rng)


def _of_maximiser(stated: Stated, rng: np.random.Generator) -> list[Alternative]:
    own: Any = stated.demonstration.learner
    if not (most_rounds := affordable_rounds(stated.demonstration)):
        raise Unsupported(f"with {len(stated.prior.spread)} entries of θ, it would take too long")
    forced = own.forced or 0
    rounds = forced + max(LEAST_ROUNDS, int(SHARE * (stated.demonstration.log.rounds - forced)))
    seen = choices_alone(stated.demonstration, min(rounds, most_rounds))
    seen = replace(seen, unknown=stated.sampled)
    others = []
    # A learner of no rule is never wrong, though one with the right rule would fit better.
    if isinstance(own, RewardLearner):
        others += [*with_doubted_settings(stated, seen), *rearranged(stated, seen)]
        others += neighbours(seen) if stated.has_learner else []
    return _by_evidence(stated, seen, others, rng)


def _by_evidence(
    stated: Stated, seen: Demonstration, others: list[Demonstration], rng: np.random.Generator
) -> list[Alternative]:
    if not (others or stated.has_prior):
        return []
    gaussian = dist.Normal(*stated.prior).to_event(1)
    priors = [gaussian, *[UnknownScale(gaussian, WIDE)] * stated.has_prior]
    guesses = {key: seen.value_of(key) for key in stated.sampled} | {PRIOR_SCALE: 1.0}
    first = compare([Candidate(seen, Assumptions(x), 0.0, guesses) for x in priors], rng)
    if len(first) < len(priors):
        raise Unsupported("expectation propagation broke down")
    base, best, found = first[0], first[0], []
    for wide in first[1:]:
        theta, log_odds = wide.draws["theta"], wide.log_weight - base.log_weight
        found.append(Alternative(log_odds, theta, {}, stretch=stated.stretch(theta)))
        # The others have the wide prior too only if it is worth a second culprit.
        best = wide if log_odds > SIMPLER else base
    candidates = [Candidate(x, best.candidate.assumed, 0.0, best.medians) for x in others]
    progress.report("doubting the settings and the learner")
    for each in compare(candidates, rng, BEHIND, best):
        log_odds = each.log_weight - base.log_weight
        if each.candidate.demonstration.learner.name == seen.learner.name:
            log_odds = each.log_weight_by_sweeps - base.log_weight_by_sweeps
        found.append(_alternative(stated, each, log_odds))
    return found


def _alternative(stated: Stated, fitted: Fitted, log_odds: float) -> Alternative:
    other, own = fitted.candidate.demonstration, stated.demonstration.learner
    theta, medians = fitted.draws["theta"], fitted.medians
    if type(other.learner) is not type(own):
        preferred = {key: x for key, x in medians.items() if key in vars(other.learner)}
        return Alternative(log_odds, theta, preferred, other.learner.name)
    changed = {
        k: x for k, x in vars(other.learner).items() if x != vars(own)[k] and k not in medians
    }
    doubted = {key: medians[key] for key in other.unknown if key not in stated.sampled}
    return Alternative(log_odds, theta, changed | doubted)


def _by_simulation(stated: Stated, rng: np.random.Generator) -> list[Alternative]:
    """Weigh a wide prior by how often each prior's runs come near the log."""
    scales = np.append(np.ones(SIMULATIONS), rng.lognormal(*WIDE, SIMULATIONS))
    scores = scales[:, None] * rng.normal(size=(len(scales), len(stated.prior.centre)))
    theta = stated.prior.centre + stated.prior.spread * scores
    misses = np.concatenate(
        [distances(stated.demonstration, part, {}, rng) for part in np.split(theta, 2)]
    )
    nearest = np.argsort(misses)[: SIMULATIONS // 10]
    wide = nearest[nearest >= SIMULATIONS]
    draws = theta[wide if len(wide) else nearest]
    log_odds = float(np.log((len(wide) + 0.5) / (len(nearest) - len(wide) + 0.5)))
    return [Alternative(log_odds, draws, {}, stretch=stated.stretch(draws))]


def _among_walls(
    stated: Stated, likelihood: WalledLikelihood, rng: np.random.Generator
) -> list[Alternative]:
    """Weigh both the noise and the prior by one run of the exact sampler."""
    progress.report("doubting the noise and the prior")
    found = wide_chains(stated.demonstration, likelihood, stated.prior, rng)
    others = []
    if stated.has_prior:
        stretch = stated.stretch(found.theta)
        others.append(Alternative(found.prior_odds, found.theta, {}, stretch=stretch))
    if stated.states("noise_sd"):
        log_odds = found.noise_odds + max(found.prior_odds, 0.0) * stated.has_prior
        noise = {"noise_sd": float(np.median(found.noise_sd))}
        others.append(Alternative(log_odds, found.theta, noise))
    return others
