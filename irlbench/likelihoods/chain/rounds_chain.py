"""The chain of a log whose learner is made of parts."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from irlbench.core import Demonstration, NoLikelihood, Unsupported
from irlbench.core.arrays import Array, Bools, Floats, Ints, Scalar, padded
from irlbench.learners.parts import Parts
from irlbench.learners.parts.bonuses import OwnBonus
from irlbench.learners.parts.memory import NoRule
from irlbench.learners.parts.perturbations import BetaDraw
from irlbench.learners.parts.policy import Policy
from irlbench.learners.parts.schedule import History
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.propensities import check_propensities
from irlbench.likelihoods.chain.arrays import (
    LAPSE,
    TIED,
    Chain,
    Choices,
    Steps,
    bridge_to_the_end,
    interleaved,
)
from irlbench.likelihoods.chain.limits import most_rounds
from irlbench.likelihoods.chain.observations import (
    geometry,
    observed_choices,
    passes_needed,
    tie_winners,
)
from irlbench.likelihoods.chain.source import BONUS_FACTOR, PRIOR_SCALE, ChainSource, Linearisation
from irlbench.likelihoods.chain.stand_ins import StandIns, Weights
from irlbench.likelihoods.chain.unroll import Expected, Pulls, Unrolled, unroll

# The error of a logged propensity's log odds: from rounding alone, and where the chain itself only
# approximates them, as for a perturbation or adaptive steps.
ROUNDING_ERROR, MODEL_ERROR = 0.02, 0.2
# The chance that a logged propensity is wrong, and its density then.
ODD_PROPENSITY, ODD_DENSITY = 0.01, 0.1
LEAST_ROUNDS = 100
FLOORED = (
    "irlbench cannot invert a softmax whose chances have a floor, as with Vowpal Wabbit's --softmax "
    "and --epsilon together; estimator=logit assumes no learner"
)


class RoundsChain(ChainSource):
    """Of a very long log of fixed arms, it takes the start. `seen` is what each of its rounds shows.

    `spread` is that of θ's prior, in which a drift is measured.
    """

    def __init__(self, demonstration: Demonstration, learner: Maximiser, spread: Floats):
        check_propensities(demonstration, learner.forced)
        self._learner, self._has_offers = learner, demonstration.offers is not None
        self._noise_sd = float(demonstration.noise_sd)
        memory, policy, _ = self.parts({})
        if policy.floors and (policy.explore or "explore" in demonstration.unknown):
            raise Unsupported(FLOORED)
        part = replace(demonstration, log=demonstration.step_log.first(self._length(demonstration)))
        self.laid_out = learner.rounds_of(part)
        uses_odds = "explore" not in demonstration.unknown
        _check_history(part, learner, policy)
        self._stand_ins = StandIns(part, learner, self.laid_out)
        self.has_rough_bonus = self._stand_ins.any and policy.bonus is not None
        seen = observed_choices(policy, part.step_log, self.laid_out, uses_odds)
        self.seen = seen._replace(chose=seen.chose & self._stand_ins.usable)
        slots, self.d = self.laid_out.offers.shape[1:]
        self.rounds, self.passes = part.log.rounds, passes_needed(policy, slots, self.d)
        self._ignores_rewards = memory.is_linear and not isinstance(policy.perturbation, BetaDraw)
        self.is_linear = self._ignores_rewards and not learner.has_clicks
        recurs, explores = offers_recur(part), policy.explore or "explore" in demonstration.unknown
        self.has_narrow_sites = recurs or bool(explores and np.isnan(self.seen.led).any())
        is_hidden = recurs and bool(explores) and not policy.has_random_scores
        # Of these pulls, only a draw can say whether they explored.
        self.lone_pulls = self.seen.chose & np.isnan(self.seen.led) & (is_hidden and _is_lone(part))

        numbers, offers = np.arange(self.rounds), self.laid_out.offers
        self._features = offers[numbers % len(offers), self.seen.slot]
        self._basis, self._normals = geometry(self.laid_out, self.seen)
        versions = part.step_log.versions
        batch = learner.batch if versions is None else int((versions == versions[0]).sum())
        self._wins_tie = tie_winners(self.seen, policy.ties, batch)
        self.choice_count = int(self.seen.chose.sum())
        self.feature_sizes = np.maximum(offers.max(axis=(0, 1)), -offers.min(axis=(0, 1)))
        rivals, size = self._normals.shape[1:]
        self.filter_cost = (size + 4) * self.d**2 + 3 * self.passes * rivals * size**2
        learnt = np.maximum.accumulate(np.where(self.laid_out.updates, numbers + 1, 0))
        has_rule, earlier = not isinstance(memory, NoRule), len(self._stand_ins.levels)
        self._events = interleaved(np.append(0, learnt[:-1]) + earlier if has_rule else numbers + 1)
        self._start = np.zeros(self.d) + getattr(memory, "first_estimate", 0.0)
        self._spread, self._bridge = np.zeros(0), np.zeros((0, 2))
        if learner.drift or not has_rule:
            remaining = History.of(part.step_log).remaining()
            self._spread = padded(spread[: self.d], (self.d,))
            self._bridge = bridge_to_the_end(np.append(np.ones(earlier), remaining))
            self._start = np.append(np.zeros(self.d * has_rule), self._start)
        self._pulls = Pulls(
            self.laid_out,
            self.laid_out.was_forced | (self._stand_ins.any and learner.forced is None),
            self.seen.slot,
            self._basis[: 1 if policy.perturbation is None else None],
        )
        self._remembered: tuple[object, tuple[Array, Unrolled]] | None = None

    def _length(self, demonstration: Demonstration) -> int:
        log, parts = demonstration.step_log, self.parts({})
        slots = log.n_arms if log.offers is None else log.offers.arms.shape[1]
        d = demonstration.arms.d + self._learner.spare_entries(demonstration)
        forgets = parts.memory.discount is not None or parts.memory.adapts
        # The start of a log tells little of where a θ that drifts has ended.
        is_needed_whole = log.offers is not None or bool(self._learner.drift)
        most = most_rounds(d, slots, is_needed_whole, forgets)
        if most < log.rounds and (is_needed_whole or most < LEAST_ROUNDS):
            raise (Unsupported if is_needed_whole else NoLikelihood)(
                f"with {slots} offers a round and {d} features, expectation propagation takes at most "
                f"{most:,} rounds, and the log has {log.rounds:,}; use its start, or fewer features"
            )
        return most

    def parts(self, values: Mapping[str, Scalar]) -> Parts:
        """Make the learner's parts, with these values of its unknown settings."""
        own = {
            key: x
            for key, x in values.items()
            if key not in ("blur", "slips", PRIOR_SCALE, BONUS_FACTOR)
        }
        return self._learner.parts(self._noise_sd, self._has_offers, own)

    def with_leaders(self, rounds: Ints, has_led: Floats) -> Self:
        """Give the same chain, knowing of these rounds whether the pull led or explored."""
        twin, led = copy(self), self.seen.led.copy()
        led[rounds] = has_led
        twin.seen = self.seen._replace(led=led)
        return twin

    def unit(self, values: Mapping[str, Scalar]) -> Scalar:
        _, policy, reward = self.parts(values)
        if policy.multiplier is not None and self.parts({}).policy.multiplier:
            return policy.multiplier
        if policy.temperature is not None:
            return policy.temperature
        has_own_unit = policy.multiplier is None and (policy.bonus or policy.perturbation)
        return 1.0 if has_own_unit or self._learner.has_clicks else reward.noise_sd

    def chain(self, values: Mapping[str, Scalar], at: Linearisation) -> Chain:
        return self.chain_and_bonus(values, at)[0]

    def chain_and_bonus(
        self, values: Mapping[str, Scalar], at: Linearisation
    ) -> tuple[Chain, "Array | None"]:
        """Give the chain, and what the learner added to each offer's score."""
        parts, seen = self.parts(values), self.seen
        policy, weights = parts.policy, self._stand_ins.weights(values)
        expected, slope, offset = self._expected(parts, at)
        gains, found = self._unrolled(parts, expected, weights)
        multiplier = 1.0 if policy.multiplier is None else policy.multiplier
        zeros, rows = np.zeros(self.rounds), np.arange(self.rounds)
        variance = found.variance if parts.memory.adapts else expected.variance
        steps = Steps(
            self._features,
            found.gain,
            found.kept,
            found.stretch * slope,
            found.stretch * offset + found.shift,
            found.stretch**2 * variance,
            np.zeros((0, self.d)) if found.extra_variance is None else found.extra_variance,
            self._bridge,
        )
        steps = self._stand_ins.steps(steps, weights, gains)

        bonus: Any = None
        offsets, blur = np.zeros(seen.rivals.shape), zeros
        if found.bonus is not None:
            bonus = values.get(BONUS_FACTOR, 1.0) * multiplier * found.bonus
            offsets = bonus[rows, seen.leader][:, None] - bonus[rows[:, None], seen.rivals]
            blur = values.get("blur", 0.0) * bonus[rows, seen.leader]
        size = self._basis.shape[1]
        noise = np.zeros((0, size, size)) if found.perturbation is None else found.perturbation
        choices = Choices(
            self._basis,
            self._normals,
            offsets,
            seen.rivals >= 0,
            self._wins_tie,
            multiplier**2 * noise,
            blur,
            *self._mixture(policy.explore, values.get("slips", LAPSE)),
            seen.rival_odds,
            seen.pull_odds,
            np.zeros(0) if policy.temperature is None else np.ones(1) * policy.temperature,
            TIED * parts.reward.noise_sd,
            MODEL_ERROR if policy.perturbation or parts.memory.adapts else ROUNDING_ERROR,
        )
        spread = parts.reward.drift * at.prior_scale * self._spread
        return Chain(steps, choices, self._events, self._start, spread), bonus

    def _expected(self, parts: Parts, at: Linearisation) -> tuple[Expected, Array, Array]:
        """Give the rewards' moments, and the slope and the offset of their mean in x · θ."""
        seen, zeros, reward = self.seen, np.zeros(self.rounds), parts.reward
        if self.is_linear:
            plain = zeros, zeros + reward.noise_sd**2, zeros, zeros, np.zeros((self.rounds, 2))
            return Expected(*plain), zeros + 1, zeros + reward.baseline
        linear = at.theta @ self._features.T
        means, variances, slopes = reward.moments(linear)
        slope = (slopes + 0 * means).mean(axis=0)
        # The mean of 1/p, given a pull, is one over the mean of p beforehand.
        guessed = 1 / seen.offer_count if at.chances is None or seen.has_odds else at.chances
        propensity = np.where(np.isnan(seen.propensity), guessed, seen.propensity)
        importance = np.where(seen.chose, 1 / (propensity * seen.offer_count + LAPSE), 1.0)
        variance = (variances + 0 * means).mean(axis=0)
        extremes, explore = np.column_stack([importance] * 2), parts.policy.explore
        if not parts.policy.has_random_scores:
            unsure = (seen.chose & np.isnan(seen.propensity))[:, None]
            chances = explore + (1 - explore) * np.outer(seen.offer_count, [1, 0]) + LAPSE
            extremes = unsure / chances + ~unsure * extremes
        expected = Expected(means.mean(axis=0), variance, means.var(axis=0), importance, extremes)
        return expected, slope, expected.mean - slope * linear.mean(axis=0)

    def _unrolled(
        self, parts: Parts, expected: Expected, weights: Weights
    ) -> tuple[Array, Unrolled]:
        """With a multiplier of 1, so that the last result serves again for most changes of setting."""
        policy = parts.policy.with_multiplier(1.0)
        own = parts.memory, policy.bonus, policy.perturbation
        reads_noise = isinstance(policy.bonus, OwnBonus) or any(
            getattr(each, "radius", None) for each in own
        )
        arguments = (*own, parts.reward.noise_sd if reads_noise else 1.0)
        leaves = jax.tree.leaves((arguments, weights))
        if not self._ignores_rewards or any(isinstance(x, jax.core.Tracer) for x in leaves):
            return unroll(arguments, self._pulls, expected, weights)
        key = [float(np.sum(x)) for x in leaves]
        if self._remembered is None or self._remembered[0] != key:
            blank = jax.tree.map(lambda x: np.zeros(x.shape), expected)
            self._remembered = key, unroll(arguments, self._pulls, blank, weights)
        return self._remembered[1]

    def _mixture(self, explore: Scalar, slips: Scalar) -> tuple[Any, Any]:
        """Give each choice's `share` and `otherwise`."""
        seen = self.seen
        if seen.has_odds:
            known = seen.odds_known
            share = (known > 0) * (1 - ODD_PROPENSITY)
            otherwise = (1 - share) * ODD_DENSITY**known
        else:
            share = (1 - slips) * (1 - explore) * (seen.led != 0)
            otherwise = explore / seen.offer_count * (seen.led != 1)
            otherwise = (1 - slips) * otherwise + slips / seen.offer_count
        return seen.chose * share, seen.chose * otherwise + ~seen.chose


def _check_history(demonstration: Demonstration, learner: Maximiser, policy: Policy) -> None:
    log = demonstration.step_log
    if log.positions is not None and policy.perturbation is not None:
        raise Unsupported(
            "one draw of Thompson sampling ranks a whole slate, which irlbench cannot invert; "
            "estimator=logit assumes no learner"
        )
    if log.has_unordered_slates and policy.has_random_scores:
        raise Unsupported(
            "slates with no order can be inverted only for a learner with no noise in its scores; "
            "add a column `position`, or try estimator=logit"
        )
    if log.versions is not None and learner.batch > 1:
        raise Unsupported("the log's model_version says when it learnt, so state no batch")


def offers_recur(demonstration: Demonstration) -> bool:
    """Whether the arms are fixed, or the same few sets of offers come up again and again."""
    if (offers := demonstration.offers) is None:
        return True
    sample = offers.vectors[:2000]
    return len({hash(row.tobytes()) for row in sample}) < len(sample) / 20


def _is_lone(demonstration: Demonstration) -> Bools:
    """Mark each pull that was not made twice in the last four rounds that had the same offers."""
    log, offers = demonstration.step_log, demonstration.offers
    kinds = np.zeros(log.rounds)
    if offers is not None:
        kinds = np.array([hash(row.tobytes()) for row in offers.vectors])
    order = np.argsort(kinds, kind="stable")
    pulls, is_lone = np.column_stack([kinds, log.slots])[order], np.empty(log.rounds, dtype=bool)
    is_lone[order] = sum((pulls == np.roll(pulls, x, 0)).all(axis=1) for x in range(1, 5)) < 2
    return is_lone
