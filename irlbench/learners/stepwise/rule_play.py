"""Simulate a rule on fixed arms, in compiled stretches of rounds."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from irlbench.core import Play, StepLog, progress
from irlbench.core.arrays import Array, Floats, Ints
from irlbench.core.computing import computing
from irlbench.core.logs import row_type
from irlbench.core.noise import BINARY, reward_from, standard_noise
from irlbench.learners.parts.base import Gram, Setup, dot
from irlbench.learners.stepwise.rule import Decision, Rule

# A⁻¹ is computed afresh before each stretch, so that rank-one updates cannot drift.
STRETCH = 4096
SHORT_STRETCH = 256
REPORT_EVERY = 64


class State(NamedTuple):
    """What the learner remembers."""

    gram: Gram
    totals: Array  # of each arm's rewards
    moment: Array  # Σ x · reward


# The rounds so far, the state, the next decision, and each round's choices.
Progress = tuple[jax.Array, State, Decision, jax.Array]
# The state, the counts when the run ended, and whether it is still going.
Lockstep = tuple[State, Array, jax.Array]


def _fresh(rule: Rule, setup: Setup, counts: Array, totals: Array) -> State:
    return State(rule.gram(setup.vectors, counts), totals, totals @ setup.vectors)


def _decide(rule: Rule, setup: Setup, state: State, perturbation: Array) -> Decision:
    point = dot(state.gram.inverse, state.moment)
    if rule.perturbs:
        point += dot(rule.perturbation(setup, state.gram), perturbation)
    return rule.decide(setup, state.gram, point)


def _pull(setup: Setup, state: State, arm: jax.Array, reward: Array) -> State:
    (inverse, log_det, counts, _), vector = state.gram, setup.vectors[arm]
    direction = dot(inverse, vector)
    leverage = dot(direction, vector)
    chosen = jnp.arange(len(counts)) == arm
    inverse -= direction[:, None] * direction / (1 + leverage)
    gram = Gram(inverse, log_det + jnp.log1p(leverage), counts + chosen)
    return State(gram, state.totals + chosen * reward, state.moment + reward * vector)


@partial(jax.jit, static_argnames="is_binary")
def _stretch(
    rule: Rule,
    setup: Setup,
    means: Array,
    sums: tuple[Array, Array],
    noise: Array,
    perturbations: Array,
    most: int,
    is_binary: bool,
) -> tuple[jax.Array, jax.Array, tuple[Array, Array], Decision, Array]:
    """Up to `most` rounds. Returns their number and choices, the sums, and the next decision."""

    def decide(state: State, index: jax.Array | int) -> Decision:
        return jax.tree.map(jnp.asarray, _decide(rule, setup, state, perturbations[index]))

    def step(carry: Progress) -> Progress:
        index, state, decision, choices = carry
        reward = reward_from(means[decision.arm], setup.noise_sd, noise[index], is_binary)
        state = _pull(setup, state, decision.arm, reward)
        choices = lax.dynamic_update_index_in_dim(choices, jnp.array(decision[:3], int), index, 0)
        return index + 1, state, decide(state, index + 1), choices

    state = _fresh(rule, setup, *sums)
    start = jnp.zeros((), int), state, decide(state, 0), jnp.zeros((STRETCH, 3), int)
    count, state, last, choices = lax.while_loop(lambda c: (c[0] < most) & ~c[2].stop, step, start)
    estimate = state.gram.inverse @ state.moment
    return count, choices, (state.gram.counts, state.totals), last, estimate


def play_rule(
    name: str,
    rule: Rule,
    setup: Setup,
    means: Floats,
    horizon: int,
    law: str,
    rng: np.random.Generator,
) -> Play:
    """Round t takes the t-th draw of `rng`'s first child as its noise, and d normal ones of its second."""
    n_arms, d = setup.vectors.shape
    noise, perturbing = rng.spawn(2)
    rounds = min(n_arms, horizon) if rule.searches else 0
    counts, totals = (np.arange(n_arms) < rounds).astype(float), np.zeros(n_arms)
    totals[:rounds] = reward_from(
        means[:rounds], setup.noise_sd, standard_noise(law, noise, rounds), law == BINARY
    )
    shown = 3 if rule.has_pairs else 1
    opening = np.column_stack([np.arange(rounds), np.full((rounds, 2), -1)])
    parts, perturbations = [opening[:, :shown].astype(row_type(n_arms))], np.zeros((1, d))
    sums = counts, totals
    with computing():
        rule, setup = jax.device_put((rule, setup))
        for number in range(horizon // STRETCH + 1):
            perturbations = perturbing.normal(size=(STRETCH, d)) if rule.perturbs else perturbations
            most = min(STRETCH, horizon - rounds)
            draws = standard_noise(law, noise, STRETCH)
            found = _stretch(rule, setup, means, sums, draws, perturbations, most, law == BINARY)
            count, choices, sums, last, estimate = jax.device_get(found)
            parts.append(choices[:count, :shown].astype(row_type(n_arms)))
            rounds += int(count)
            if last.stop or rounds == horizon:
                break
            if (number + 1) % REPORT_EVERY == 0:
                progress.report(f"{name}: {rounds:,} rounds")
    table = np.concatenate(parts)
    pairs = table[:, 1:] if rule.has_pairs else None
    stopped = bool(last.stop) and rounds >= n_arms
    log = StepLog(table[:, 0], n_arms, pairs, cut_short=rule.searches and not stopped)
    return Play(log, estimate, sums[1], int(last.leader) if rule.searches else None)


@jax.jit
def _many_counts(rule: Rule, setup: Setup, means: Array, keys: jax.Array, horizon: int) -> Array:
    n_arms, d = setup.vectors.shape

    def one(means: Array, key: jax.Array) -> Array:
        def step(carry: Lockstep, draw: jax.Array) -> tuple[Lockstep, None]:
            state, final, running = carry
            decision = _decide(rule, setup, state, draw[1:])
            final = jnp.where(running, state.gram.counts, final)
            running &= ~jnp.asarray(decision.stop) & (final.sum() < horizon)
            # A run that has ended goes on unseen, so that all take the same steps.
            reward = means[decision.arm] + setup.noise_sd * draw[0]
            return (_pull(setup, state, decision.arm, reward), final, running), None

        def stretch(carry: tuple[int, Lockstep]) -> tuple[int, Lockstep]:
            number, (state, final, running) = carry
            shape = SHORT_STRETCH, (1 + d if rule.perturbs else 1)
            draws = jax.random.normal(jax.random.fold_in(key, number), shape)
            return number + 1, lax.scan(step, (state, final, running), draws)[0]

        counts = jnp.full(n_arms, float(rule.searches))
        totals = counts * (means + setup.noise_sd * jax.random.normal(key, (n_arms,)))
        start: tuple[int, Lockstep] = (
            0,
            (_fresh(rule, setup, counts, totals), counts, jnp.bool(True)),
        )
        return lax.while_loop(lambda c: lax.pmax(c[1][2] * 1, "runs") > 0, stretch, start)[1][1]

    return jax.vmap(one, axis_name="runs")(means, keys)


def count_pulls(
    rule: Rule, setup: Setup, theta: Floats, horizon: int, rng: np.random.Generator
) -> Ints:
    """Count each arm's pulls in a run on each row of `theta`."""
    with computing():
        keys = jax.random.split(jax.random.key(rng.integers(2**63)), len(theta))
        means = theta @ setup.vectors.T
        counts = _many_counts(rule, setup, means, keys, horizon)
    return np.asarray(counts).astype(np.int64)
