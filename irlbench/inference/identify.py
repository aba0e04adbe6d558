"""Which learner made a log, for `auto` and for a preset that has several variants."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Learner,
    Mismatch,
    Unsupported,
)
from irlbench.core.caveats import Caveat
from irlbench.core.computing import computing
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import UNKNOWN
from irlbench.core.streams import stream
from irlbench.inference.compare import Candidate, Fitted, choices_alone, compare, probabilities
from irlbench.inference.estimates import Budget
from irlbench.inference.fit import fit
from irlbench.learners.stepwise.propensities import check_propensities, exploration

# Learners are compared on at most this many rounds.
MOST_ROUNDS = 5000
# Changes to the memory that `auto` tries on the best learner. Those that it keeps are tried on the others.
SHARED_CHANGES: tuple[Mapping[str, object], ...] = (
    {"rewards": "binary"},
    {"baseline": UNKNOWN},
    {"intercept": True},
    {"regularization": UNKNOWN},
)
# Changes to the choice, for each learner that has the setting and comes near the best.
OWN_CHANGES: tuple[Mapping[str, object], ...] = (
    {"shared_draw": True},
    {"width_floor": 1.0},
    {"explore": UNKNOWN},
)
BATCHES = (1, 2, 4, 5, 8, 10, 16, 20, 25, 30, 32, 40, 50, 64, 100, 128, 200, 250, 256, 500, 1000)
# In log evidence: the prior odds against each change, and how near the best a learner must come.
PENALTY, NEAR = 2.0, 40.0
SURE = 0.8
_identified: WeakKeyDictionary[Demonstration, Demonstration] = WeakKeyDictionary()


class Ranked(NamedTuple):
    """A learner in its best variant, with its `unknown` settings, their `fitted` values, and θ's `prior`.

    `probability` takes all the ranked learners as equally likely beforehand.
    """

    learner: Learner
    unknown: Mapping[str, PriorSpec]
    prior: PriorSpec
    log_evidence: float
    probability: float
    fitted: Mapping[str, float]


class Variant(NamedTuple):
    """The whole log under one learner, and the fit to its first choices."""

    demonstration: Demonstration
    fitted: Fitted


def identified(demonstration: Demonstration, prior: PriorSpec = None) -> Demonstration:
    """Give the log under one definite learner, if its own stands for several."""
    is_auto = demonstration.learner.is_a_list
    if not (is_auto or demonstration.recorded) or not (ranks := ranking(demonstration, prior)):
        return demonstration
    best, caveats = ranks[0], demonstration.caveats
    if is_auto and best.probability < SURE:
        text = (
            f"the log hardly tells {best.learner.name} ({best.probability:.0%}) from "
            f"{ranks[1].learner.name} ({ranks[1].probability:.0%}), and θ rests on the first"
        )
        caveats += (Caveat("unsure_learner", text),)
    return replace(
        demonstration, learner=best.learner, unknown=best.unknown, prior=best.prior, caveats=caveats
    )


def identified_once(demonstration: Demonstration) -> Demonstration:
    """As `identified`, for a model that runs many times and may be traced."""
    if demonstration not in _identified and demonstration.learner.variants(demonstration):
        with jax.core.eval_context(), computing():
            if (found := identified(demonstration)) is not demonstration:
                _identified[demonstration] = found
    return _identified.get(demonstration, demonstration)


def fit_identified(
    demonstration: Demonstration,
    assumed: Assumptions,
    budget: Budget,
    effort: Effort,
    rng: np.random.Generator,
) -> Estimate:
    """Fit the log under its best learner, and say which that is. A user's model finds its own."""
    own = identified(demonstration, assumed.prior) if assumed.model is None else demonstration
    found, name = fit(own, assumed, budget, effort, rng), own.learner.name
    return (
        found
        if name == demonstration.learner.name
        else found.noting(f"the learner is taken for {name}")
    )


def ranking(demonstration: Demonstration, prior: PriorSpec = None) -> list[Ranked]:
    """Rank the learners that the demonstration's stands for, the best first."""
    if not (variants := demonstration.learner.variants(demonstration)):
        if demonstration.learner.is_a_list:
            raise Unsupported("no learner has all the stated settings")
        return []
    known = _remembered(demonstration.content, prior)
    if not known:
        known += _Search(demonstration, prior).rank(variants)
    return known


class _Search:
    """It fits each variant. For `auto`, it then keeps each change that raises a learner's evidence."""

    def __init__(self, demonstration: Demonstration, prior: PriorSpec):
        self._learner: Any = demonstration.learner
        self._assumed, self._rng = Assumptions(prior), stream(0, "learners")
        self._variants: list[Variant] = []

    def rank(self, variants: list[Demonstration]) -> list[Ranked]:
        for each in filter(self._suits_propensities, variants):
            best = max(self._variants, key=_weight).fitted if self._variants else None
            self._variants += self._fitted(
                each.learner.with_log_defaults(each), 0.0, {}, best, NEAR
            )
        if not self._variants:
            raise Unsupported("no learner fits both the stated settings and the propensities")
        is_auto, changed = self._learner.is_a_list, set()
        # The best of the plain learners may be the wrong one, so the one that overtakes it is changed too.
        for _ in range(2 * is_auto):
            leader = int(np.argmax(list(map(_weight, self._variants))))
            if leader not in changed:
                changed.add(leader)
                self._improve(leader)
        best_of: dict[object, Variant] = {}
        for number, one in enumerate(sorted(self._variants, key=_weight, reverse=True)):
            best_of.setdefault(one.demonstration.learner.name if is_auto else number, one)
        chances = probabilities([each.fitted for each in best_of.values()])
        return [
            Ranked(x.learner, x.unknown, x.prior, fitted.log_weight, float(chance), fitted.medians)
            for (x, fitted), chance in zip(best_of.values(), chances, strict=True)
        ]

    def _fitted(
        self,
        demonstration: Demonstration,
        log_prior: float,
        guesses: Mapping[str, float],
        rival: Fitted | None,
        behind: float,
    ) -> list[Variant]:
        part = choices_alone(demonstration, MOST_ROUNDS)
        found = compare(
            [Candidate(part, self._assumed, log_prior, guesses)], self._rng, behind, rival
        )
        return [Variant(demonstration, each) for each in found]

    def _improve(self, leader: int) -> None:
        everyone = range(len(self._variants))
        for change in (self._likeliest_batch(self._variants[leader]), *SHARED_CHANGES):
            if self._try(leader, change):
                for index in set(everyone) - {leader}:
                    self._try(index, change)
        for change, index in product(OWN_CHANGES, everyone):
            if _weight(self._variants[index]) > max(map(_weight, self._variants)) - NEAR:
                self._try(index, change)

    def _try(self, index: int, change: Mapping[str, object]) -> bool:
        old, best = self._variants[index], max(self._variants, key=_weight)
        if not self._may_change(old.demonstration, change):
            return False
        changed, guesses = old.demonstration.with_settings(change), old.fitted.medians
        if "rewards" in change:
            changed, guesses = changed.learner.with_log_defaults(changed), {}
        behind = min(_weight(best) - _weight(old), NEAR)
        log_prior = old.fitted.candidate.log_prior - PENALTY
        tried = self._fitted(changed, log_prior, guesses, best.fitted, behind)
        self._variants[index] = max([old, *tried], key=_weight)
        return self._variants[index] is not old

    def _likeliest_batch(self, variant: Variant) -> dict[str, object]:
        """Try each size with the other settings held where they were fitted."""
        if "batch" in self._learner.stated:
            return {"batch": self._learner.batch}
        held = variant.fitted.candidate.demonstration.with_settings(variant.fitted.medians)
        sizes = [size for size in BATCHES if 3 * size <= held.log.rounds] or [1]
        candidates = [Candidate(held.with_settings({"batch": x}), self._assumed) for x in sizes]
        best = max(compare(candidates, self._rng, 0.0), key=lambda x: x.log_weight, default=None)
        return {"batch": (best or variant.fitted).candidate.demonstration.value_of("batch")}

    def _may_change(self, demonstration: Demonstration, change: Mapping[str, object]) -> bool:
        learner: Any = demonstration.learner
        ((key, value),) = change.items()
        is_settled = key in self._learner.stated or key in demonstration.unknown
        if (
            key not in {x.name for x in fields(learner)}
            or is_settled
            or getattr(learner, key) == value
        ):
            return False
        offers, is_plain = demonstration.offers, demonstration.has_plain_arms
        if key == "shared_draw":
            per_arm = offers is not None and bool(offers.context)
            return (per_arm or is_plain) and not learner.spare_entries(demonstration)
        if key == "intercept":
            return offers is not None and not getattr(learner, "shared_draw", False)
        if key == "rewards":
            return "noise_sd" in demonstration.unknown and (offers is not None or is_plain)
        if key == "explore":
            return demonstration.step_log.propensities is None
        return key != "baseline" or offers is not None

    def _suits_propensities(self, demonstration: Demonstration) -> bool:
        """Those of a learner with no noise in its scores take two values, and no other learner's do."""
        log, forced = demonstration.step_log, self._learner.forced or 0
        check_propensities(demonstration, forced)
        if log.propensities is None:
            return True
        learner: Any = demonstration.learner
        is_random = learner.make_policy().has_random_scores
        try:
            return exploration(log, np.arange(log.rounds) >= forced) is None or not is_random
        except Mismatch:
            return bool(is_random)


def _weight(variant: Variant) -> float:
    return variant.fitted.log_weight


@lru_cache(maxsize=256)
def _remembered(*key: Hashable) -> list[Ranked]:
    """The check, the estimate and the report all ask for the same ranking."""
    return []
