"""Learners ranked by their evidence: the chance of the choices, with θ and the settings integrated out."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from irlbench.core import Demonstration, Mismatch, Unsupported
from irlbench.core.likelihood import PriorSpec
from irlbench.learners.online.likelihood import filter_likelihood
from irlbench.learners.online.observations import check_propensities, exploration
from irlbench.learners.online.rule import OnlineRule
from irlbench.models.batched import Fit, arguments, fit, site_priors

# Learners are compared on at most this many rounds.
MOST_ROUNDS = 5000


class Candidate(NamedTuple):
    """A log under one learner, and the fit to its choices. `penalty` is the log prior odds against it."""

    demonstration: Demonstration
    fit: Fit
    penalty: float = 0.0

    @property
    def log_evidence(self) -> float:
        """By Laplace's method."""
        return self.fit.mode.log_evidence - self.penalty


def weigh(
    demonstration: Demonstration, prior: PriorSpec, near: Candidate | None = None
) -> Candidate:
    """Propensities are left out, since learners of different kinds give them different measures."""
    choices = _choices_alone(demonstration)
    likelihood = filter_likelihood(cast(OnlineRule, choices.learner), choices)
    found = fit(choices, likelihood, site_priors(choices, prior), near.fit if near else None)
    return Candidate(demonstration, found)


def log_likelihood_at(candidate: Candidate, other: Demonstration) -> float:
    """That of a variant with the same unknowns, at the candidate's mode."""
    choices = _choices_alone(other)
    likelihood = filter_likelihood(cast(OnlineRule, choices.learner), choices)
    return float(likelihood.terms(*arguments(candidate.fit.sites)).sum())


def suits_propensities(demonstration: Demonstration) -> bool:
    """Those of a learner with no noise in its scores take two values, and no other learner's do."""
    log, learner = demonstration.step_log, cast(OnlineRule, demonstration.learner)
    check_propensities(demonstration, learner.forced)
    if log.propensities is None:
        return True
    random_scores = learner.perturbs or learner.softness is not None
    try:
        return (
            exploration(log, np.arange(log.rounds) >= (learner.forced or 0)) is None
            or not random_scores
        )
    except Mismatch:
        return random_scores


def best_variant(variants: Iterable[Demonstration], prior: PriorSpec) -> Demonstration:
    """The one with the highest evidence, among those that suit the propensities."""
    suited = [each.learner.facing(each) for each in variants if suits_propensities(each)]
    if not suited:
        raise Unsupported("no learner of this kind gives such propensities")
    if len(suited) == 1:
        return suited[0]
    return max(suited, key=lambda each: weigh(each, prior).log_evidence)


def _choices_alone(demonstration: Demonstration) -> Demonstration:
    log = demonstration.step_log
    log = log.first(MOST_ROUNDS) if log.rounds > MOST_ROUNDS else log
    return replace(demonstration, log=replace(log, propensities=None))
