"""Run a learner's memory and policy along the pulls of a log, which fix all but its estimate."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import progress
from irlbench.core.arrays import Array, Ints, Scalar, padded
from irlbench.core.compiling import compiled
from irlbench.learners.parts.base import Setup, dot
from irlbench.learners.parts.bonuses import Bonus
from irlbench.learners.parts.memory import Memory, Pull, unless_skipped
from irlbench.learners.parts.perturbations import Perturbation
from irlbench.learners.stepwise.play import LearnerState, Learning
from irlbench.learners.stepwise.rounds import Rounds
from irlbench.likelihoods.chain.stand_ins import Weights

# A longer log is unrolled in parts, which spares copies of it.
MOST_AT_ONCE = 2**15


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
    """A row for each round. The first four fields are those of `Steps`, and the last of `Choices`.

    The memory learns from `stretch` times the reward, plus `shift`.
    """

    gain: Array
    kept: Array
    variance: Array
    extra_variance: "Array | None"
    stretch: Scalar
    shift: Array
    bonus: "Array | None"
    perturbation: "Array | None"


class Pulls(NamedTuple):
    """The log's rounds and the slot of each pull, with the `basis` in which perturbations are wanted."""

    rounds: Rounds
    was_forced: Array
    slots: Ints
    basis: Array

    def part(self, first: int, length: int) -> "Pulls":
        """Take so many rounds, with the last one repeated if they run out."""
        own, basis = slice(first, first + length), self.basis
        basis = padded(basis[own], (length,)) if len(basis) > 1 else basis
        slots = padded(self.slots[own], (length,))
        return Pulls(self.rounds.rows(own).padded(length), self.was_forced, slots, basis)


Learner = tuple[Memory, Bonus | None, Perturbation | None, Scalar]


def unroll(
    learner: Learner, pulls: Pulls, expected: Expected, weights: Weights
) -> tuple[Array, Unrolled]:
    """Give the gains of the steps before the log, and then each round's row.

    The `learner` is its memory, its bonus, its perturbation and the noise level that these assume.
    The result is in NumPy, unless JAX traces an argument.
    """
    count, varying = len(pulls.slots), jax.tree.leaves((learner, expected, weights))
    if any(isinstance(x, jax.core.Tracer) for x in varying):
        return _traced(learner, pulls, expected, weights, None)[1:]
    # Lengths rise in steps, so that few shapes are compiled.
    step = 2 ** max(count.bit_length() - 3, 6)
    length, state, parts = min(-(-count // step) * step, MOST_AT_ONCE), None, []
    for first in range(0, count, length):
        rows = np.minimum(np.arange(first, first + length), count - 1)
        own = Expected(*(x[rows] for x in expected)), weights._replace(rows=weights.rows[rows])
        with jax.core.eval_context():
            state, *found = compiled(_unroll, None)(learner, pulls.part(first, length), *own, state)
        parts.append(jax.tree.map(np.asarray, found))
        if first:
            progress.report(f"following the learner: round {first:,}")
    joined = jax.tree.map(lambda *x: np.concatenate(x)[:count], *(x[1] for x in parts))
    return parts[0][0], joined


def _unroll(
    learner: Learner, pulls: Pulls, expected: Expected, weights: Weights, state: Learning | None
) -> tuple[Learning, Array, Unrolled]:
    """Follow the estimate along the expected rewards, which stand in wherever a part needs the real ones."""
    (memory, bonus, perturbation, noise_sd), (rounds, was_forced, slots, basis) = learner, pulls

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
        foreseen, slope = memory.predict(dot(x, estimate))
        residual = (expected.mean[t] - foreseen) / slope
        squared = expected.variance[t] + expected.doubt[t] + residual**2
        pull = Pull(x, slots[t], squared, expected.importance[t], slope * weights.rows[t])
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
        known, step = unless_skipped(rounds.was_learnt(t), before, known, step)
        kept = jnp.zeros((0, len(x))) if step.kept is None else jnp.atleast_2d(step.kept)
        extra = None if step.gain_variance is None else step.gain_variance * squared
        state = state.then(LearnerState(known, step.apply(estimate, residual)), rounds.updates[t])
        shift = dot(x, estimate) - foreseen / slope
        return state, Unrolled(step.gain, kept, variance, extra, 1 / slope, shift, bonuses, noise)

    blank = Learning.start(memory, rounds).learnt
    known, gains = jax.lax.scan(before_log, blank.memory, (weights.axes, weights.earlier))
    first = blank._replace(memory=known)
    state, found = jax.lax.scan(one_round, state or Learning(first, first), jnp.arange(len(slots)))
    return state, gains, found


_traced = jax.jit(_unroll)
