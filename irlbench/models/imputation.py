"""A posterior for a step-by-step log that lacks rounds, at its start or here and there. Approximate.

Lost rounds make the learner's widths differ from those that the log implies, so its walls are
blurred, and any pull may be a slip. A lost start is simulated several times over, for lengths that
the log finds likely, and the fits are pooled, as in multiple imputation (Rubin 1987).
"""

from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution
from scipy.special import softmax

from irlbench.core import Assumptions, Demonstration, Estimate, Gaussian, Mismatch, progress
from irlbench.core.arrays import Floats, padded
from irlbench.core.unknowns import SPARE
from irlbench.models import priors
from irlbench.models.batched import site_priors
from irlbench.models.estimates import Budget, approximate_estimate
from irlbench.models.logit import fit_logit
from irlbench.models.rough_fits import RoughFit, Spread, Task, rough_fit, to_real_line
from irlbench.models.widening import around
from irlbench.samplers.importance import resample

LENGTHS = (0, 3, 10, 30, 100, 300, 1000, 3000, 10_000)
IMPUTATIONS = 8
# Longer starts are not tried once one falls this far behind the best, in log evidence.
BEHIND = 15.0
# A blur that lasts is taken for one that is new in each round, so each fit is too narrow by about this.
WIDENING = 1.5
# The typical blur of a wall, as a share of its width, and the most slips that errors can explain.
BLUR, MOST_SLIPS = around("blur", 0.01), 0.2
# Sharp walls give a search no slope, so it first meets them blurred.
FIRST_BLURS = (0.3, 0.05)
LATE = "the log seems to start late. Its first rounds were simulated, so θ's intervals are rough"


class Imputed(NamedTuple):
    """A fit after so many simulated `rounds`."""

    rounds: int
    fit: RoughFit


def imputed_posterior(
    demonstration: Demonstration, assumed: Assumptions, budget: Budget, rng: np.random.Generator
) -> Estimate:
    """Raises `Mismatch` if too many pulls must be taken for slips."""
    demonstration = demonstration.learner.identified(demonstration, assumed.prior)
    named, d = site_priors(demonstration, assumed.prior), demonstration.arms.d
    draws = {key: priors.sample_prior(x, rng, priors.SUMMARY_DRAWS) for key, x in named.items()}
    prior = Spread.of(np.hstack([draws.pop(key) for key in ("theta", SPARE) if key in draws]))
    unknown = {key: Spread.of(to_real_line(key, x)) for key, x in draws.items()}

    def attempt(rounds: int, theta: Floats, blur: Spread = BLUR) -> Imputed:
        progress.report(f"tolerant: trying a start that is {rounds} rounds late")
        seen = (
            demonstration.learner.preceded(demonstration, rounds, theta, rng)
            if rounds
            else demonstration
        )
        loose = seen.learner.loosened(seen, Gaussian(prior.centre, np.diag(prior.spread)))
        slack = {"blur": blur, "explore": around("explore", loose.settings.get("explore", 0.0))}
        free = {key: each for key, each in slack.items() if key in loose.likelihood.free}
        return Imputed(
            rounds, rough_fit(Task(loose.likelihood, prior, free | unknown, False), theta, rng)
        )

    guess = padded(fit_logit(demonstration).weights, prior.centre.shape)
    guess *= d**0.5 / (np.linalg.norm(guess / prior.spread) or 1.0)
    # This also refuses at once a learner that cannot make up for lost rounds.
    demonstration.learner.preceded(demonstration, 1, guess, rng)
    for blur in FIRST_BLURS:
        guess = attempt(0, guess, Spread(np.log(blur), np.array(0.01))).fit.theta.mean(axis=0)
    tried = [attempt(0, guess)]
    for rounds in LENGTHS[1:]:
        best = max(tried, key=lambda each: each.fit.log_evidence).fit
        if (
            tried[-1].fit.log_evidence < best.log_evidence - BEHIND
            or rounds > 30 * demonstration.log.rounds
        ):
            break
        tried.append(attempt(rounds, best.theta.mean(axis=0)))
    pooled = []
    for pick in rng.choice(len(tried), IMPUTATIONS, p=_weights(tried, demonstration.log.rounds)):
        rounds, fit = tried[pick]
        if rounds:
            rounds, fit = attempt(int(rounds * 3 ** rng.uniform(-0.5, 0.5)), rng.choice(fit.theta))
        pooled.append(Imputed(rounds, fit))
    return _pooled(demonstration, pooled, prior, named["theta"], budget, rng)


def _weights(fits: list[Imputed], seen: int) -> Floats:
    """Tempered, since each rests on one simulated start. One much longer than the log is unlikely."""
    levels = [each.fit.log_evidence / 2 - np.log1p(each.rounds / seen) for each in fits]
    return softmax(np.maximum(levels, -1e300))


def _pooled(
    demonstration: Demonstration,
    fits: list[Imputed],
    stand_in: Spread,
    prior: Distribution,
    budget: Budget,
    rng: np.random.Generator,
) -> Estimate:
    d, weights = demonstration.arms.d, _weights(fits, demonstration.log.rounds)
    best = fits[int(weights.argmax())]
    slips = np.median(best.fit.settings.get("explore", 0.0)) - (
        getattr(demonstration.learner, "explore", 0) or 0
    )
    if slips > MOST_SLIPS and "explore" not in demonstration.unknown:
        raise Mismatch(
            f"{slips:.0%} of the pulls disagree with the best fit: too many for lost rows"
        )
    theta = np.vstack([each.fit.theta[:, :d] for each in fits])
    shares = np.repeat(weights, len(best.fit.theta))
    centre = shares @ theta / shares.sum()
    theta = centre + WIDENING * (theta - centre)
    # The fits took the prior for a Gaussian.
    scores = (theta - stand_in.centre[:d]) / stand_in.spread[:d]
    correction = np.minimum(np.asarray(prior.log_prob(theta)) + (scores**2).sum(axis=1) / 2, 1e300)
    correction = np.where(prior.support(theta), correction, -np.inf)
    if not np.isfinite(correction).any():
        raise Mismatch("the log points to a θ outside the prior's support")
    draws, effective = resample(theta, np.log(shares + 1e-300) + correction, budget[:2], rng)
    detail = "approximate: a filter that allows for lost rounds, with its intervals widened by half"
    found = approximate_estimate(
        {"theta": draws}, prior, rng, detail, min(effective, draws[..., 0].size)
    )
    late = int(weights @ [each.rounds for each in fits])
    return found.warning(LATE) if late >= LENGTHS[2] else found
