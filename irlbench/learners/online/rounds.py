"""A log as the arrays that compiled code steps through, in chunks of one length."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, Offers
from irlbench.core.arrays import Array, Bools, Floats, Ints, padded
from irlbench.learners.online.rule import OnlineRule

CHUNK = 1024


class Rounds(NamedTuple):
    """For T rounds of K slots. `offers` and `offered` are None if the arms never change.

    `forced` has the slot that the learner was made to pull, or else −1.
    """

    offers: "Array | None"  # (T, K, d)
    offered: "Array | None"  # (T, K)
    forced: Array
    learns: Array

    def on_offer(self, arms: Array) -> tuple[jax.Array, jax.Array]:
        """Of a single round: each slot's features, and whether it is filled, with one lane."""
        if self.offers is None or self.offered is None:
            return jnp.asarray(arms)[..., None], jnp.ones((len(arms), 1), dtype=bool)
        return jnp.asarray(self.offers)[..., None], jnp.asarray(self.offered)[:, None]


def make_rounds(
    learner: OnlineRule, length: int, n_arms: int, offers: Offers | None, slots: Ints | None = None
) -> Rounds:
    """The forced rounds pull the `slots` of a log, or else each slot in turn."""
    numbers = np.arange(length)
    offered: Bools | None = None if offers is None else offers.arms >= 0
    width = n_arms if offered is None else offered.shape[1]
    forced = width if learner.forced is None else learner.forced
    if slots is None and offered is not None:
        turn = numbers % offered.sum(axis=1)
        slots = (offered.cumsum(axis=1) > turn[:, None]).argmax(axis=1)
    return Rounds(
        None if offers is None else offers.vectors,
        offered,
        np.where(numbers < forced, numbers % width if slots is None else slots, -1),
        ((numbers + 1) % learner.batch == 0) | (numbers + 1 == forced),
    )


def rounds_of(learner: OnlineRule, demonstration: Demonstration) -> tuple[Floats, Rounds]:
    """Those of a log, after the arms' features if these never change, or else zeros in their shape."""
    log, offers = demonstration.step_log, demonstration.offers
    rounds = make_rounds(learner, log.rounds, log.n_arms, offers, log.slots)
    vectors = demonstration.arms.vectors if offers is None else np.zeros(offers.vectors.shape[1:])
    return with_spare(vectors, rounds, learner.spare_entries(demonstration))


def with_spare(vectors: Floats, rounds: Rounds, spare: int) -> tuple[Floats, Rounds]:
    """With one intercept as a last feature, or with one for each slot."""
    if spare == 0:
        return vectors, rounds
    ones = np.ones((len(vectors), 1)) if spare == 1 else np.eye(spare)
    if rounds.offers is not None:
        each = np.broadcast_to(ones, (len(rounds.offers), *ones.shape))
        rounds = rounds._replace(offers=np.dstack([rounds.offers, each]))
    return np.hstack([vectors, ones]), rounds


def chunks(arrays: Any) -> Iterator[tuple[Any, int]]:
    """Arrays with a row for each round, cut and padded to one length, and how many rows are real."""
    length = len(jax.tree.leaves(arrays)[0])
    for start in range(0, length, CHUNK):
        chunk = jax.tree.map(lambda x, at=start: padded(x[at : at + CHUNK], (CHUNK,)), arrays)
        yield chunk, min(CHUNK, length - start)


def stepped(step: Any, state: Any, chunk: Any, count: int) -> tuple[Any, Any]:
    """`lax.scan` over a chunk's first `count` rows."""

    def row(index: int | jax.Array) -> Any:
        return jax.tree.map(lambda x: x[index], chunk)

    def body(index: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, results = step(carry[0], row(index))
        return state, jax.tree.map(lambda kept, x: kept.at[index].set(x), carry[1], results)

    shapes = jax.eval_shape(step, state, row(0))[1]
    empty = jax.tree.map(lambda x: jnp.zeros((CHUNK, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, body, (state, empty))
