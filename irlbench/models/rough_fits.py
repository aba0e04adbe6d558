"""Quick fits of a smooth likelihood under Gaussian priors: a mode, then a few importance draws.

They serve to compare many models of one log, so nothing here is compiled.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from irlbench.core import Likelihood
from irlbench.core.arrays import Floats
from irlbench.core.unknowns import UNKNOWNS
from irlbench.samplers.importance import adaptive_importance, resample
from irlbench.samplers.modes import Parts, find_mode

# A wide prior is an even mixture of the stated one, stretched by each of these factors.
STRETCHES = 2.0 ** np.arange(-1, 6.5, 0.5)
DRAWS = 400
EFFECTIVE, MOST_POINTS = 16, 256
# A search starts from the best of these multiples of a guess at θ, with these standard scores of
# the first free setting.
MULTIPLES, SCORES = (0.3, 1.0, 3.0), (-1.4, -0.7, 0.0, 0.7, 1.4)


class Spread(NamedTuple):
    """A Gaussian prior, entry by entry. That of a setting is on the real line."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, draws: Floats) -> "Spread":
        """By the quantiles of draws, one a row."""
        low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        return cls(centre, np.maximum((high - low) / 2, 1e-12 * abs(centre) + 1e-100))


class RoughFit(NamedTuple):
    """Draws of θ and of the free settings, one a row, and the log evidence by Laplace's method.

    `sampled` is that by importance sampling, if enough of its points were effective.
    """

    log_evidence: float
    sampled: float | None
    theta: Floats
    settings: dict[str, Floats]

    def log_odds(self, other: "RoughFit") -> float:
        """By the best method that both have, since each has its own bias."""
        if self.sampled is None or other.sampled is None:
            return self.log_evidence - other.log_evidence
        return self.sampled - other.sampled


class Task(NamedTuple):
    """The first `terms` of a likelihood, with θ's prior as it is stated or, if `wide`, stretched."""

    likelihood: Likelihood
    prior: Spread
    free: Mapping[str, Spread]
    wide: bool = True
    terms: int | None = None

    def values(self, points: Floats) -> tuple[Floats, dict[str, Floats]]:
        """θ and the settings, from their standard scores."""
        d = len(self.prior.centre)
        settings = {
            key: from_real_line(key, prior.centre + prior.spread * points[:, d + index])
            for index, (key, prior) in enumerate(self.free.items())
        }
        return self.prior.centre + self.prior.spread * points[:, :d], settings

    def parts(self, points: Floats) -> Parts:
        """What a search for the mode needs."""
        d, stretches = len(self.prior.centre), STRETCHES if self.wide else np.ones(1)
        squares = (points[:, :d] ** 2).sum(axis=1, keepdims=True)
        mixed = -squares / (2 * stretches**2) - d * np.log(stretches)
        log_prior = logsumexp(mixed, axis=1) - np.log(len(stretches))
        log_prior -= ((points[:, d:] ** 2).sum(axis=1) + points.shape[1] * np.log(2 * np.pi)) / 2
        # The first point's stretch serves for all, since differences are taken from it.
        shrink = np.sqrt(softmax(mixed[0]) @ stretches**-2)
        scores = np.hstack([shrink * points[:, :d], points[:, d:]])
        return Parts(
            self.likelihood.terms(*self.values(points))[:, : self.terms], log_prior, scores
        )


def rough_fit(
    task: Task, guess: Floats, rng: np.random.Generator, worth: float = -np.inf
) -> RoughFit:
    """If Laplace's method puts the log evidence below `worth`, that rougher answer stands."""
    starts = np.zeros((len(MULTIPLES), len(SCORES), len(guess) + len(task.free)))
    starts[..., : len(guess)] = (
        (np.outer(MULTIPLES, guess) - task.prior.centre) / task.prior.spread
    )[:, None]
    if task.free:
        starts[..., len(guess)] = SCORES
    mode = find_mode(task.parts, starts.reshape(-1, starts.shape[2]), worth)
    mean, factor = mode.gaussian
    points, sampled = mean + rng.normal(size=(DRAWS, len(mean))) @ factor.T, None
    if mode.log_evidence > worth:
        weighted = adaptive_importance(
            lambda at: task.parts(at).total, mode.gaussian, EFFECTIVE, MOST_POINTS, rng
        )
        # With many unknowns, so few points would miss most of the mass.
        if weighted.effective >= EFFECTIVE / 2:
            sampled = weighted.log_evidence
        if weighted.effective >= EFFECTIVE:
            points, _ = resample(*weighted, (DRAWS,), rng)
    log_evidence = float(np.nan_to_num(mode.log_evidence, nan=-np.inf, posinf=-np.inf))
    return RoughFit(log_evidence, sampled, *task.values(points))


def to_real_line(key: str, values: Floats | float) -> Floats:
    """A setting is positive, unless it is known to have another range."""
    if key in UNKNOWNS and UNKNOWNS[key].low < 0:
        return np.asarray(values)
    return logit(values) if key in UNKNOWNS and UNKNOWNS[key].high == 1 else np.log(values)


def from_real_line(key: str, values: Floats) -> Floats:
    """The inverse of `to_real_line`."""
    if key in UNKNOWNS and UNKNOWNS[key].low < 0:
        return values
    values = np.clip(values, -30, 30)
    return expit(values) if key in UNKNOWNS and UNKNOWNS[key].high == 1 else np.exp(values)
