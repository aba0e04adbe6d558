"""Chosen rounds of a step-by-step log, and what each decision says about the learner's estimate.

A decision confines the estimate to a polytope, with a wall for each rival arm. A pull whose
leader and challenger are unseen confines it to a union of such pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, Mismatch, NoLikelihood, StepLog
from irlbench.core.arrays import Floats, Ints
from irlbench.core.computing import computing
from irlbench.learners.stepwise.rule import STOP, Gram, RidgeRule, Setup

# Rounds are looked at in batches of this many, so that one compilation serves any number.
BATCH = 64
LEVELS = 12
MOST_ARMS_UNPAIRED = 100


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """`rounds` counts the pulls before each decision. `complete` if no decision is left out."""

    learner: RidgeRule
    setup: Setup
    rounds: Ints
    gram: Gram
    arm: Ints
    pairs: Ints | None
    complete: bool

    def __len__(self) -> int:
        return len(self.rounds)

    @property
    def hides_pairs(self) -> bool:
        """Whether the learner had leaders and challengers that the log does not show."""
        return self.learner.shows_pairs and self.pairs is None

    def each(self, function: Callable[..., Any], *columns: Ints) -> Any:
        """`function(learner, setup, gram, *row)` at every checkpoint."""
        return _in_batches(function, self.learner, self.setup, self.gram, *columns)

    def perturbations(self) -> Floats:
        """At each checkpoint, a square root of the covariance of the learner's perturbation."""
        return self.each(type(self.learner).perturbation)

    def implied_gaps(self, pairs: Ints) -> tuple[Floats, Floats]:
        """The rule's `implied_gap` for a pair at each checkpoint."""
        return self.each(type(self.learner).implied_gap, pairs)

    def shrinkage(self) -> Floats:
        """The matrices that take θ to the mean of each estimate."""
        return np.eye(self.setup.vectors.shape[1]) - self.learner.ridge * self.gram.inverse

    def possible_pairs(self) -> list[Ints]:
        """Each checkpoint's possible (leader, challenger), one a row."""
        n_arms = len(self.setup.vectors)
        if not self.learner.shows_pairs:
            return [np.array([[arm, arm]]) for arm in self.arm]
        if self.pairs is None and n_arms > MOST_ARMS_UNPAIRED:
            raise NoLikelihood(f"unseen pairs are sought among at most {MOST_ARMS_UNPAIRED} arms")
        if self.pairs is None:
            pulls = self.each(_pulls_by_pair)
            found = [
                np.argwhere((each == arm) & ~np.eye(n_arms, dtype=bool))
                for each, arm in zip(pulls, self.arm, strict=True)
            ]
        else:
            agrees = self.each(_pull, self.pairs) == self.arm
            agrees &= (self.pairs >= 0).all(axis=1) & (self.pairs[:, 0] != self.pairs[:, 1])
            found = [pair[None][: int(ok)] for pair, ok in zip(self.pairs, agrees, strict=True)]
        if self.arm[-1] == STOP:
            found[-1] = np.column_stack([np.arange(n_arms), np.full(n_arms, STOP)])
        for pairs, before in zip(found, self.rounds, strict=True):
            if len(pairs) == 0:
                raise Mismatch(f"{self.learner.name} would not make the pull of round {before + 1}")
        return found

    def walls(self, pairs: Ints, at: Ints | None = None) -> tuple[Floats, Floats]:
        """The piece of each pair, as normals · estimate ≥ offsets. `at` gives their checkpoints."""
        gram = self.gram if at is None else Gram(*(x[at] for x in self.gram))
        normals, offsets = _in_batches(
            type(self.learner).walls, self.learner, self.setup, gram, pairs
        )
        # A wall between copies of an arm, or one that no reward can move, holds by the tie rule.
        return normals, np.where(normals.any(axis=2), offsets, -np.inf)


def checkpoints(
    demonstration: Demonstration, most: int, complete_up_to: int = 0, opening: bool = False
) -> Checkpoints:
    """Every decision if there are at most `complete_up_to`, or else the `most` telling.

    With `opening`, the log's first rounds take the place of all but the last changes.
    """
    learner, log = _learner(demonstration), demonstration.step_log
    fresh = learner.decisions(log)
    if fresh is not None:
        complete = len(fresh) <= max(most, complete_up_to)
        if not complete:
            fresh = fresh[_telling_rounds(StepLog(log.pulled[fresh], log.n_arms), 0, most, opening)]
        return checkpoints_at(demonstration, fresh, complete)
    first = min(len(demonstration.arms), log.rounds) if learner.identifies else 0
    wrong = np.flatnonzero(log.pulled[:first] != np.arange(first))
    if len(wrong):
        raise Mismatch(
            f"{learner.name} starts with each arm in turn, but round {wrong[0] + 1} differs"
        )
    stopped = learner.identifies and not log.cut_short
    complete = log.rounds - first + stopped <= max(most, complete_up_to)
    rounds = (
        np.arange(first, log.rounds)
        if complete
        else _telling_rounds(log, first, most - stopped, opening)
    )
    if stopped:
        rounds = np.append(rounds, log.rounds)
    return checkpoints_at(demonstration, rounds.astype(int), complete)


def checkpoints_at(
    demonstration: Demonstration, rounds: Ints, complete: bool = False
) -> Checkpoints:
    """The decisions after so many pulls. One after the last pull is the stop."""
    rule, log = _learner(demonstration), demonstration.step_log
    rule.decisions(log)  # it refuses a log that has no walls
    if len(rounds) == 0:
        raise NoLikelihood(f"the log ends before {rule.name} makes a decision")
    learner = rule.compiled()
    setup = rule.setup(demonstration.arms.vectors, demonstration.noise_sd)
    gram = _in_batches(_gram, learner, setup, log.counts_before(rounds).astype(float))
    within = np.minimum(rounds, log.rounds - 1)
    arm = np.where(rounds < log.rounds, log.pulled[within], STOP).astype(int)
    pairs = log.pairs[within].astype(int) if log.pairs is not None and learner.shows_pairs else None
    return Checkpoints(learner, setup, rounds, gram, arm, pairs, complete)


def _learner(demonstration: Demonstration) -> RidgeRule:
    if not isinstance(learner := demonstration.learner, RidgeRule):
        raise NoLikelihood(f"irlbench has no likelihood for the decisions of {learner.name}")
    return learner


def _telling_rounds(log: StepLog, first: int, most: int, opening: bool) -> Ints:
    """The rounds on both sides of a change of decision, which pin the estimate between two walls.

    The last change of each kind comes first, then the last in each span of ever finer spans.
    """
    columns = [log.pulled] if log.pairs is None else list(log.pairs.T)
    changed = np.any([column[first + 1 :] != column[first:-1] for column in columns], axis=0)
    changes = first + 1 + np.flatnonzero(changed)[::-1]
    codes = sum(
        column[[changes - 1, changes]] * np.int64(log.n_arms) ** k
        for k, column in enumerate(columns)
    )
    arrivals = np.unique(np.asarray(codes)[1], return_inverse=True)[1]
    kinds = np.unique(np.sort(codes, axis=0), axis=1, return_inverse=True)[1].ravel()
    age = np.log(log.rounds / changes)
    levels = [
        arrivals,
        kinds,
        *(kinds + len(changes) * (age * 2**k).astype(int) for k in range(LEVELS)),
    ]
    chosen = dict.fromkeys([log.rounds - 1])
    for level in levels[:1] if opening else levels:
        for change in changes[np.sort(np.unique(level, return_index=True)[1])][:most].tolist():
            chosen.update(dict.fromkeys([change, change - 1]))
    spread = np.geomspace(log.rounds, first + 1, most).astype(int) - 1
    chosen.update(dict.fromkeys(range(first, first + most) if opening else spread))
    return np.sort([index for index in chosen if index >= first][:most])


def _in_batches(
    function: Callable[..., Any], learner: RidgeRule, setup: Setup, *columns: Any
) -> Any:
    count, parts = len(jax.tree.leaves(columns)[0]), []
    with computing():
        for start in range(0, count, BATCH):
            rows = np.minimum(np.arange(start, start + BATCH), count - 1)
            batch = jax.tree.map(lambda column, rows=rows: column[rows], columns)
            parts.append(jax.device_get(_batch(function, learner, setup, batch)))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)


@partial(jax.jit, static_argnums=(0, 1))
def _batch(function: Callable[..., Any], learner: RidgeRule, setup: Setup, columns: Any) -> Any:
    return jax.vmap(partial(function, learner, setup))(*columns)


def _gram(learner: RidgeRule, setup: Setup, counts: jax.Array) -> Gram:
    return learner.gram(setup.vectors, counts)


def _pull(learner: RidgeRule, setup: Setup, gram: Gram, pair: jax.Array) -> jax.Array:
    return learner.pull(setup, gram, pair[0], pair[1])


def _pulls_by_pair(learner: RidgeRule, setup: Setup, gram: Gram) -> jax.Array:
    arms = jnp.arange(len(setup.vectors))
    pull = partial(learner.pull, setup, gram)
    return jax.lax.map(lambda leader: jax.vmap(partial(pull, leader))(arms), arms)
