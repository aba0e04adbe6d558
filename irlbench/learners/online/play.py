"""Run a learner that maximises its reward, on fixed arms or on offers."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Offers, Play, StepLog, progress
from irlbench.core.arrays import Floats, padded
from irlbench.core.compiling import compiled
from irlbench.core.computing import computing
from irlbench.core.likelihood import Settings
from irlbench.learners.online.lanes import inner, widened
from irlbench.learners.online.memory import Pull
from irlbench.learners.online.rounds import Rounds, chunks, stepped
from irlbench.learners.online.rule import Mind, OnlineRule

REPORT_EVERY = 64


class Knowledge(NamedTuple):
    """A mind, and the estimate that goes with it."""

    mind: Mind
    estimate: jax.Array


# What the learner acts on, and what it will act on after its next update.
State = tuple[Knowledge, Knowledge]


def play_rounds(
    learner: OnlineRule,
    vectors: Floats,
    rounds: Rounds,
    offers: Offers | None,
    n_arms: int,
    theta: Floats,
    noise_sd: float,
    rng: np.random.Generator,
) -> Play:
    """Round t takes the t-th normal draw of `rng`'s first child as its reward's noise.

    Intercepts that θ lacks are zero.
    """
    noise, choosing = rng.spawn(2)
    learner, theta = learner.on(offers), padded(theta, vectors.shape[1:])
    length = len(rounds.learns)
    draws = noise.normal(size=length), choosing.integers(2**32, size=(length, 2), dtype=np.uint32)
    settings = learner.values() | {"noise_sd": float(noise_sd)}
    state, parts = None, []
    with computing():
        for number, (chunk, count) in enumerate(chunks((rounds, *draws)), 1):
            state, results = compiled(_play_chunk)(
                learner.outline(), settings, vectors, theta, state, chunk, count
            )
            parts.append([np.asarray(column)[:count] for column in results])
            if number % REPORT_EVERY == 0:
                progress.report(f"{learner.name}: {sum(len(x[0]) for x in parts):,} rounds")
    slots, rewards = map(np.concatenate, zip(*parts, strict=True))
    pulled = slots if offers is None else offers.arms[np.arange(length), slots]
    rewards = rewards - learner.baseline
    assert state is not None
    return Play(
        StepLog(pulled, n_arms, offers=offers),
        np.asarray(state[1].estimate)[:, 0],
        np.bincount(pulled, rewards, n_arms),
        rewards=rewards,
    )


def _play_chunk(
    outline: OnlineRule,
    settings: Settings,
    vectors: Floats,
    theta: Floats,
    state: State | None,
    chunk: tuple[Rounds, Floats, Floats],
    count: int,
) -> tuple[State, tuple[jax.Array, jax.Array]]:
    learner, noise_sd = outline.bound(settings), settings["noise_sd"]

    def step(state: State, row: tuple[Rounds, jax.Array, jax.Array]) -> tuple[State, tuple]:
        (acting, (mind, estimate)), (now, noise, key) = state, row
        offers, offered = now.on_offer(vectors)
        shaking, picking = jax.random.split(key)
        chances = learner.chances(*acting, offers, offered, noise_sd, shaking)[:, 0]
        slot = jnp.where(
            now.forced < 0, jax.random.categorical(picking, jnp.log(chances)), now.forced
        )
        features = offers[slot]
        mean, variance = learner.reward(inner(features, jnp.asarray(theta)[:, None]), noise_sd)
        if learner.rewards == "binary":
            reward = 1.0 * (jax.scipy.special.ndtr(noise) < mean)
        else:
            reward = mean + jnp.sqrt(variance) * noise
        importance = jnp.where(now.forced < 0, 1 / (chances[slot] * offered.sum()), 1.0)
        residual = reward - inner(features, estimate)
        memory, move = mind.memory.learn(Pull(features, residual**2, importance))
        estimate = move.carry(features, estimate[:, None])[:, 0] + move.gain * reward
        learnt = Knowledge(learner.remembering(mind, memory, slot), estimate)
        acting = jax.tree.map(lambda new, old: jnp.where(now.learns, new, old), learnt, acting)
        return (acting, learnt), (slot, reward[0])

    if state is None:
        slots, d = vectors.shape
        mind = Mind(learner.blank(d), jnp.zeros((slots, 1)))
        blank = Knowledge(mind, jnp.full((d, 1), learner.first_estimate))
        first = jax.tree.map(lambda x: x[0], chunk)
        state = widened(lambda state: step(state, first)[0], (blank, blank))
    return stepped(step, state, chunk, count)
