"""Simulate a learner from its parts, on fixed arms or on offers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import progress
from irlbench.core.arrays import Array, Floats, Ints, padded
from irlbench.core.compiling import compiled
from irlbench.core.computing import computing
from irlbench.core.noise import standard_noise
from irlbench.learners.parts import Parts
from irlbench.learners.parts.base import Setup, dot
from irlbench.learners.parts.memory import Memory, NoRule, Pull, unless_skipped
from irlbench.learners.stepwise.rounds import Rounds

# Rounds are played this many at a time, so that one compilation serves every horizon.
CHUNK = 1024
REPORT_EVERY = 64


class LearnerState(NamedTuple):
    """The state of a learner's memory, and its estimate."""

    memory: Any
    estimate: jax.Array


class Learning(NamedTuple):
    """What a learner acts on, and what it will act on after its next update."""

    acting: LearnerState
    learnt: LearnerState

    @classmethod
    def start(cls, memory: Memory, rounds: Rounds) -> "Learning":
        """Begin with a blank memory."""
        blank = LearnerState(*memory.start(*rounds.offers.shape[1:]))
        return cls(blank, blank)

    def then(self, learnt: LearnerState, updates: Array) -> "Learning":
        """Go on to the next round, in which the learner acts on `learnt` if it `updates`."""
        acting = jax.tree.map(lambda new, old: jnp.where(updates, new, old), learnt, self.acting)
        return Learning(acting, learnt)


# The learner, and the slots that its current slate has taken.
Playing = tuple[Learning, jax.Array]


def play_rounds(
    name: str, parts: Parts, rounds: Rounds, theta: Floats, law: str, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Give each round's slot and reward, and the last estimate. Intercepts that θ lacks are zero.

    θ has a row for each round, or one for all. Round t takes the t-th draw of `rng`'s first child as
    its reward's noise.
    """
    noise, choosing = rng.spawn(2)
    theta, length = padded(theta, (len(theta), rounds.offers.shape[2])), len(rounds.forced)
    draws = (
        standard_noise(law, noise, length),
        choosing.integers(2**32, size=(length, 2), dtype=np.uint32),
    )
    was_forced, state, played = rounds.was_forced, None, []
    with computing():
        for start in range(0, length, CHUNK):
            own, count = slice(start, start + CHUNK), min(CHUNK, length - start)
            chunk = rounds.rows(own).padded(CHUNK), *(padded(x[own], (CHUNK,)) for x in draws)
            current = padded(theta[own], (CHUNK,)) if len(theta) > 1 else theta
            state, results = compiled(_play_chunk, None)(
                parts, current, was_forced, state, *chunk, count
            )
            played.append([np.asarray(column)[:count] for column in results])
            if len(played) % REPORT_EVERY == 0:
                progress.report(f"{name}: {start + count:,} rounds")
    assert state is not None
    slots, rewards = map(np.concatenate, zip(*played, strict=True))
    return slots, rewards, np.asarray(state[0].learnt.estimate)


def _play_chunk(
    parts: Parts,
    theta: jax.Array,
    was_forced: jax.Array,
    state: Playing | None,
    rounds: Rounds,
    noise: jax.Array,
    keys: jax.Array,
    count: int,
) -> tuple[Playing, tuple[jax.Array, jax.Array]]:
    policy = parts.policy

    def play(t: jax.Array, carry: tuple[Playing, Any]) -> tuple[Playing, Any]:
        (state, taken), (slots, rewards) = carry
        (offers, offered), current = rounds.on_offer(t), theta[t % len(theta)]
        if rounds.positions is not None:
            taken &= rounds.positions[t] > 0
            offered &= ~taken
        setup, (memory, estimate) = Setup(offers, parts.reward.noise_sd, was_forced), state.acting
        estimate = current if isinstance(parts.memory, NoRule) else estimate
        perturbing, picking = jax.random.split(keys[t])
        if policy.perturbation is not None:
            estimate = policy.perturbation.draw(setup, memory, estimate, perturbing)
        bonus = 0.0 if policy.bonus is None else policy.bonus(setup, memory)
        chances = policy.chances(dot(offers, estimate) + bonus, offered)
        chose = rounds.forced[t] < 0
        slot = jnp.where(chose, jax.random.categorical(picking, jnp.log(chances)), rounds.forced[t])
        reward = parts.reward.draw(dot(offers[slot], current), noise[t])

        memory, estimate = state.learnt
        foreseen, slope = parts.memory.predict(dot(offers[slot], estimate))
        residual = (reward - foreseen) / slope
        importance = jnp.where(chose, 1 / (chances[slot] * offered.sum()), 1.0)
        pull = Pull(offers[slot], slot, residual**2, importance, slope)
        memory, step = unless_skipped(
            rounds.was_learnt(t), memory, *parts.memory.learn(memory, pull)
        )
        state = state.then(LearnerState(memory, step.apply(estimate, residual)), rounds.updates[t])
        return (state, taken.at[slot].set(True)), (slots.at[t].set(slot), rewards.at[t].set(reward))

    empty = jnp.zeros(CHUNK, dtype=int), jnp.zeros(CHUNK)
    state = state or (Learning.start(parts.memory, rounds), jnp.zeros(len(was_forced), dtype=bool))
    return jax.lax.fori_loop(0, count, play, (state, empty))
