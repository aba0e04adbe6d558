"""The chain, as plain arrays.

Its state is θ and the learner's estimate w, each with d entries. Two kinds of event take turns.

A *step* learns from one reward of the features x:

    w ← kept · w + gain · (slope · x · θ + offset + noise − x · w).

If θ drifts, the state also has its current value v, which takes θ's place in that step. θ is then the
last value, so each step first moves v along a Brownian bridge: v ← k v + (1 − k) θ + noise. For a
learner with no rule, v is w itself.

A *choice* says that the chosen offer led each of m rivals, where lead j is

    normals[j] · (basis · w + perturbation) + offsets[j].

The r rows of `basis` are the leads themselves, or all of w if that has fewer entries. An array
that is the same for every choice has a single row, and one that does not apply has none.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from irlbench.core.arrays import Floats, Ints

# Of NumPy for the sweeps, and traced by JAX for the filter.
Array: TypeAlias = Any
# The chance that a row of the log is simply wrong, so that no single one decides everything.
LAPSE = 1e-4
# Scores closer than this share of the reward's noise are tied.
TIED = 1e-6
# A lead this many standard deviations behind is as good as impossible.
FARTHEST = 25.0
# Below this log chance, more cuts would tell nothing, and would cost the covariance all its digits.
HOPELESS = -40.0


class Steps(NamedTuple):
    """P steps. `kept` has d rows, or its diagonal as one row, or none if nothing is forgotten."""

    features: Array  # (P, d)
    gain: Array  # (P, d)
    kept: Array  # (P, d or 1 or 0, d)
    slope: Array  # (P,)
    offset: Array  # (P,)
    variance: Array  # (P,), of the reward's noise
    # Of further noise in each entry of w, where the gain is known only on average.
    extra_variance: Array  # (P or 0, d)
    # The bridge's k, and its noise's variance over the square of the chain's `spread`.
    bridge: Array  # (P or 0, 2)


class Choices(NamedTuple):
    """T choices. The chance of each is `share` times that of its leads, plus `otherwise`.

    With a `temperature`, the leads enter a softmax. Logged log odds take the place of the choice
    itself: those against each rival, or else those against all at once. NaN stands for none.
    """

    basis: Array  # (T or 1, r, d)
    normals: Array  # (T or 1, m, r)
    offsets: Array  # (T, m)
    is_rival: Array  # (T, m)
    wins_tie: Array  # (T, m), the odds at which a rival takes a tie
    perturbation: Array  # (T or 0, r, r), its covariance
    blur: Array  # (T,), the spread of independent noise in each lead
    share: Array  # (T,)
    otherwise: Array  # (T,)
    rival_odds: Array  # (T or 0, m)
    pull_odds: Array  # (T or 0,)
    temperature: Array  # (1 or 0,)
    # The width of a tie, and the error of the log odds.
    tie: Array
    odds_error: Array


class Chain(NamedTuple):
    """`events` lists choice t as t and step p as −1 − p. `start` is the state before any step, but θ.

    `spread` is how far each entry of θ drifts over the whole log.
    """

    steps: Steps
    choices: Choices
    events: Array
    start: Array
    spread: Array  # (d or 0,)


def bridge_to_the_end(remaining: Floats) -> Floats:
    """Give `Steps.bridge`, if this share of the log's time is left at each step."""
    before = np.append(np.inf, remaining[:-1])
    kept = np.divide(remaining, before, out=np.zeros(len(before)), where=before > 0)
    return np.column_stack([kept, remaining * (1 - kept)])


def interleaved(steps_before: Ints) -> Ints:
    """List the events, if so many steps come before each choice. Later steps do not matter."""
    count, steps = len(steps_before), int(steps_before[-1])
    events, is_choice = np.empty(count + steps, dtype=np.int64), np.zeros(count + steps, dtype=bool)
    is_choice[np.arange(count) + steps_before] = True
    events[is_choice], events[~is_choice] = np.arange(count), -1 - np.arange(steps)
    return events
