"""A phased-elimination log as arrays whose shapes do not depend on its active sets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, Gaussian, Mismatch
from irlbench.core.arrays import Array, Bools, Floats, Ints
from irlbench.core.likelihood import Settings
from irlbench.learners.phased_elimination.rule import elimination_rule, principal_axes, survives
from irlbench.likelihoods.eliminations.pulls_alone import read_design
from irlbench.samplers.leaders import Region


class Eliminations(NamedTuple):
    """The `Hidden` of L phases, K arms and d features: each phase's fit, along its own axes.

    An arm that is neither `kept` nor `gone` after a phase has an unseen fate. When a phase's pulls
    span fewer than d directions, its spare axes are zero, and its fit along them is a N(0, 1) that
    nothing depends on.
    """

    arms: Floats  # (d, K)
    axes: Floats  # (L, d, d): the principal axes of the phase's pulls, as columns
    error: Floats  # (L, d): the fit's standard error along each axis, at unit noise
    epsilon: Floats  # (L,)
    kept: Bools  # (L, K)
    gone: Bools  # (L, K)
    noise_sd: float
    units: Floats  # (d,): of the features, by which the arms here are divided

    @property
    def design(self) -> Floats:
        return self.axes.transpose(0, 2, 1).reshape(self.error.size, -1) * self.units

    @property
    def real(self) -> Bools:
        return self.error.ravel() > 0

    def effective(self, theta: Array, settings: Settings) -> Array:
        return theta

    def spread(self, settings: Settings) -> jax.Array:
        return jnp.where(
            self.real, settings.get("noise_sd", self.noise_sd) * self.error.ravel(), 1.0
        )

    def allows(self, values: jax.Array) -> jax.Array:
        fits = (self.axes * values.reshape(self.error.shape)[:, None, :]).sum(axis=2)
        active: Array = jnp.ones(self.arms.shape[1], dtype=bool)
        agrees = jnp.bool(True)
        for phase, scores in enumerate(fits @ self.arms):
            active = survives(scores, active, self.epsilon[phase])
            agrees &= ~jnp.where(active, self.gone[phase], self.kept[phase]).any()
        return agrees

    def unconstrained(self, prior: Gaussian) -> Gaussian:
        """θ and the fits, before any elimination is seen."""
        return prior.with_readings(self.design, np.asarray(self.spread({})))

    def regions(self) -> list[Region]:
        """The rule as geometry. An arm of unseen fate is in each phase that may have dropped it."""
        fates = (100 * self.gone.sum(axis=0) - self.kept.sum(axis=0)).astype(np.int16)
        # In the order of their fates, those in play are always the first so many.
        order = self._first_copies(fates)
        order = order[np.argsort(fates[order], kind="stable")]
        regions, arms = [], self.arms.take(order, axis=1)
        for axes, epsilon, kept, gone in zip(
            self.axes, self.epsilon, self.kept, self.gone, strict=True
        ):
            kept, gone = kept[order], gone[order]
            low, high = np.where(gone, 2 * epsilon, 0.0), np.where(kept, 2 * epsilon, np.inf)
            # Stored by column, many short rows are scored fastest.
            regions.append(Region((axes.T @ arms[:, : len(order)]).T, low, high, ~gone))
            order = order[~gone]
        return regions

    def _first_copies(self, fates: Ints) -> Ints:
        """One of each set of arms that share both their features and their recorded fate."""
        marks = np.sort(sum(np.sqrt(2 + index) * x for index, x in enumerate(self.arms)))
        if np.diff(marks).all():
            return np.arange(len(fates))
        keys = np.ascontiguousarray(np.vstack([self.arms + 0.0, fates]).T)
        return np.sort(np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_index=True)[1])


def gather_eliminations(demonstration: Demonstration) -> tuple[Eliminations, list[int]]:
    """The arrays, and the phases whose choice among equally good designs they leave unused."""
    rule = elimination_rule(demonstration)
    vectors, log = demonstration.arms.ordinary, demonstration.phase_log
    if log.eliminated is None:
        kept, gone, ambiguous = _fates_from_pulls(vectors, log.pulls[: log.finished_phases])
    else:
        kept, ambiguous = log.survived[: log.finished_phases], []
        gone = ~kept
    # With no decision to learn from, one phase that constrains nothing stands in.
    if len(kept) == 0:
        kept = gone = np.zeros((1, len(vectors)), dtype=bool)
    phases, d = len(kept), demonstration.arms.d
    axes, error = np.zeros((phases, d, d)), np.zeros((phases, d))
    for phase in range(phases):
        basis, eigenvalues = principal_axes(vectors, log.pulls[phase])
        axes[phase, :, : len(eigenvalues)] = basis
        error[phase, : len(eigenvalues)] = eigenvalues**-0.5
    epsilon, noise_sd = rule.accuracies(np.arange(1, phases + 1)), float(demonstration.noise_sd)
    units = demonstration.arms.units
    return Eliminations(
        vectors.T.copy(), axes, error, epsilon, kept, gone, noise_sd, units
    ), ambiguous


def _fates_from_pulls(vectors: Floats, pulls: Ints) -> tuple[Bools, Bools, list[int]]:
    """Each phase's decision shows only in the next phase's design."""
    kept = np.zeros((max(len(pulls) - 1, 0), len(vectors)), dtype=bool)
    gone = kept.copy()
    candidates = np.ones(len(vectors), dtype=bool)
    ambiguous = []
    for phase, counts in enumerate(pulls[1:], start=2):
        if (counts[~candidates] > 0).any():
            raise Mismatch(f"phase {phase} pulls an arm that an earlier design shows was gone")
        surely_active, candidates, unique = read_design(phase, vectors, counts, candidates)
        kept[: phase - 1] |= surely_active
        gone[phase - 2] = ~candidates
        if not unique:
            ambiguous.append(phase)
    return kept, gone, ambiguous
