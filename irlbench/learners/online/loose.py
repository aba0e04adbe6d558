"""The filter's likelihood for a wider model: of the choices alone, in a part of the log."""

from dataclasses import replace

import numpy as np

from irlbench.core import Arms, Demonstration, StepLog
from irlbench.core.likelihood import Loose
from irlbench.learners.online.likelihood import REPEATS, FilterLikelihood, filter_likelihood
from irlbench.learners.online.rule import OnlineRule

# It takes this many rounds, or this share of the log if that is more.
LEAST_ROUNDS, SHARE = 2000, 0.2
# Beyond this many fixed arms, those that were never pulled are left out.
MOST_ARMS = 50
# Where the same walls come up again and again, the filter counts each meeting anew, and its log
# odds are worth about those of this many rounds.
TRUSTED_ROUNDS = 250
WIDTHS = ("alpha", "scale", "temperature")


def loose_filter(learner: OnlineRule, demonstration: Demonstration) -> Loose:
    """Propensities are left out, since learners of different kinds give them different measures."""
    log, forced = demonstration.step_log, learner.forced or 0
    length = forced + max(LEAST_ROUNDS, int(SHARE * (log.rounds - forced)))
    log = replace(log.first(length), propensities=None)
    part = replace(demonstration, log=log, peers=())
    if log.offers is None and log.n_arms > MOST_ARMS:
        # One arm that lost every round stays, so that each pull has a rival.
        rows = np.union1d(log.pulled, log.counts.argmin())
        arms = Arms(part.arms.vectors[rows], features=part.features)
        pulled = StepLog(np.searchsorted(rows, log.pulled), len(rows))
        part = replace(part, arms=arms, log=pulled, oracle=None)
    likelihood = filter_likelihood(learner, part)
    if learner.adds_bonus:
        likelihood = replace(likelihood, free=(*likelihood.free, "blur"))
    loose = _anchored(learner, likelihood)
    if REPEATS not in likelihood.warnings:
        return loose
    # A filter that is too narrow is surprised by true pulls, and would take them for exploration.
    settings = {key: x for key, x in loose.settings.items() if x or key != "explore"}
    trust = min(1.0, TRUSTED_ROUNDS / log.rounds)
    # On plain arms that is so strong that any neighbour that may explore would win.
    is_plain = np.array_equal(part.arms.vectors, np.eye(len(part.arms)))
    forgiving = ("explore",) if is_plain and trust < 1 and "explore" not in settings else ()
    return loose._replace(settings=settings, trust=trust, forgiving=forgiving)


def _anchored(learner: OnlineRule, likelihood: FilterLikelihood) -> Loose:
    settings = {"noise_sd": 0.0} | {
        key: x for key, x in likelihood.stated.items() if x or key == "explore"
    }
    has_unit = settings.pop("baseline", None) is not None or learner.adapts
    if learner.rewards == "binary":
        del settings["noise_sd"]
    if has_unit or learner.rewards == "binary":
        return Loose(likelihood, settings)
    for key in WIDTHS:
        if key in settings:
            return Loose(likelihood, settings, (key, settings.pop(key)))
    if learner.adds_bonus or learner.perturbs:
        return Loose(likelihood, settings, ("norm_bound", vars(learner).get("norm_bound", 1.0)))
    return Loose(likelihood, settings, ("noise_sd", settings.pop("noise_sd")))
