"""Run a step-by-step learner in compiled stretches of rounds."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from irlbench.core import Play, StepLog, progress
from irlbench.core.arrays import Floats, Ints
from irlbench.core.computing import computing
from irlbench.core.logs import row_type
from irlbench.policies.stepwise import Board, Decision, Geometry, StepLearner, times

# A⁻¹ is computed afresh before each stretch, so that rank-one updates cannot drift.
STRETCH = 4096
SHORT_STRETCH = 256
REPORT_EVERY = 64


class State(NamedTuple):
    geometry: Geometry
    totals: Any
    moment: Any  # Σ x · reward


def _fresh(learner: StepLearner, board: Board, counts: Any, totals: Any) -> State:
    return State(learner.geometry(board.vectors, counts), totals, totals @ board.vectors)


def _decide(learner: StepLearner, board: Board, state: State, shake: Any) -> Decision:
    point = times(state.geometry.inverse, state.moment)
    if learner.perturbs:
        point += times(learner.perturbation(board, state.geometry), shake)
    return learner.decide(board, state.geometry, point)


def _pull(board: Board, state: State, arm: Any, reward: Any) -> State:
    (inverse, log_det, counts), vector = state.geometry, board.vectors[arm]
    direction = times(inverse, vector)
    leverage = times(direction, vector)
    chosen = jnp.arange(len(counts)) == arm
    inverse -= direction[:, None] * direction / (1 + leverage)
    geometry = Geometry(inverse, log_det + jnp.log1p(leverage), counts + chosen)
    return State(geometry, state.totals + chosen * reward, state.moment + reward * vector)


@partial(jax.jit, static_argnums=0)
def _stretch(
    learner: StepLearner, board: Board, means: Any, sums: Any, noise: Any, shakes: Any, most: Any
) -> Any:
    """Up to `most` rounds. Returns their number and choices, the sums, and the next decision."""

    def decide(state: State, index: Any) -> Decision:
        return jax.tree.map(jnp.asarray, _decide(learner, board, state, shakes[index]))

    def step(carry: Any) -> Any:
        index, state, decision, choices = carry
        reward = means[decision.arm] + board.noise_sd * noise[index]
        state = _pull(board, state, decision.arm, reward)
        choices = lax.dynamic_update_index_in_dim(choices, jnp.array(decision[:3], int), index, 0)
        return index + 1, state, decide(state, index + 1), choices

    state = _fresh(learner, board, *sums)
    start = 0, state, decide(state, 0), jnp.zeros((STRETCH, 3), int)
    count, state, last, choices = lax.while_loop(lambda c: (c[0] < most) & ~c[2].stop, step, start)
    estimate = state.geometry.inverse @ state.moment
    return count, choices, (state.geometry.counts, state.totals), last, estimate


def play_rounds(
    learner: StepLearner, board: Board, means: Floats, rng: np.random.Generator
) -> Play:
    """Round t takes the t-th normal draw of `rng`'s first child, and d of its second."""
    n_arms, d = board.vectors.shape
    noise, shaking = rng.spawn(2)
    rounds = learner.opening(n_arms)
    counts, totals = (np.arange(n_arms) < rounds).astype(float), np.zeros(n_arms)
    totals[:rounds] = means[:rounds] + board.noise_sd * noise.normal(size=rounds)
    shown = 3 if learner.shows_pairs else 1
    opening = np.column_stack([np.arange(rounds), np.full((rounds, 2), -1)])
    parts, shakes = [opening[:, :shown].astype(row_type(n_arms))], np.zeros((1, d))
    # The horizon is no part of the rule, and must not cause a compilation.
    rule, sums = replace(learner, horizon=1), (counts, totals)
    with computing():
        board = jax.device_put(board)
        for number in range(learner.horizon // STRETCH + 1):
            shakes = shaking.normal(size=(STRETCH, d)) if learner.perturbs else shakes
            most = min(STRETCH, learner.horizon - rounds)
            draws = noise.normal(size=STRETCH)
            found = _stretch(rule, board, means, sums, draws, shakes, most)
            count, choices, sums, last, estimate = jax.device_get(found)
            parts.append(choices[:count, :shown].astype(row_type(n_arms)))
            rounds += int(count)
            if last.stop or rounds == learner.horizon:
                break
            if (number + 1) % REPORT_EVERY == 0:
                progress.report(f"{learner.name}: {rounds:,} rounds")
    table = np.concatenate(parts)
    pairs = table[:, 1:] if learner.shows_pairs else None
    stopped = bool(last.stop) and rounds >= n_arms
    log = StepLog(table[:, 0], n_arms, pairs, cut_short=learner.identifies and not stopped)
    return Play(log, estimate, sums[1], int(last.leader) if learner.identifies else None)


@partial(jax.jit, static_argnums=0)
def _many_counts(learner: StepLearner, board: Board, means: Any, keys: Any, horizon: Any) -> Any:
    n_arms, d = board.vectors.shape

    def one(means: Any, key: Any) -> Any:
        def step(carry: Any, draw: Any) -> Any:
            state, final, running = carry
            decision = _decide(learner, board, state, draw[1:])
            final = jnp.where(running, state.geometry.counts, final)
            running &= ~jnp.asarray(decision.stop) & (final.sum() < horizon)
            # A run that has ended goes on unseen, so that all take the same steps.
            reward = means[decision.arm] + board.noise_sd * draw[0]
            return (_pull(board, state, decision.arm, reward), final, running), None

        def stretch(carry: Any) -> Any:
            number, (state, final, running) = carry
            shape = SHORT_STRETCH, 1 + d * learner.perturbs
            draws = jax.random.normal(jax.random.fold_in(key, number), shape)
            return number + 1, lax.scan(step, (state, final, running), draws)[0]

        counts = jnp.full(n_arms, float(learner.identifies))
        totals = counts * (means + board.noise_sd * jax.random.normal(key, (n_arms,)))
        start = 0, (_fresh(learner, board, counts, totals), counts, jnp.bool(True))
        return lax.while_loop(lambda c: lax.pmax(c[1][2] * 1, "runs") > 0, stretch, start)[1][1]

    return jax.vmap(one, axis_name="runs")(means, keys)


def play_many(learner: StepLearner, board: Board, theta: Floats, rng: np.random.Generator) -> Ints:
    """Each arm's pulls in a run on each row of `theta`."""
    with computing():
        keys = jax.random.split(jax.random.key(rng.integers(2**63)), len(theta))
        means = theta @ board.vectors.T
        counts = _many_counts(replace(learner, horizon=1), board, means, keys, learner.horizon)
    return np.asarray(counts).astype(np.int64)
