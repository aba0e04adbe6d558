"""Stand-ins for the rounds that a ridge learner learnt from and that its log lacks.

A ridge estimate depends on some rounds only through their Gram matrix. So the rounds between two rows
are taken for more pulls like those nearby, and those before the log for a pull along each axis of the
log's own Gram matrix or, after a warm start, of all its offers'. That is approximate.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import uniform_filter1d

from irlbench.core import Demonstration, Unsupported
from irlbench.core.arrays import Array, Floats, Ints, Scalar
from irlbench.learners.parts.memory import Ridge
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.rounds import Rounds
from irlbench.likelihoods.chain.arrays import Steps

# A choice is not used while the rows so far give the Gram matrix with a greater relative error.
MOST_ERROR = 0.25
# The lost rounds are shared among so many rows around them, since they are no more like any one.
ROWS_SHARING = 41


class Weights(NamedTuple):
    """How many rounds each row stands for, and each of the `axes` that come before the log."""

    rows: Array  # (T,)
    axes: Array  # (d or 0, d)
    earlier: Array  # (d or 0,)


class StandIns:
    """The log's counter supplies the settings, if it has one.

    `usable` marks the choices that count.
    """

    def __init__(self, demonstration: Demonstration, learner: Maximiser, rounds: Rounds):
        log, self._learner = demonstration.step_log, learner
        self.any, d = learner.lacks_rounds(demonstration), rounds.offers.shape[2]
        self._numbers, self._gaps = log.numbers, np.ones(log.rounds)
        if log.weights is not None:
            self._gaps = np.maximum(log.weights, 1)
        self._axes, self._shares, self.levels = np.zeros((0, d)), np.zeros(0), np.zeros(0)
        self.usable = np.ones(log.rounds, dtype=bool)
        if not self.any:
            return
        # Vowpal Wabbit learns from a thinned log itself, and weighs each row by what it stands for.
        # It leaves out the same first choices as other learners, so that their evidences compare.
        self.any = not (learner.make_memory().adapts and learner.is_whole and log.numbers is None)
        if self.any:
            _require_ridge_on_offers(demonstration, learner)
            self._axes, self._shares, self.levels = _gram_axes(
                rounds, log.slots, learner.warm_start
            )
        if log.numbers is not None:
            self._gaps = _gaps(log.numbers)
        # Each row of a slate is a pull of its own.
        self._shares = self._shares * log.rounds / len(np.unique(log.round_numbers))
        seen = np.arange(1, log.rounds + 1)
        lost = 1 - seen / np.cumsum(self.weights({}).rows)
        # A Gram matrix that is scaled up from n rows is off by about √(d/n).
        self.usable = d * lost / seen < MOST_ERROR**2
        if self.usable.mean() < 0.5:
            raise Unsupported(
                f"with {d} entries of θ, a sample needs about {2 * d / MOST_ERROR**2:,.0f} rows to stand "
                f"in for the rest, and this one has {log.rounds:,}; estimator=logit assumes no learner"
            )

    def weights(self, values: Mapping[str, Scalar]) -> Weights:
        """Give them for these values of the unknown settings."""
        own = self._learner.with_values(values)
        if self._numbers is None:
            before, rows = own.rounds_before, self._gaps / own.sample_rate
        else:
            before, rows = own.rounds_before + self._numbers[0] - 1, self._gaps
        return Weights(rows, self._axes, self._shares * before + 1e-9)

    def steps(self, logged: Steps, weights: Weights, gains: Array) -> Steps:
        """Put the steps before the log, which have these gains, in front of its own."""
        if not self.any:
            return logged
        is_traced = any(isinstance(x, jax.Array) for x in jax.tree.leaves((logged, weights, gains)))
        joined: Any = jnp.concatenate if is_traced else np.concatenate
        features, gain, _, slope, offset, variance, extra, bridge = logged
        return Steps(
            joined([weights.axes, features]),
            joined([gains, gain]),
            np.zeros((len(gains) + len(gain), 0, gain.shape[1])),
            joined([slope.mean() + 0 * self.levels, slope]),
            joined([offset.mean() * self.levels, offset]),
            joined([variance.mean() / weights.earlier, variance / weights.rows]),
            extra,
            bridge,
        )


def _require_ridge_on_offers(demonstration: Demonstration, learner: Maximiser) -> None:
    memory = learner.make_memory()
    if demonstration.offers is None:
        raise Unsupported(
            "on arms that never change, the log cannot stand in for the rounds that it lacks; "
            "estimator=tolerant allows for a late start or a few gaps"
        )
    if type(memory) is not Ridge or memory.discount is not None:
        raise Unsupported(
            f"rounds that the log lacks can be modelled only for a ridge learner with no discount, "
            f"and not for this {learner.name}; estimator=logit assumes no learner"
        )
    log = demonstration.step_log
    if (log.numbers is not None or log.weights is not None) and learner.sample_rate != 1:
        raise Unsupported("the log's own `round` or `pdrop` gives its sample_rate, so state none")


def _gaps(numbers: Ints) -> Floats:
    distinct, places = np.unique(numbers, return_inverse=True)
    gaps = uniform_filter1d(np.diff(distinct).astype(float), ROWS_SHARING)
    return np.append(gaps, 1.0)[places]


def _gram_axes(rounds: Rounds, slots: Ints, is_even: bool) -> tuple[Floats, Floats, Floats]:
    """Give the mean pull's axes, its share of each, and how much of a baseline each would bring."""
    offers, offered = np.asarray(rounds.offers), np.asarray(rounds.offered)
    rows = offers[offered] if is_even else offers[np.arange(len(slots)), slots]
    mean, (values, axes) = rows.mean(axis=0), np.linalg.eigh(rows.T @ rows / len(rows))
    is_real = values > 1e-12 * values.max()
    return axes.T, values * is_real, mean @ axes / np.where(is_real, values, np.inf)
