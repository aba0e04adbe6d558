"""A setting's prior on the real line, where the search for its posterior runs. It needs NumPy alone."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from irlbench.core import Demonstration
from irlbench.core.arrays import Floats, Scalar
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import Setting
from irlbench.inference import priors

# In standard scores.
GRID = np.linspace(-12, 12, 2401)


@dataclass(frozen=True, eq=False)
class ScorePrior:
    """A setting between `low` and `high` is the image of centre + spread · score on the real line.

    `table` has the score's log density on `GRID`. Without one, the score is standard normal.
    """

    centre: float
    spread: float
    low: float = 0.0
    high: float = np.inf
    table: Floats | None = None

    @classmethod
    def around(cls, value: float, spread: float, declared: Setting) -> "ScorePrior":
        """Make one with this median, and this spread on the real line."""
        standard = cls(0.0, 1.0, declared.low, declared.high)
        return replace(standard, centre=float(standard.score(value)), spread=spread)

    @classmethod
    def like(cls, draws: Floats, low: float, high: float) -> "ScorePrior":
        """Make one with the median and the spread of these draws."""
        standard = cls(0.0, 1.0, low, high)
        lower, centre, upper = standard.score(np.quantile(draws, [0.16, 0.5, 0.84]))
        return replace(standard, centre=centre, spread=max((upper - lower) / 2, 1e-6))

    def value(self, score: Floats) -> Floats:
        """Give the setting at these scores."""
        line = self.centre + self.spread * score
        if np.isfinite(self.low) and np.isfinite(self.high):
            return self.low + (self.high - self.low) / (1 + np.exp(-line.clip(-30, 30)))
        if np.isfinite(self.low):
            return self.low + np.exp(line.clip(-100, 100))
        return self.high - np.exp(-line.clip(-100, 100)) if np.isfinite(self.high) else line

    def score(self, value: Scalar, xp: Any = np) -> Any:
        """Give the score of a value of the setting. `xp` is NumPy, or JAX's."""
        line = 0.0 if np.isfinite([self.low, self.high]).any() else value
        if np.isfinite(self.low):
            line += xp.log(xp.maximum(value - self.low, 1e-300))
        if np.isfinite(self.high):
            line -= xp.log(xp.maximum(self.high - value, 1e-300))
        return (line - self.centre) / self.spread

    def log_density(self, score: Floats) -> Floats:
        """Give that of the score."""
        if self.table is None:
            return -(score**2 + np.log(2 * np.pi)) / 2
        return np.interp(score, GRID, self.table, -np.inf, -np.inf)

    def log_prob(self, value: Floats) -> Floats:
        """Give the log density of the setting itself."""
        score = self.score(value)
        return self.log_density(score) - self._log_derivative(score)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draw values of the setting."""
        return self.quantile(rng.random(shape))

    def quantile(self, shares: Floats) -> Floats:
        """Give the values below which these shares of the prior lie."""
        mass = np.cumsum(np.exp(self.log_density(GRID)))
        return self.value(np.interp(mass[-1] * shares, mass, GRID))

    def _log_derivative(self, score: Floats) -> Floats:
        return np.log(
            np.maximum(self.value(score + 1e-4) - self.value(score - 1e-4), 1e-300) / 2e-4
        )


def score_prior(key: str, spec: "PriorSpec | ScorePrior", declared: Setting) -> ScorePrior:
    """Read and check a setting's prior."""
    if isinstance(spec, ScorePrior):
        return spec
    return _tabulated(priors.setting_prior(key, spec, declared))


def unknown_priors(demonstration: Demonstration) -> dict[str, ScorePrior]:
    """Give the prior of each unknown setting."""
    declared = settings_of(demonstration.learner)
    return {key: score_prior(key, x, declared[key]) for key, x in demonstration.unknown.items()}


@lru_cache(maxsize=64)
def _tabulated(prior: Distribution) -> ScorePrior:
    low, high = (float(ends[0]) for ends in priors.support_bounds(prior))
    draws = priors.sample_prior(prior, np.random.default_rng(0), priors.PRIOR_DRAWS)
    found = ScorePrior.like(draws, low, high)
    table = np.asarray(prior.log_prob(found.value(GRID))) + found._log_derivative(GRID)
    return replace(found, table=np.nan_to_num(table, nan=-1e10, neginf=-1e10))
