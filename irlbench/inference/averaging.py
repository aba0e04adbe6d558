"""Bayesian model averaging over the candidates that a log cannot tell apart."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import jax
import numpy as np
from scipy.special import softmax

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Mismatch,
    StepLog,
    Unsupported,
)
from irlbench.core.arrays import Floats
from irlbench.core.computing import computing
from irlbench.core.likelihood import PriorSpec
from irlbench.inference.candidates import Ranked, compared_rounds, ranking, with_late_drift
from irlbench.inference.estimates import Budget, mixed
from irlbench.inference.fit import fit
from irlbench.inference.integration import Hint

# The least probable candidates are left out, until they have this probability in all.
NEGLECTED = 0.05
MOST_MIXED, LEAST_SHARE = 6, 0.005
_likeliest: WeakKeyDictionary[Demonstration, Demonstration] = WeakKeyDictionary()


def likeliest(demonstration: Demonstration, prior: PriorSpec = None) -> Demonstration:
    """Give the log under its best candidate, for what needs one definite learner."""
    ranks = ranking(demonstration, prior)
    return ranks[0].demonstration if ranks else demonstration


def definite(demonstration: Demonstration) -> Demonstration:
    """Settle on the likeliest candidate once and for all, for a model that runs many times and is traced."""
    if demonstration not in _likeliest:
        with jax.core.eval_context(), computing():
            found = likeliest(demonstration)
        if found is demonstration:
            return demonstration
        # Clicks that were inferred still fix no scale.
        _likeliest[demonstration] = replace(
            found, unstated=found.unstated & {*found.unknown, "rewards"}
        )
    return _likeliest[demonstration]


def averaged(
    demonstration: Demonstration,
    assumed: Assumptions,
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
) -> Estimate:
    """Mix the candidates' draws of θ. All else, such as the settings' draws, is the likeliest one's."""
    ranks = ranking(demonstration, assumed.prior) if assumed.model is None else []
    if not ranks:
        return fit(demonstration, assumed, budget, effort, rng)
    found = fit(ranks[0].demonstration, assumed, budget, effort, rng)
    fits = [(ranks[0], found)]
    tails = np.cumsum([each.probability for each in ranks][::-1])[::-1]
    others = ranks[1 : min(int((tails > NEGLECTED).sum()), MOST_MIXED)]
    if not any("drift" in each.demonstration.unknown for each in others):
        others += with_late_drift(ranks[0])
    for each in others:
        # Independent draws cost next to nothing, and the whole log may yet raise their share.
        own = budget if found.route == "ep" else budget.for_share(each.probability)
        # A candidate that the whole log contradicts has no weight after all.
        try:
            hint = _hint(each, ranks[0], found)
            fits.append((each, fit(each.demonstration, assumed, own, effort, rng, hint)))
        except (Mismatch, Unsupported):
            continue
    fits = [(each, estimate) for each, estimate in fits if estimate.status == "ok"]
    return _mixed(fits if found.status == "ok" else [(ranks[0], found)], demonstration, rng)


def _hint(candidate: Ranked, best: Ranked, found: Estimate) -> Hint | None:
    """A further form of the best learner may be given up behind it. One not yet fitted starts there."""
    learner = candidate.demonstration.learner
    if not learner.maximises:
        return None
    if learner.name != best.demonstration.learner.name or not (found.evidence and found.posterior):
        return Hint(candidate.fitted)
    guesses = candidate.fitted or {
        key: float(np.median(x)) for key, x in found.posterior.draws.items() if x.ndim == 2
    }
    level = found.evidence.log - found.evidence.of_particles + best.log_prior - candidate.log_prior
    return Hint(guesses, level + np.log(LEAST_SHARE))


def _mixed(
    fits: list[tuple[Ranked, Estimate]], stated: Demonstration, rng: np.random.Generator
) -> Estimate:
    shares = _shares(fits, stated) if len(fits) > 1 else np.ones(1)
    order = [x for x in np.argsort(-shares, kind="stable") if shares[x] > LEAST_SHARE]
    fits, shares = [fits[x] for x in order], shares[order] / shares[order].sum()
    if len(fits) == 1:
        changes, found = _described(fits[0][0], stated), fits[0][1]
        return found.noting(f"the log is taken for {changes}") if changes else found
    listed = (
        f"{_described(each, stated) or 'the defaults'} ({share:.0%})"
        for (each, _), share in zip(fits, shares, strict=True)
    )
    found = mixed([estimate for _, estimate in fits], shares, rng)
    return found.noting(f"a mixture, by approximate evidence, of {', '.join(listed)}")


def _shares(fits: list[tuple[Ranked, Estimate]], stated: Demonstration) -> Floats:
    """The ranking saw the first choices alone. All else in the log also weighs the forms of a learner."""
    shares, log = np.array([each.probability for each, _ in fits]), stated.log
    if isinstance(log, StepLog) and (
        log.propensities is not None or log.rounds > compared_rounds(stated)
    ):
        names = np.array([each.demonstration.learner.name for each, _ in fits])
        weights = np.array(
            [
                np.nan if (x := found.evidence) is None else x.log - x.of_particles + each.log_prior
                for each, found in fits
            ]
        )
        for name in set(names[np.isfinite(weights)]):
            own = (names == name) & np.isfinite(weights)
            shares[own] = shares[own].sum() * softmax(weights[own])
    return shares / shares.sum()


def _described(candidate: Ranked, stated: Demonstration) -> str:
    """Say how a candidate differs from what was stated or is the default."""
    own, learner = candidate.demonstration, candidate.demonstration.learner
    is_other = learner.name != stated.learner.name
    usual = type(learner)() if is_other else stated.learner
    words = [learner.name] if is_other else []
    # A form of a learner that has no parts states the settings that make it.
    changed = (
        set() if learner.maximises else {k for k, x in vars(learner).items() if x != vars(usual)[k]}
    )
    for key in sorted(
        (own.unstated | changed) - stated.unknown.keys() - {"forced", "ties", "noise_sd"}
    ):
        if key in own.unknown and key not in usual.open_settings():
            words.append(f"{key}=unknown")
        elif key not in own.unknown and (value := getattr(learner, key)) != getattr(usual, key):
            words.append(f"{key}={str(value).lower()}")
    return " ".join(words)
