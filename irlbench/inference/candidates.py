"""The models that may have made a log, given what was stated, and the probability of each.

They start from the learner's variants: those of a preset, or every family for `auto`. Each change
to a setting that was not stated is tried in turn, and later changes build on those that pay.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from irlbench.core import Assumptions, Demonstration, Estimate, Mismatch, Unsupported, progress
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import UNKNOWN
from irlbench.core.streams import stream
from irlbench.inference import priors
from irlbench.inference.compare import (
    Candidate,
    Fitted,
    affordable_rounds,
    choices_alone,
    compare,
    probabilities,
)
from irlbench.inference.forms import weigh_forms
from irlbench.learners.parts.memory import Ridge
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.propensities import check_propensities, exploration
from irlbench.likelihoods.chain.source import PRIOR_SCALE

Change = tuple[str, object]
# Models are compared on at most this many rounds.
MOST_ROUNDS = 5000
# A named learner's rule settles these, so only `auto` tries them.
OF_ANY_LEARNER: tuple[Change, ...] = (("rewards", "binary"), ("intercept", True))
# What suits one learner's memory suits another's, so these are tried on the best learner first.
# A drift and a late start can pass for each other, so each is tried alone before it is on top.
OF_MEMORY = (
    *("rewards", "drift", "rounds_before", "rounds_before", "warm_start", "drift"),
    *("batch", "baseline", "intercept", "regularization"),
)
BATCHES = (1, 2, 4, 5, 8, 10, 16, 20, 25, 30, 32, 40, 50, 64, 100, 128, 200, 250, 256, 500, 1000)
# In log evidence: the prior odds against each change, how near the best a learner must come for its
# changes to be tried, and how far behind a changed model is given up.
PENALTY, NEAR, BEHIND = 2.0, 40.0, 3.0
# A batch may have any of many sizes, and a warm start is as likely as a late one.
PENALTIES = {"batch": PENALTY + float(np.log(len(BATCHES))), "warm_start": 0.0}


class Ranked(NamedTuple):
    """A model, with the `fitted` values of its unknown settings. The evidence includes its `log_prior`."""

    demonstration: Demonstration
    log_evidence: float
    log_prior: float
    probability: float
    fitted: Mapping[str, float]


class Variant(NamedTuple):
    """The whole log under one model, and the fit to its first choices."""

    demonstration: Demonstration
    fitted: Fitted
    log_prior: float


def ranking(demonstration: Demonstration, prior: PriorSpec = None) -> list[Ranked]:
    """Rank the models, the best first. The list is empty if the statements leave only one."""
    learner, given, demonstration = (
        demonstration.learner,
        demonstration,
        demonstration.first_session,
    )
    has_parts = learner.is_a_list or (demonstration.recorded and isinstance(learner, Maximiser))
    variants = learner.variants(demonstration) if has_parts or not learner.maximises else []
    if learner.is_a_list and not variants:
        raise Unsupported("no learner has all the stated settings")
    if not (
        variants
        or (has_parts and affordable_rounds(demonstration) and any(_changes(demonstration)))
    ):
        return []
    known = _remembered(demonstration.content, prior)
    if not known and has_parts:
        known += _Search(demonstration, prior).rank(variants or [demonstration])
    elif not known:
        forms, logs = zip(*weigh_forms(variants, prior), strict=True)
        chances = softmax(np.nan_to_num(logs))
        known += [
            Ranked(x, log, 0.0, p, {}) for x, log, p in zip(forms, logs, chances, strict=True)
        ]
    # The oracle, the peers and the notes are no part of what is remembered.
    own = ("learner", "noise_sd", "unknown", "unstated", "prior")
    return [
        each._replace(
            demonstration=replace(given, **{x: getattr(each.demonstration, x) for x in own})
        )
        for each in known
    ]


def compared_rounds(demonstration: Demonstration) -> int:
    """Count the first rounds, on which the models are ranked."""
    return min(affordable_rounds(demonstration) or MOST_ROUNDS, MOST_ROUNDS)


def with_late_drift(best: Ranked) -> list[Ranked]:
    """Give the best model with a drift too, if that could have come after the rounds that were compared."""
    own = best.demonstration
    is_longer = own.learner.maximises and own.log.rounds > compared_rounds(own)
    if not (is_longer and "drift" in dict(_changes(own))):
        return []
    drifting = replace(own.with_settings({"drift": UNKNOWN}), unstated=own.unstated)
    return [Ranked(drifting, np.nan, best.log_prior - PENALTY, 0.0, {})]


class _Search:
    """`heads` has the best form so far of each variant, and `tried` every model that was fitted."""

    def __init__(self, demonstration: Demonstration, prior: PriorSpec):
        self._learner: Any = demonstration.learner
        self._prior, self._rng = prior, stream(0, "learners")
        self._rounds = compared_rounds(demonstration)
        self._may_change = self._learner.is_a_list or affordable_rounds(demonstration) > 0
        self._heads: list[Variant] = []
        self._tried: list[Variant] = []
        self._held: dict[Estimate, Candidate] = {}

    def rank(self, variants: list[Demonstration]) -> list[Ranked]:
        if len(variants) > 1:
            variants = list(filter(self._suits_propensities, variants))
        for each in variants:
            each = each.learner.with_log_defaults(each)
            candidate = Candidate(choices_alone(each, self._rounds), Assumptions(self._prior))
            self._heads += self._fitted(each, candidate, 0.0, NEAR)
        self._tried += self._heads
        if not self._heads:
            if variants:  # Its own fit will say what is wrong.
                return [Ranked(variants[0], np.nan, 0.0, 1.0, {})]
            raise Unsupported("no learner fits both the stated settings and the propensities")
        # The best of the plain learners may be the wrong one, so the one that overtakes it is changed too.
        changed = set()
        for _ in range(2 * self._may_change):
            leader = int(np.argmax(list(map(_weight, self._heads))))
            if leader not in changed:
                changed.add(leader)
                self._change_memory(leader)
        for index in range(len(self._heads) * self._may_change):
            for change in _changes(self._heads[index].demonstration, self._learner.is_a_list):
                if change[0] not in OF_MEMORY and self._is_near(index):
                    self._try(index, change)
        order = sorted(self._tried, key=_weight, reverse=True)
        chances = probabilities([each.fitted for each in order])
        return [
            Ranked(each, fitted.log_weight, log_prior, float(chance), fitted.medians)
            for (each, fitted, log_prior), chance in zip(order, chances, strict=True)
        ]

    def _fitted(
        self, whole: Demonstration, candidate: Candidate, log_prior: float, behind: float
    ) -> list[Variant]:
        progress.report(f"comparing models: {len(self._tried)} so far")
        best = max(self._heads, key=_weight).fitted if self._heads else None
        return [Variant(whole, x, log_prior) for x in compare([candidate], self._rng, behind, best)]

    def _is_near(self, index: int) -> bool:
        return _weight(self._heads[index]) > max(map(_weight, self._heads)) - NEAR

    def _change_memory(self, leader: int) -> None:
        tried_on: dict[str, Variant] = {}
        for key in OF_MEMORY:
            old = self._heads[leader]
            if key == "rounds_before" and key not in tried_on:
                old = tried_on.get("drift", old)
            changes = dict(_changes(old.demonstration, self._learner.is_a_list))
            if key not in changes or tried_on.get(key) is old:
                continue
            tried_on[key] = old
            change = key, self._likeliest_batch(leader) if key == "batch" else changes[key]
            if self._try(leader, change, old):
                for index, head in enumerate(self._heads):
                    if index != leader and key in dict(_changes(head.demonstration, True)):
                        self._try(index, change)

    def _try(self, index: int, change: Change, old: Variant | None = None) -> bool:
        """Fit a head, or an `old` form of it, with this change, and keep whichever is the likelier."""
        head, (key, value) = self._heads[index], change
        old = old or head
        if value == old.demonstration.value_of(key):
            return False
        changed = old.demonstration.with_settings({key: value})
        if key == "rewards":
            changed = changed.learner.with_log_defaults(changed)
        changed = replace(changed, unstated=old.demonstration.unstated)
        # A fit that was given up has found no scale to hold.
        holds = key != "rewards" and self._is_near(index)
        start = self._with_held_scale(old.fitted) if holds else old.fitted.candidate
        penalty = PENALTIES.get(key, PENALTY)
        candidate = start._replace(
            demonstration=choices_alone(changed, self._rounds),
            log_prior=start.log_prior - penalty,
            guesses=old.fitted.medians,
        )
        if key == "rewards":  # Clicks bring their own prior and scale.
            candidate = candidate._replace(assumed=Assumptions(self._prior), guesses={})
        behind = min(max(map(_weight, self._heads)) - _weight(old) + BEHIND, NEAR)
        found = self._fitted(changed, candidate, old.log_prior - penalty, behind)
        if key == "explore":
            found = [x for x in found if x.fitted.log_weight_by_sweeps > _weight(old)]
        self._tried += found
        self._heads[index] = max([head, *found], key=_weight)
        return self._heads[index] is not head

    def _with_held_scale(self, fitted: Fitted) -> Candidate:
        """Hold the prior's scale at its fitted value, which spares each later search a dimension.

        The log prior makes up for the evidence that this gains.
        """
        candidate = fitted.candidate
        if (scale := fitted.medians.get(PRIOR_SCALE)) is None:
            return candidate
        prior = priors.prior_of(candidate.demonstration, candidate.assumed)
        held = candidate._replace(assumed=Assumptions(priors.scaled(prior, scale)))
        if fitted.estimate not in self._held:
            again = compare([held._replace(guesses=fitted.medians)], self._rng)[:1] or [fitted]
            log_prior = candidate.log_prior + fitted.log_weight - again[0].log_weight
            self._held[fitted.estimate] = again[0].candidate._replace(log_prior=log_prior)
        return self._held[fitted.estimate]

    def _likeliest_batch(self, index: int) -> int:
        """Try each size with the other settings held where they were fitted."""
        fitted = self._heads[index].fitted
        start = self._with_held_scale(fitted)._replace(guesses=fitted.medians, held=True)
        own = start.demonstration
        sizes = [size for size in BATCHES if 3 * size <= own.log.rounds] or [1]
        candidates = [start._replace(demonstration=own.with_settings({"batch": x})) for x in sizes]
        best = max(compare(candidates, self._rng, 0.0), key=lambda x: x.log_weight, default=fitted)
        return int(best.candidate.demonstration.value_of("batch"))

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


def _changes(demonstration: Demonstration, of_any_learner: bool = False) -> Iterator[Change]:
    """List each setting that keeps its default only because nobody stated it, with another value."""
    learner: Any = demonstration.learner
    log, offers, is_plain = (
        demonstration.step_log,
        demonstration.offers,
        demonstration.has_plain_arms,
    )
    declared, has_draw = settings_of(learner), bool(getattr(learner, "shared_draw", False))
    # Each session starts with a blank memory, and has one θ.
    is_one_run = not demonstration.sessions
    starts_late = log.numbers is not None and log.numbers[0] > np.diff(log.numbers).max(initial=1)
    has_earlier_rounds = starts_late or learner.rounds_before
    per_arm = is_plain or (offers is not None and bool(offers.context))
    applies = {
        "rewards": "noise_sd" in demonstration.unknown and (offers is not None or is_plain),
        "intercept": offers is not None and not has_draw,
        # A late start's stand-ins come from the log's own pulls, which a baseline would then explain.
        "baseline": offers is not None and (learner.warm_start or not has_earlier_rounds),
        "shared_draw": per_arm and not learner.spare_entries(demonstration),
        "explore": of_any_learner and log.propensities is None,
        "width_floor": of_any_learner,
        # No named rule forgets, and a chain that does costs many times as much.
        "discount": False,
        "batch": is_one_run and log.versions is None,
        "drift": is_one_run and offers is not None,
        "rounds_before": is_one_run and offers and log.numbers is None and _is_ridge(learner),
        "warm_start": has_earlier_rounds,
        # With no counter, a sample looks like less noise and a smaller bonus.
        "sample_rate": False,
    }
    in_use = {"baseline", *learner.values_in_use()}
    changes: list[Change] = [
        ("batch", UNKNOWN),
        ("shared_draw", not has_draw),
        ("warm_start", True),
    ]
    changes += OF_ANY_LEARNER if of_any_learner else ()
    changes += [(key, UNKNOWN) for key, x in declared.items() if x.prior and key in in_use]
    open_keys = demonstration.unstated - demonstration.unknown.keys()
    return (x for x in changes if x[0] in open_keys and applies.get(x[0], True))


def _is_ridge(learner: Maximiser) -> bool:
    return type(learner.make_memory()) is Ridge and learner.forgetting() is None


def _weight(variant: Variant) -> float:
    return variant.fitted.log_weight


@lru_cache(maxsize=256)
def _remembered(*key: Hashable) -> list[Ranked]:
    """The check, the estimate and the report all ask for the same ranking."""
    return []
