"""What expectation propagation leaves: a likelihood that is Gaussian in θ, near the posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from irlbench.core import Gaussian
from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.core.likelihood import Settings
from irlbench.inference.conditional import Conditional
from irlbench.inference.setting_priors import ScorePrior
from irlbench.likelihoods.chain.source import PRIOR_SCALE, Linearisation

# The sides of the settings' posterior are measured this many standard deviations from its mode.
SIDE = 2.0


class SettingsPosterior(NamedTuple):
    """The settings' scores are centre + frame · δ, and each δ has one spread below 0 and one above."""

    priors: Mapping[str, ScorePrior]
    centre: Floats
    frame: Floats
    spreads: Floats  # (2, k)

    def values(self, offsets: Floats) -> dict[str, Floats]:
        """Give the settings at each row of δ."""
        scores = self.centre + offsets @ self.frame.T
        return {key: x.value(scores[..., i]) for i, (key, x) in enumerate(self.priors.items())}

    def at_mode(self) -> dict[str, float]:
        """Give the settings at δ = 0."""
        return {key: float(x) for key, x in self.values(0 * self.centre).items()}

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw rows of δ."""
        shape = count, len(self.centre)
        above = rng.random(shape) < self.spreads[1] / self.spreads.sum(axis=0)
        return abs(rng.normal(size=shape)) * np.where(above, self.spreads[1], -self.spreads[0])


@dataclass(frozen=True, eq=False)
class LocalLikelihood:
    """With x = θ / u − `middle`, the log likelihood of θ given the settings at δ is

        exp(growth · δ) ((gradient + slopes · δ) · x − x · curvature · x / 2) + c(δ).

    The unit u is `unit` times the `powers` of the settings over their modes. The choices measure θ
    against it, so in that unit the likelihood is nearly the same for all settings. c(δ) is such that
    the `settings` have their posterior under θ's Gaussian `prior`, which has this `log_evidence`.
    Draws under that prior come from the `conditional`, which holds far from the mode too.
    """

    settings: SettingsPosterior
    conditional: Conditional
    prior: Gaussian
    unit: float
    powers: Mapping[str, float]
    middle: Floats
    gradient: Floats
    slopes: Floats
    curvature: Floats
    growth: Floats
    log_evidence: float
    # With the settings held at their mode.
    log_evidence_at_mode: float
    at: Linearisation
    failure: str

    @property
    def mode(self) -> Floats:
        """θ's posterior mean, with the settings at their mode."""
        return self.unit * self.middle

    def sample(
        self, count: int, rng: np.random.Generator
    ) -> tuple[Floats, dict[str, Floats], Floats]:
        """Draw θ and the settings. Also give the log density of θ under the Gaussian prior."""
        offsets = self.settings.sample(count, rng)
        values = self.settings.values(offsets)
        theta, (mean, factor) = self.conditional.sample(offsets / SIDE, rng), self.prior
        scale = np.reshape(values.get(PRIOR_SCALE, 1.0), (-1, 1))
        scores = (theta - mean) @ np.linalg.pinv(factor).T / scale
        volume = np.log(np.linalg.svd(factor, compute_uv=False)).sum()
        log_prior = -(scores**2 / 2 + np.log(scale * (2 * np.pi) ** 0.5)).sum(axis=1) - volume
        return theta, values, log_prior

    def log_likelihood(self, theta: Array, settings: Settings) -> Array:
        """Give it in JAX, up to a constant. The settings' priors must have been Gaussian on the line."""
        own = self.settings
        scores = jnp.array([x.score(settings[key], jnp) for key, x in own.priors.items()])
        offsets, unit = np.linalg.inv(own.frame) @ (scores - own.centre), self.unit_at(settings)

        def quadratic(point: Array) -> Array:
            x = point / unit - self.middle
            linear = self.gradient + self.slopes @ offsets
            return jnp.exp(self.growth @ offsets) * (x @ (linear - self.curvature @ x / 2))

        linear, precision = self._natural(offsets, unit)
        log_mean = (linear**2 / (1 + precision) - jnp.log1p(precision)).sum() / 2
        spreads = jnp.where(offsets > 0, own.spreads[1], own.spreads[0])
        of_settings = ((scores**2).sum() - ((offsets / spreads) ** 2).sum()) / 2
        return quadratic(theta) - quadratic(self.prior.mean) - log_mean + of_settings

    def unit_at(self, values: Mapping[str, Scalar]) -> Any:
        """Give the unit u for these values of the settings."""
        unit: Any = self.unit
        modes = self.settings.at_mode()
        for key, power in self.powers.items():
            unit = unit * (values[key] / modes[key]) ** power
        return unit

    def _natural(self, offsets: Array, unit: Any) -> tuple[Any, Any]:
        """Give the likelihood's linear term and precision along the `_axes`, from the prior's mean."""
        sizes, axes = self._axes
        weight = jnp.exp(offsets @ self.growth)
        fixed = (self.gradient + self.curvature @ self.middle) @ axes
        linear = (
            fixed
            + offsets @ (self.slopes.T @ axes)
            - self.prior.mean @ self.curvature @ axes / unit
        )
        return weight * linear / unit, weight * sizes / unit**2

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        """The directions of θ in which the prior is standard and the curvature diagonal."""
        factor = self.prior.factor
        sizes, rotation = np.linalg.eigh(factor.T @ self.curvature @ factor)
        return np.maximum(sizes, 0), factor @ rotation
