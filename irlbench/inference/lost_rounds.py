"""A posterior for a round-by-round log that lacks rounds, at its start or here and there. Approximate.

Lost rounds make the learner's widths differ from those that the log implies. So each lead is
blurred, any choice may be a slip, and on fixed arms, where such an error lasts, the noise is free to
stand in for it. A lost start is simulated several times over, for lengths that the log finds likely,
and the fits are mixed, as in multiple imputation (Rubin 1987).
"""

from dataclasses import replace

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate, Mismatch, Unsupported, progress
from irlbench.core.arrays import Floats
from irlbench.core.settings import NOISE
from irlbench.inference import priors
from irlbench.inference.averaging import likeliest
from irlbench.inference.compare import Candidate, Fitted, compare, mixture, probabilities
from irlbench.inference.estimates import Budget, approximate_estimate
from irlbench.inference.setting_priors import ScorePrior
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.search import Search
from irlbench.likelihoods.checkpoints.selection import walled_rule

LENGTHS = (3, 10, 30, 100, 300, 1000, 3000, 10_000)
IMPUTATIONS = 8
# Longer starts are not tried once one falls this far behind the best, in log evidence.
BEHIND = 15.0
# The most slips that lost rows can explain.
MOST_SLIPS = 0.2
LATE = "the log seems to start late, and its first rounds were simulated"


def lost_rounds_posterior(
    demonstration: Demonstration, assumed: Assumptions, budget: Budget, rng: np.random.Generator
) -> Estimate:
    """Raises `Mismatch` if too many pulls must be taken for slips."""
    demonstration = likeliest(demonstration, assumed.prior)
    learner, rule, seen = (
        demonstration.learner,
        walled_rule(demonstration),
        demonstration.log.rounds,
    )
    if rule is None and not isinstance(learner, Maximiser):
        raise Unsupported(f"{learner.name} cannot make up for rounds that its log lacks")
    if learner.shows_pairs and not demonstration.log.has_decisions:
        raise Unsupported("without leaders and challengers, a lost round hides all later ones")
    log = replace(demonstration.step_log, propensities=None)
    whole = replace(demonstration, log=log, oracle=None, sessions=())
    if rule is not None and not rule.perturbs and "noise_sd" not in whole.unknown:
        lasting = ScorePrior.around(whole.noise_sd, 1.0, NOISE)
        whole = replace(whole, unknown={**whole.unknown, "noise_sd": lasting})

    def attempt(rounds: int, near: Fitted | None, rough: bool = True) -> list[tuple[int, Fitted]]:
        progress.report(f"tolerant: trying a start that is {rounds} rounds late")
        longer, guesses = whole, {"blur": 0.1}
        if near is not None:
            guesses = near.medians
        if near is not None and rounds:
            longer = with_simulated_start(whole, rounds, rng.choice(near.draws["theta"]), rng)
        # A lost start that is much longer than the log is unlikely.
        candidate = Candidate(longer, assumed, -float(np.log1p(rounds / seen)), guesses)
        return [(rounds, each) for each in compare([candidate], rng, 2 * BEHIND, near, rough)]

    if not (tried := attempt(0, None)):
        raise Unsupported(f"no fit to this log of {learner.name} could be made")
    for rounds in LENGTHS:
        best = max((fitted for _, fitted in tried), key=lambda each: each.log_weight)
        if tried[-1][1].log_weight < best.log_weight - BEHIND or rounds > 30 * seen:
            break
        tried += attempt(rounds, best)
    # One simulated start may be lucky, so the imputations are drawn afresh and count alike.
    imputed: list[tuple[int, Fitted]] = []
    for pick in rng.choice(len(tried), IMPUTATIONS, p=probabilities([x for _, x in tried])):
        rounds, fitted = tried[pick]
        again = [x for x in imputed if x[0] == rounds == 0][:1]
        again = again or attempt(int(rounds * 3 ** rng.uniform(-0.5, 0.5)), fitted, rough=False)
        imputed += again or [tried[pick]]
    return _pooled(demonstration, imputed, assumed, budget, rng)


def with_simulated_start(
    demonstration: Demonstration, rounds: int, theta: Floats, rng: np.random.Generator
) -> Demonstration:
    """Put so many simulated rounds before the log, whose decisions are no evidence."""
    log, learner = demonstration.step_log, demonstration.learner
    if isinstance(learner, Search):
        short = learner.with_values({"_last_round": rounds})
        opening = short.play(demonstration.arms.vectors, theta, demonstration.noise_sd, rng).log
        pulled = np.append(np.resize(opening.pulled, rounds), log.pulled)  # type: ignore[union-attr]
        pairs = np.vstack([np.full((rounds, 2), -1), np.asarray(log.pairs)])
        return replace(demonstration, log=replace(log, pulled=pulled, pairs=pairs))
    assert isinstance(learner, Maximiser)
    # Their offers are drawn from the log's. Where its batches end is then unknown.
    rows = np.append(rng.integers(log.rounds, size=rounds), np.arange(log.rounds))
    opening = learner.replay(replace(demonstration, log=log.take(rows[:rounds])), theta, rng).log
    pulled = np.append(opening.pulled, log.pulled)  # type: ignore[union-attr]
    longer = replace(demonstration, log=replace(log.take(rows), pulled=pulled))
    forced = learner.schedule.forced_rounds(learner.rounds_of(demonstration).offers.shape[1])
    return longer.with_settings({"forced": rounds + forced, "batch": 1})


def _pooled(
    demonstration: Demonstration,
    imputed: list[tuple[int, Fitted]],
    assumed: Assumptions,
    budget: Budget,
    rng: np.random.Generator,
) -> Estimate:
    fits = [fitted for _, fitted in imputed]
    slips = min(each.medians["slips"] for each in fits)
    if slips > MOST_SLIPS:
        raise Mismatch(
            f"{slips:.0%} of the pulls disagree with the best fit: too many for lost rows"
        )
    count, even = budget.chains * budget.draws, np.full(len(fits), 1 / len(fits))
    theta = mixture([each.draws["theta"] for each in fits], even, count, rng)
    found = approximate_estimate(
        {"theta": theta.reshape(*budget[:2], -1)},
        priors.prior_of(demonstration, assumed),
        rng,
        "approximate: expectation propagation that allows for lost rounds",
        len(np.unique(theta, axis=0)),
    )
    found = replace(found, route="ep")
    if all(each.estimate.status != "ok" for each in fits):
        found = found.unconverged("no fit to the log settled")
    if np.mean([rounds for rounds, _ in imputed]) < LENGTHS[1]:
        return found
    # The simulated rounds set the learner's widths, against which θ's length is measured.
    return replace(found, rests_on="").noting(LATE)
