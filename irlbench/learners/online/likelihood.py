"""The filter's likelihood of a log: for many values of θ at once, or for one with its gradient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, NoLikelihood, Unsupported
from irlbench.core.arrays import Array, Floats, array_hash
from irlbench.core.compiling import compiled
from irlbench.core.likelihood import Settings
from irlbench.learners.online.filter import Belief, Choices, Filter, sweeps
from irlbench.learners.online.lanes import LANES
from irlbench.learners.online.observations import check_propensities, observed_choices
from irlbench.learners.online.rounds import Rounds, chunks, rounds_of, stepped
from irlbench.learners.online.rule import OnlineRule
from irlbench.learners.online.work import MOST_FIXED_WORK, MOST_WORK, multiplications
from irlbench.models.batched import BatchedLikelihood

# The multiplications that importance sampling may spend, and the fewest points that it gets.
SAMPLING_WORK, LEAST_EVALUATIONS = 2e11, 384
LEAST_ROUNDS = 100
# These settings change what the learner knows, so they get lanes only when they differ.
OF_THE_MIND = ("regularization", "discount", "learning_rate", "width_floor")
REPEATS = (
    "the same few offers come up again and again before a learner with no noise in its scores, "
    "where the filter's intervals are too narrow"
)
BASELINE = (
    "the mean reward (demonstrator.baseline) was inferred, and the choices barely tell it from θ: "
    "90% intervals then cover about 80%. State it, and the other settings, if you can"
)
LONG = 3000
LONG_CONES = (
    "on so long a log of Thompson sampling among many fixed arms, the filter's intervals are too "
    "narrow: at 10,000 rounds, 90% intervals cover about 85%"
)
Rows = tuple[Rounds, Choices]


@dataclass(frozen=True, eq=False, kw_only=True)
class FilterLikelihood(BatchedLikelihood):
    """`stated` has the value of each continuous setting, unless a caller gives another."""

    outline: OnlineRule
    vectors: Floats
    rows: Rows
    stated: Mapping[str, float]

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        groups = [
            np.minimum(start + np.arange(LANES), len(theta) - 1)
            for start in range(0, len(theta), LANES)
        ]
        stated = {
            key: np.full(1 if key in OF_THE_MIND else LANES, x) for key, x in self.stated.items()
        }
        lanes = [
            (theta[own].T, stated | {k: x[own] for k, x in settings.items()}) for own in groups
        ]
        beliefs: list[Belief | None] = [None] * len(groups)
        columns = []
        for chunk, count in chunks(self.rows):
            chunk, parts = jax.device_put(chunk), []
            for index, own in enumerate(lanes):
                beliefs[index], terms = compiled(_filter_chunk)(
                    self.outline, self.vectors, *own, beliefs[index], chunk, count
                )
                parts.append(np.asarray(terms)[:count].T)
            columns.append(np.vstack(parts)[: len(theta)])
        return np.hstack(columns)

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        return _filter_all(
            self.outline, self.vectors, theta, {**self.stated, **settings}, self.rows
        )


def filter_likelihood(learner: OnlineRule, demonstration: Demonstration) -> FilterLikelihood:
    """Raises `Unsupported` at once if it would take too long."""
    check_propensities(demonstration, learner.forced)
    learner, log = learner.on(demonstration.offers), demonstration.step_log
    d = demonstration.arms.d + learner.spare_entries(demonstration)
    width = log.n_arms if log.offers is None else log.offers.arms.shape[1]
    if log.offers is None:
        # Even a single rival allows only so many rounds, and the rest need not be looked at.
        most = int(MOST_FIXED_WORK / (d * multiplications(d, 1, width)))
        demonstration = replace(demonstration, log=log.first(max(most, 1)))
    vectors, rounds = rounds_of(learner, demonstration)
    choices = observed_choices(learner, demonstration, rounds)
    cost = multiplications(d, choices.rivals.shape[1] * sweeps(learner, width, d), width)
    length = min(
        len(choices.slot), int((MOST_WORK if log.offers else MOST_FIXED_WORK) / (d * cost))
    )
    if length < log.rounds and (log.offers is not None or length < LEAST_ROUNDS):
        refusal = Unsupported if log.offers else NoLikelihood
        raise refusal(
            f"with {width} offers a round and {d} features, the filter takes at most {length:,} "
            f"rounds, and the log has {log.rounds:,}; use its start, or fewer features"
        )
    rows = jax.tree.map(lambda x: x[:length], (rounds, choices))
    stated = learner.values() | {"noise_sd": float(demonstration.noise_sd)}
    outline = learner.outline()
    part = f"the first {length:,} rounds" if length < log.rounds else "every round"
    doubts = {
        REPEATS: _repeats_walls(learner, demonstration),
        BASELINE: "baseline" in demonstration.unknown,
        LONG_CONES: sweeps(learner, width, d) > 1 and log.offers is None and length > LONG,
    }
    return FilterLikelihood(
        outline=outline,
        vectors=vectors,
        rows=rows,
        stated=stated,
        key=(outline, *stated.items(), array_hash(jax.tree.leaves((vectors, rows)))),
        evaluations=max(int(SAMPLING_WORK / (cost * length)), LEAST_EVALUATIONS),
        free=tuple(stated),
        detail=f"approximate: a Gaussian filter on the learner's estimate, through {part}",
        approximate=True,
        warnings=tuple(warning for warning, applies in doubts.items() if applies),
    )


def _repeats_walls(learner: OnlineRule, demonstration: Demonstration) -> bool:
    offers = demonstration.offers
    if not learner.rides_walls or demonstration.log.rounds < LEAST_ROUNDS:
        return False
    if offers is None:
        return True
    sample = offers.vectors[:2000].reshape(-1, offers.vectors[0].size)
    return len(np.unique(sample, axis=0)) < len(sample) / 20


def _filter_chunk(
    outline: OnlineRule,
    vectors: Floats,
    theta: jax.Array,
    settings: Settings,
    belief: Belief | None,
    chunk: Rows,
    count: int,
) -> tuple[Belief, jax.Array]:
    watcher = Filter(outline, vectors, theta, settings)
    if belief is None:
        belief = watcher.start(jax.tree.map(lambda x: x[0], chunk))
    return stepped(watcher.step, belief, chunk, count)


@partial(jax.jit, static_argnums=0)
def _filter_all(
    outline: OnlineRule, vectors: Floats, theta: jax.Array, settings: Settings, rows: Rows
) -> jax.Array:
    lanes = {key: jnp.reshape(value, 1) for key, value in settings.items()}
    watcher = Filter(outline, vectors, theta[:, None], lanes)
    first = watcher.start(jax.tree.map(lambda x: x[0], rows))
    return jax.lax.scan(watcher.step, first, rows)[1][:, 0]
