"""The chance of each round's choice given those before it, by a filter on the learner's estimate.

Given θ, the estimate is a Gaussian random walk, since every memory is linear in the rewards. Each
choice cuts that Gaussian (see `choice`). The cost is linear in the rounds, and the result approximate.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Array, Scalar
from irlbench.core.likelihood import Settings
from irlbench.learners.online import choice
from irlbench.learners.online.choice import Leads, Lesson, Point
from irlbench.learners.online.lanes import (
    apply,
    identity,
    inner,
    outer,
    product,
    sandwich,
    transposed,
    widened,
)
from irlbench.learners.online.memory import Pull, Step
from irlbench.learners.online.rounds import Rounds
from irlbench.learners.online.rule import Mind, OnlineRule

# The chance that a row of the log is simply wrong, so that no single one decides everything.
LAPSE = 1e-4
# Scores closer than this share of the reward's noise are tied.
JITTER = 1e-6
# The error of a logged propensity's log odds: from rounding, and from our own integral of a shake.
SOFTMAX_ERROR, SHAKE_ERROR = 0.02, 0.2
# Adaptive steps are known only on average, so odds that were trusted more would read noise as reward.
STEP_ERROR = 1.0
# The chance that a logged propensity is wrong, and its density then.
ODD_PROPENSITY, ODD_DENSITY = 0.01, 0.1
MOST_SWEEPS = 7


class Choices(NamedTuple):
    """What each of T rounds showed. `leader` is the slot whose leads over the m `rivals` are tested.

    The round's chance is `share` times that of the test, plus `otherwise`; with NaN there, these
    follow from `explore`. The other fields are None unless the log has propensities for them.
    """

    slot: Array
    leader: Array
    rivals: Array  # (T, m), with −1 for none
    share: Array
    otherwise: Array
    propensity: "Array | None" = None
    # Of the pull against all else, or (T, m) against each rival, had the learner not explored.
    log_odds: "Array | None" = None


class Pending(NamedTuple):
    """The estimate after the next update is `transition` times today's, plus a Gaussian."""

    mind: Mind
    transition: jax.Array
    added: Point


class Belief(NamedTuple):
    """The observer's, of what the learner acts on. Without batches, nothing is pending."""

    mind: Mind
    estimate: Point
    pending: Pending | None


def sweeps(learner: OnlineRule, n_offers: int, d: int) -> int:
    """The more offers there are for each dimension, the narrower the cone in which one is the best."""
    if not learner.perturbs or n_offers <= 2 * d:
        return 1
    return min(1 + math.ceil(math.log(n_offers) / max(d - 1, 1)), MOST_SWEEPS)


class Filter:
    """For `theta` and settings with lanes. `vectors` are those of `rounds_of`.

    With a setting `blur`, each lead is off by that share of the leader's bonus, at random.
    """

    def __init__(self, outline: OnlineRule, vectors: Array, theta: jax.Array, settings: Settings):
        self.learner, self.noise_sd = outline.bound(settings), settings["noise_sd"]
        self.vectors, self.theta, self.blur = vectors, theta, settings.get("blur")
        self.d, self.lanes = theta.shape
        self.sweeps = sweeps(outline, *vectors.shape)

    def start(self, first: tuple[Rounds, Choices]) -> Belief:
        """Before the first round."""
        mind = Mind(self.learner.blank(self.d), jnp.zeros((len(self.vectors), 1)))
        nothing = Point(jnp.zeros((self.d, 1)), jnp.zeros((self.d, self.d, 1)))
        pending = Pending(mind, identity(self.d), nothing) if self.learner.batch > 1 else None
        estimate = Point(nothing.mean + 0 * self.theta + self.learner.first_estimate, nothing[1])
        return widened(lambda belief: self.step(belief, first)[0], Belief(mind, estimate, pending))

    def step(self, belief: Belief, row: tuple[Rounds, Choices]) -> tuple[Belief, jax.Array]:
        """The belief after one more round, and that round's log likelihood."""
        now, seen = row
        offers, offered = now.on_offer(self.vectors)
        estimate, log_chance = self._watch(belief, offers, offered.sum(), seen, now.forced < 0)
        propensity = jnp.exp(log_chance)
        if seen.propensity is not None:
            propensity = jnp.where(jnp.isnan(seen.propensity), 1 / offered.sum(), seen.propensity)
        importance = jnp.where(now.forced < 0, 1 / (propensity * offered.sum() + LAPSE), 1.0)
        belief = belief._replace(estimate=estimate)
        return self._learn(belief, offers[seen.slot], seen.slot, importance, now.learns), log_chance

    def _watch(
        self, belief: Belief, offers: jax.Array, count: jax.Array, seen: Choices, chose: Array
    ) -> tuple[Point, jax.Array]:
        """Works on the leads themselves, or on the estimate if that has fewer entries."""
        (mean, covariance), learner = belief.estimate, self.learner
        ahead, rivals = offers[seen.leader] - offers[seen.rivals], len(seen.rivals)
        bonus = learner.optimism(belief.mind, offers, self.noise_sd)
        offsets = (
            jnp.zeros((rivals, 1)) if bonus is None else bonus[seen.leader] - bonus[seen.rivals]
        )
        shake = learner.shake(belief.mind, mean, offers, self.noise_sd)
        if rivals <= self.d:
            response = product(ahead, covariance)
            point = Point(apply(ahead, mean), product(ahead, transposed(response)))
            shake, ahead = None if shake is None else product(ahead, shake), identity(rivals)
        else:
            response, point = covariance, belief.estimate
        if shake is not None:
            shake = product(shake, transposed(shake))
        leads = Leads(ahead, offsets, jnp.asarray(seen.rivals >= 0))
        if seen.log_odds is None:
            share = jnp.where(jnp.isnan(seen.share), 1 - learner.explore, seen.share)
            otherwise = jnp.where(jnp.isnan(seen.share), learner.explore / count, seen.otherwise)
            blur = 0.0 if bonus is None or self.blur is None else self.blur * bonus[seen.leader]
            lesson = self._choice(point, shake, leads, blur)
            share, otherwise = (1 - LAPSE) * share, (1 - LAPSE) * otherwise + LAPSE / count
        else:
            lesson = self._odds(point, shake, leads, seen.log_odds)
            known = jnp.isfinite(seen.log_odds).sum()
            share = jnp.where(known > 0, 1 - ODD_PROPENSITY, 0.0)
            otherwise = (1 - share) * ODD_DENSITY**known
        lesson = lesson.unless(
            jnp.where(chose, share, 0.0) + 1e-300, jnp.where(chose, otherwise, 1.0)
        )
        mean = mean + apply(transposed(response), lesson.slope)
        covariance = covariance - product(transposed(response), product(lesson.curvature, response))
        return Point(mean, covariance), lesson.log_chance

    def _choice(
        self, point: Point, shake: jax.Array | None, leads: Leads, blur: Scalar = 0.0
    ) -> Lesson:
        jitter = JITTER * self.noise_sd
        if self.learner.softness is not None:
            return choice.softmax(point, leads, self.learner.softness, self.lanes)
        if shake is not None:
            point = Point(point.mean, point.covariance + shake)
        if self.sweeps > 1:
            lesson = choice.highest_in_cone(point, leads, jitter, self.lanes, self.sweeps)
            # Far from the mode the sweeps can diverge, which must not pass for a good fit.
            return lesson._replace(
                log_chance=jnp.where(lesson.log_chance < 1, lesson.log_chance, jnp.nan)
            )
        random_ties = self.learner.ties == "random"
        return choice.highest(point, leads, jitter, self.lanes, random_ties, blur)

    def _odds(self, point: Point, shake: jax.Array | None, leads: Leads, odds: Array) -> Lesson:
        """A softmax's odds against each rival measure its leads. Other odds are linearised."""
        known, softness = jnp.isfinite(odds), self.learner.softness
        temperature = 0.0 if softness is None else softness
        odds = jnp.where(known, odds, 0.0)
        error = SOFTMAX_ERROR if shake is None else SHAKE_ERROR
        error = STEP_ERROR if self.learner.adapts else error
        if odds.ndim:
            offsets = leads.offsets / temperature - odds[:, None]
            readings = Leads(leads.normals / temperature, offsets, leads.real & known)
            return choice.measured(point, readings, jnp.full(len(odds), error**2), self.lanes)
        sure = self._choice(Point(point.mean, 0 * point.covariance), shake, leads)
        log_chance = jnp.minimum(sure.log_chance, -1e-12)
        rest = -jnp.expm1(log_chance)
        normal = sure.slope / rest
        offset = log_chance - jnp.log(rest) - odds - inner(normal, point.mean)
        # The odds bend where the estimate's doubt changes which rivals matter.
        moved = (product(leads.normals, point.covariance) * leads.normals).sum(axis=1)
        own = (
            temperature**2
            if shake is None
            else (product(leads.normals, shake) * leads.normals).sum(axis=1)
        )
        doubt = (leads.real[:, None] * moved / (own + 1e-300)).sum(axis=0) / (
            leads.real.sum() + 1e-9
        )
        variance = error**2 + jnp.minimum(doubt**2 / 8, doubt)
        return choice.measured(
            point, Leads(normal[None], offset[None], known[None]), variance[None], self.lanes
        )

    def _learn(
        self, belief: Belief, features: jax.Array, slot: Array, importance: Scalar, learns: Array
    ) -> Belief:
        mean, variance = self.learner.reward(inner(features, self.theta), self.noise_sd)
        estimate, pending = belief.estimate, belief.pending
        squared = jnp.zeros(1)
        if self.learner.adapts:
            spread = inner(features, apply(estimate.covariance, features))
            squared = variance + (mean - inner(features, estimate.mean)) ** 2 + spread
        mind = belief.mind if pending is None else pending.mind
        memory, step = mind.memory.learn(Pull(features, squared, jnp.ravel(importance)))
        mind = self.learner.remembering(mind, memory, jnp.asarray(slot))
        moved = _moved(
            estimate if pending is None else pending.added, step, features, mean, variance, squared
        )
        if pending is None:
            return Belief(mind, moved, None)
        waiting = belief._replace(
            pending=Pending(mind, step.carry(features, pending.transition), moved)
        )
        shapes = jax.eval_shape(_updated, waiting)
        waiting = jax.tree.map(lambda x, wide: jnp.broadcast_to(x, wide.shape), waiting, shapes)
        return jax.lax.cond(learns, _updated, lambda same: same, waiting)


def _moved(
    estimate: Point,
    step: Step,
    features: jax.Array,
    mean: Scalar,
    variance: Scalar,
    squared: Scalar,
) -> Point:
    """After a step on a reward of this mean and variance. `squared` is the mean squared residual."""
    gain, covariance = step.gain, estimate.covariance
    if step.kept is None:
        response = apply(covariance, features)
        half = response - gain * (inner(features, response) + variance) / 2
        covariance = covariance - outer(gain, half) - outer(half, gain)
    else:
        covariance = step.carry(features, transposed(step.carry(features, covariance)))
        covariance += variance * outer(gain, gain)
    if step.doubt is not None:
        covariance += identity(len(gain)) * step.doubt * gain**2 * squared
    return Point(step.carry(features, estimate.mean[:, None])[:, 0] + gain * mean, covariance)


def _updated(belief: Belief) -> Belief:
    """At the end of a batch."""
    assert belief.pending is not None
    (mind, transition, added), (mean, covariance) = belief.pending, belief.estimate
    estimate = Point(
        apply(transition, mean) + added.mean, sandwich(transition, covariance) + added.covariance
    )
    blank = Point(0 * added.mean, 0 * added.covariance)
    return Belief(mind, estimate, Pending(mind, identity(len(mean)) + 0 * transition, blank))
