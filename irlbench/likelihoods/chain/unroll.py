"""Run a learner's memory and policy along the pulls of a log, which fix all but its estimate."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Array, Scalar
from irlbench.learners.parts.base import Setup, dot
from irlbench.learners.parts.bonuses import Bonus
from irlbench.learners.parts.memory import Memory, Pull
from irlbench.learners.parts.perturbations import Perturbation
from irlbench.learners.stepwise.play import LearnerState, Learning
from irlbench.learners.stepwise.rounds import Rounds
from irlbench.likelihoods.chain.stand_ins import Weights


class Expected(NamedTuple):
    """For parts that depend on the rewards: the moments of each round's, and its importance weight.

    The weight is either of two `extremes`, for a pull that was the best offer or was not.
    """

    mean: Array
    variance: Array
    # That of the mean, from the doubt about θ.
    doubt: Array
    importance: Array
    extremes: Array  # (T, 2)


class Unrolled(NamedTuple):
    """A row for each round. The first four fields are those of `Steps`, and the last of `Choices`."""

    gain: Array
    kept: Array
    variance: Array
    extra_variance: "Array | None"
    bonus: "Array | None"
    perturbation: "Array | None"


def unroll(
    memory: Memory,
    bonus: Bonus | None,
    perturbation: Perturbation | None,
    noise_sd: Scalar,
    rounds: Rounds,
    was_forced: Array,
    slots: Array,
    basis: Array,
    expected: Expected,
    weights: Weights,
) -> tuple[Array, Unrolled]:
    """Follow the estimate along the expected rewards, which stand in wherever a part needs the real ones.

    The gains of the steps before the log come first.
    """

    def before_log(known: Any, stand_in: tuple[Array, Array]) -> tuple[Any, jax.Array]:
        known, step = memory.learn(known, Pull(stand_in[0], -1, 0.0, 1.0, stand_in[1]))
        return known, step.gain

    def one_round(state: Learning, t: jax.Array) -> tuple[Learning, Unrolled]:
        offers = rounds.on_offer(t)[0]
        setup, noise = Setup(offers, noise_sd, was_forced), None
        bonuses = None if bonus is None else bonus(setup, state.acting.memory)
        if perturbation is not None:
            root = basis[t % len(basis)] @ perturbation.root(setup, *state.acting)
            noise = root @ root.T

        x, (known, estimate) = offers[slots[t]], state.learnt
        residual = expected.mean[t] - dot(x, estimate)
        squared = expected.variance[t] + expected.doubt[t] + residual**2
        pull = Pull(x, slots[t], squared, expected.importance[t], weights.rows[t])
        variance = expected.variance[t]
        before, (known, step) = known, memory.learn(known, pull)
        if memory.adapts:
            low, high = expected.extremes[t]
            chance = jnp.clip((pull.importance - low) / (high - low + 1e-100), 0, 1)
            small, large = (
                memory.learn(before, pull._replace(importance=y))[1].gain for y in (low, high)
            )
            step = step._replace(gain=small + chance * (large - small))
            # Doubt about the step's size acts as more noise in its reward.
            swing = dot(x, large - small) / (dot(x, step.gain) + 1e-100)
            variance += chance * (1 - chance) * swing**2 * squared
        kept = jnp.zeros((0, len(x))) if step.kept is None else jnp.atleast_2d(step.kept)
        extra = None if step.gain_variance is None else step.gain_variance * squared
        state = state.then(LearnerState(known, step.apply(estimate, residual)), rounds.updates[t])
        return state, Unrolled(step.gain, kept, variance, extra, bonuses, noise)

    blank = Learning.start(memory, rounds).learnt
    known, gains = jax.lax.scan(before_log, blank.memory, (weights.axes, weights.earlier))
    first = blank._replace(memory=known)
    return gains, jax.lax.scan(one_round, Learning(first, first), jnp.arange(len(slots)))[1]
