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
from irlbench.core.arrays import Floats, Ints, Scalar
from irlbench.core.computing import computing
from irlbench.core.likelihood import Settings
from irlbench.learners.parts.base import Gram, Setup, part
from irlbench.learners.stepwise.base import StepLearner
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.rule import STOP, HighestScore, WalledRule

# Rounds are looked at in batches of this many, so that one compilation serves any number.
BATCH = 64
LEVELS = 12
MOST_ARMS_UNPAIRED = 100


@part
class Rescaling:
    """The setting, if any, to which the bonus or the perturbation is proportional, and its stated value.

    To double it is to halve θ and the noise, so the walls can stay where they are.
    """

    key: str = ""
    stated: Scalar = 1.0

    def of(self, settings: Settings) -> Scalar:
        """Give the factor that takes θ and the noise into the unit of the walls."""
        return self.stated / settings[self.key] if self.key in settings else 1.0


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """`rounds` counts the pulls before each decision. `complete` if no decision is left out."""

    name: str
    rule: WalledRule
    rescaling: Rescaling
    free_settings: tuple[str, ...]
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
        return self.rule.has_pairs and self.pairs is None

    def each(self, function: Callable[..., Any], *columns: Ints) -> Any:
        """Compute `function(rule, setup, gram, *row)` at every checkpoint."""
        return _in_batches(function, self.rule, self.setup, self.gram, *columns)

    def perturbations(self) -> Floats:
        """At each checkpoint, a square root of the covariance of the learner's perturbation."""
        return self.each(type(self.rule).perturbation)

    def implied_gaps(self, pairs: Ints) -> tuple[Floats, Floats]:
        """The rule's `implied_gap` for a pair at each checkpoint."""
        return self.each(type(self.rule).implied_gap, pairs)

    def shrinkage(self) -> Floats:
        """The matrices that take θ to the mean of each estimate."""
        return np.eye(self.setup.vectors.shape[1]) - self.rule.ridge * self.gram.inverse

    def possible_pairs(self) -> list[Ints]:
        """Each checkpoint's possible (leader, challenger), one a row."""
        n_arms = len(self.setup.vectors)
        if not self.rule.has_pairs:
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
                raise Mismatch(f"{self.name} would not make the pull of round {before + 1}")
        return found

    def walls(self, pairs: Ints, at: Ints | None = None) -> tuple[Floats, Floats]:
        """The piece of each pair, as normals · estimate ≥ offsets. `at` gives their checkpoints."""
        gram = self.gram if at is None else jax.tree.map(lambda x: x[at], self.gram)
        normals, offsets = _in_batches(type(self.rule).walls, self.rule, self.setup, gram, pairs)
        # A wall between copies of an arm, or one that no reward can move, holds by the tie rule.
        return normals, np.where(normals.any(axis=2), offsets, -np.inf)


def checkpoints(
    demonstration: Demonstration, most: int, complete_up_to: int = 0, opening: bool = False
) -> Checkpoints:
    """Every decision if there are at most `complete_up_to`, or else the `most` telling.

    With `opening`, the log's first rounds take the place of all but the last changes.
    """
    rule, log = _rule(demonstration), demonstration.step_log
    fresh = fresh_decisions(demonstration)
    if fresh is not None:
        complete = len(fresh) <= max(most, complete_up_to)
        if not complete:
            fresh = fresh[_telling_rounds(StepLog(log.pulled[fresh], log.n_arms), 0, most, opening)]
        return checkpoints_at(demonstration, fresh, complete)
    first = min(len(demonstration.arms), log.rounds) if rule.searches else 0
    wrong = np.flatnonzero(log.pulled[:first] != np.arange(first))
    if len(wrong):
        raise Mismatch(
            f"{demonstration.learner.name} starts with each arm in turn, but round {wrong[0] + 1} differs"
        )
    stopped = rule.searches and demonstration.shows_stop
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
    rule, log, name = _rule(demonstration), demonstration.step_log, demonstration.learner.name
    if len(rounds) == 0:
        raise NoLikelihood(f"the log ends before {name} makes a decision")
    setup = rule.setup(demonstration.arms.vectors, demonstration.noise_sd)
    gram = _in_batches(_gram, rule, setup, log.counts_before(rounds).astype(float))
    within = np.minimum(rounds, log.rounds - 1)
    arm = np.where(rounds < log.rounds, log.pulled[within], STOP).astype(int)
    pairs = log.pairs[within].astype(int) if log.pairs is not None and rule.has_pairs else None
    scaling = _rescaling(demonstration), free_settings(demonstration)
    return Checkpoints(name, rule, *scaling, setup, rounds, gram, arm, pairs, complete)


def walled_rule(demonstration: Demonstration) -> WalledRule | None:
    """Give the rule that puts walls around the learner's estimate in this log, if there is one."""
    learner = demonstration.learner
    if not isinstance(learner, StepLearner) or demonstration.offers is not None:
        return None
    rule = learner.make_rule(demonstration)
    return (
        rule if isinstance(rule, WalledRule) and not learner.spare_entries(demonstration) else None
    )


def free_settings(demonstration: Demonstration) -> tuple[str, ...]:
    """List the settings that move no wall, or only rescale them all, and so may be sampled."""
    rule, key = _rule(demonstration), _rescaling(demonstration).key
    if key:
        return "noise_sd", key
    is_greedy = isinstance(rule, HighestScore) and not (rule.policy.bonus or rule.perturbs)
    return ("noise_sd",) if is_greedy else ()


def fresh_decisions(demonstration: Demonstration) -> Ints | None:
    """List the rounds in which the learner decided afresh, or give None for all."""
    learner, log = demonstration.learner, demonstration.step_log
    if not isinstance(learner, Maximiser):
        return None
    if (learner.batch, learner.forced) == (1, 0) and log.versions is None:
        return None
    rounds = learner.rounds_of(demonstration)
    chose, fresh = np.asarray(rounds.forced) < 0, np.append(True, rounds.updates[:-1])
    changed = chose & ~fresh & (log.pulled != np.roll(log.pulled, 1))
    if changed.any() and learner.ties != "random":
        raise Mismatch(
            f"round {changed.argmax() + 1} changes arm within a batch, where {learner.name} "
            "has learnt nothing new"
        )
    return np.flatnonzero(chose & fresh)


def _rule(demonstration: Demonstration) -> WalledRule:
    if (rule := walled_rule(demonstration)) is None:
        name = demonstration.learner.name
        raise NoLikelihood(f"these decisions of {name} put no walls around its estimate")
    return rule


def _rescaling(demonstration: Demonstration) -> Rescaling:
    learner, rule = demonstration.learner, _rule(demonstration)
    if isinstance(learner, Maximiser) and isinstance(rule, HighestScore) and rule.policy.multiplier:
        for key, value in learner.values_in_use().items():
            doubled = learner.with_values({key: 2 * value}).make_rule()
            if doubled and doubled.policy.multiplier == 2 * rule.policy.multiplier:
                return Rescaling(key, float(value))
    return Rescaling()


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


def _in_batches(function: Callable[..., Any], rule: WalledRule, setup: Setup, *columns: Any) -> Any:
    count, parts = len(jax.tree.leaves(columns)[0]), []
    with computing():
        for start in range(0, count, BATCH):
            rows = np.minimum(np.arange(start, start + BATCH), count - 1)
            batch = jax.tree.map(lambda column, rows=rows: column[rows], columns)
            parts.append(jax.device_get(_batch(function, rule, setup, batch)))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)


@partial(jax.jit, static_argnums=0)
def _batch(function: Callable[..., Any], rule: WalledRule, setup: Setup, columns: Any) -> Any:
    return jax.vmap(partial(function, rule, setup))(*columns)


def _gram(rule: WalledRule, setup: Setup, counts: jax.Array) -> Gram:
    return rule.gram(setup.vectors, counts)


def _pull(rule: WalledRule, setup: Setup, gram: Gram, pair: jax.Array) -> jax.Array:
    return rule.pull(setup, gram, pair[0], pair[1])


def _pulls_by_pair(rule: WalledRule, setup: Setup, gram: Gram) -> jax.Array:
    arms = jnp.arange(len(setup.vectors))
    pull = partial(rule.pull, setup, gram)
    return jax.lax.map(lambda leader: jax.vmap(partial(pull, leader))(arms), arms)
