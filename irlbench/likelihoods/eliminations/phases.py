"""The log of an elimination learner as arrays whose shapes do not depend on its active sets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, Gaussian
from irlbench.core.arrays import Array, Bools, Floats, Ints, Scalar
from irlbench.core.likelihood import Settings
from irlbench.learners.elimination.criterion import principal_axes, survives
from irlbench.learners.elimination.family import criterion_of
from irlbench.likelihoods.eliminations.pulls_alone import fates_of

# An unknown threshold's value is about the first, once its unit has been fitted. Its prior is
# log-uniform above the second and flat below, since a pole at 0 would stall the sampler.
USUAL_VALUE, FLAT_BELOW = 0.5, 0.1


class Eliminations(NamedTuple):
    """The `Hidden` of L phases, K arms and d features.

    A phase has p hidden values: least squares on its own rewards, along the axes of its pulls, and
    then its threshold if that is unknown. Its point is the fit that the learner decides on, along
    the axes of its `frames`, and again any unknown threshold.

    An arm that is neither `kept` nor `gone` after a phase has an unseen fate. A spare value, such as
    that of an axis which the pulls do not span, is a N(0, 1) that nothing depends on.
    """

    arms: Floats  # (d, K)
    axes: Floats  # (L, d, p), as columns
    error: Floats  # (L, p): each value's standard error, at unit noise
    frames: Floats  # (L, d, p)
    loadings: Floats  # (L, p, L · p): each point, from all the values
    thresholds: Floats  # (L,): where they are stated, or have no value of their own
    threshold_units: Floats  # (L,): what a phase's last value counts in, if it is a threshold, or 0
    widths: Floats | None  # (L, K, K)
    any_rival: bool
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

    @property
    def has_thresholds(self) -> bool:
        """Whether they are stated, and so take no values."""
        return self.error.shape[1] == len(self.arms)

    def effective(self, theta: Array, settings: Settings) -> Array:
        return theta

    def spread(self, settings: Settings) -> jax.Array:
        return jnp.where(
            self.real, settings.get("noise_sd", self.noise_sd) * self.error.ravel(), 1.0
        )

    def tilt(self, values: jax.Array) -> Scalar:
        """An unknown threshold is log-uniform."""
        return (
            0.0
            if self.has_thresholds
            else self.tilts(values.reshape(self.error.shape)[:, -1]).sum()
        )

    def tilts(self, last_values: Array) -> jax.Array:
        """Give each phase's share of the `tilt`."""
        tilts = last_values**2 / 2 - jnp.log(last_values**2 + FLAT_BELOW**2) / 2
        return jnp.where(self.threshold_units > 0, tilts, 0.0)

    def allows(self, values: jax.Array) -> jax.Array:
        points = (self.loadings * values).sum(axis=2)
        fits = (self.frames * points[:, None, :]).sum(axis=2)
        thresholds = self.thresholds + self.threshold_units * points[:, -1]
        active: Array = jnp.ones(self.arms.shape[1], dtype=bool)
        agrees = jnp.bool(True)
        for phase, scores in enumerate(fits @ self.arms):
            widths = None if self.widths is None else self.widths[phase]
            active = survives(scores, active, thresholds[phase], widths, self.any_rival)
            agrees &= ~jnp.where(active, self.gone[phase], self.kept[phase]).any()
        return agrees

    def of_arms(self, arms: Ints) -> "Eliminations":
        """Keep the fates of these arms alone, under the rule `gap`."""
        own = self._replace(
            arms=self.arms[:, arms], kept=self.kept[:, arms], gone=self.gone[:, arms]
        )
        if own.has_thresholds:
            return own
        thresholds, units = _unknown_thresholds(own.arms.T, None, own.kept, own.gone)
        return own._replace(thresholds=thresholds, threshold_units=units)

    def unconstrained(self, prior: Gaussian) -> Gaussian:
        """θ and the values, before any elimination is seen."""
        return prior.with_readings(self.design, np.asarray(self.spread({})))


def gather_eliminations(demonstration: Demonstration) -> tuple[Eliminations, list[str]]:
    """The arrays, and each way in which they stand for the log only approximately."""
    criterion, arms, log = criterion_of(demonstration), demonstration.arms, demonstration.phase_log
    vectors = arms.ordinary
    kept, gone, doubts = fates_of(vectors, log)
    # With no decision to learn from, one phase that constrains nothing stands in.
    if len(kept) == 0:
        kept = gone = np.zeros((1, len(vectors)), dtype=bool)

    phases, d, size = len(kept), arms.d, arms.d + (criterion.thresholds is None)
    axes, frames = np.zeros((2, phases, d, size))
    error, widths = np.zeros((phases, size)), []
    loadings = np.eye(phases * size).reshape(phases, size, phases, size)
    for phase in range(phases):
        basis, eigenvalues = principal_axes(vectors, log.pulls[phase])
        rank, remembered = len(eigenvalues), criterion.remembered(phase + 1)
        axes[phase, :, :rank], error[phase, :rank] = basis, eigenvalues**-0.5
        pulls = log.pulls[remembered].sum(axis=0)
        if criterion.regularization or remembered.start < phase:
            basis, eigenvalues = criterion.axes(arms.vectors, pulls)
            precisions = np.where(error > 0, error, np.inf)[remembered] ** -2.0
            moments = np.einsum("dr,ldp,lp->rlp", basis / eigenvalues, axes[remembered], precisions)
            loadings[phase, : len(eigenvalues), remembered] = moments
        frames[phase, :, : len(eigenvalues)] = basis
        widths.append(criterion.widths(arms.vectors, pulls))
    paired = None if criterion.rule == "gap" else np.array(widths)
    if criterion.thresholds is None:
        thresholds, threshold_units = _unknown_thresholds(vectors, paired, kept, gone)
    else:
        thresholds, threshold_units = criterion.thresholds[:phases], np.zeros(phases)
    eliminations = Eliminations(
        vectors.T.copy(),
        axes,
        error,
        frames,
        loadings.reshape(phases, size, -1),
        thresholds,
        threshold_units,
        paired,
        criterion.any_rival,
        kept,
        gone,
        float(demonstration.noise_sd),
        arms.units,
    )
    return eliminations, doubts


def _unknown_thresholds(
    vectors: Floats, widths: Floats | None, kept: Bools, gone: Bools
) -> tuple[Floats, Floats]:
    """Give the `thresholds` and their units. A log-uniform one that is bounded on one side runs off.

    It goes to ∞ in a phase that drops no arm, and to 0 in one that keeps a single arm.
    """
    drops = np.diff(gone.sum(axis=1), prepend=0) > 0
    keeps_several = np.array([own.any() and np.ptp(vectors[own], axis=0).any() for own in kept])
    width = 1.0 if widths is None else widths.mean(axis=(1, 2))
    return np.where(drops, 0.0, np.inf), (drops & keeps_several) / width
