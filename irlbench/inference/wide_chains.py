"""A short run of the exact sampler, with the noise level unknown and a Cauchy prior on θ.

The stated model's evidence over this one's is the mean, over these draws, of the ratio of their
densities. Both are in standard units, so that every log of a shape shares one compilation.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
import scipy
from scipy.special import logsumexp

from irlbench.core import Demonstration, Gaussian
from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.core.estimate import LOG
from irlbench.core.likelihood import Settings
from irlbench.inference.plain_model import PlainModel
from irlbench.inference.priors import Spread
from irlbench.likelihoods.hidden import Hidden, WalledLikelihood
from irlbench.samplers.chains import Chains

# Of the logarithm of the noise level over the stated one. Less noise than stated does little harm.
NOISE_CENTRE, NOISE_SPREAD = 0.6, 0.8
CHAINS, DRAWS = 4, 100


class WideDraws(NamedTuple):
    """With the log odds for an unknown noise level, and for the wide prior."""

    theta: Floats
    noise_sd: Floats
    noise_odds: float
    prior_odds: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Standardised:
    """A `Hidden` of θ's standard scores, and of the noise level over the stated one."""

    hidden: Hidden
    prior: Spread
    noise_sd: Scalar

    @property
    def design(self) -> Array:
        return self.hidden.design

    @property
    def real(self) -> Array:
        return self.hidden.real

    def effective(self, theta: Array, settings: Settings) -> Array:
        return self.hidden.effective(self.prior.centre + self.prior.spread * theta, {})

    def spread(self, settings: Settings) -> Array:
        return self.hidden.spread({"noise_sd": self.noise_sd * settings["noise_sd"]})

    def allows(self, values: jax.Array) -> jax.Array:
        return self.hidden.allows(values)

    def tilt(self, values: jax.Array) -> Scalar:
        return self.hidden.tilt(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class StandardLikelihood(WalledLikelihood):
    """The `original`, whose θ and hidden values are `origin` + `units` times these."""

    original: WalledLikelihood
    origin: Floats
    units: Floats

    def start(self, shift: Floats) -> Floats:
        return (self.original.start(shift) - self.origin) / self.units


def wide_chains(
    demonstration: Demonstration,
    likelihood: WalledLikelihood,
    prior: Spread,
    rng: np.random.Generator,
) -> WideDraws:
    """The chains are too short to be judged, so the answer is rough."""
    d, size = len(prior.centre), len(likelihood.hidden.design)
    origin, units = np.append(prior.centre, np.zeros(size)), np.append(prior.spread, np.ones(size))
    mean, factor = likelihood.approximation
    standard = StandardLikelihood(
        hidden=Standardised(likelihood.hidden, prior, float(demonstration.noise_sd)),
        enclosure=likelihood.enclosure,
        loadings=likelihood.loadings,
        approximation=Gaussian((mean - origin) / units, factor / units[:, None]),
        trajectories=likelihood.trajectories,
        exact_walls=likelihood.exact_walls,
        original=likelihood,
        origin=origin,
        units=units,
    )
    spec = f"LogNormal({NOISE_CENTRE}, {NOISE_SPREAD})"
    seen = replace(demonstration, noise_sd=1.0, unknown={"noise_sd": spec}, oracle=None)
    chains = Chains(PlainModel(seen, _cauchy(d)).pose(standard, CHAINS, rng, 1.0), rng)
    chains.warm_up()
    draws = chains.run(DRAWS)
    scores, ratios = draws["latent"]["theta"].reshape(-1, d), draws["latent"]["noise_sd"].ravel()

    of_prior = scipy.stats.norm.logpdf(scores).sum(axis=1) - scipy.stats.multivariate_t(
        np.zeros(d)
    ).logpdf(scores)
    # Given the hidden values, the noise level is integrated out on a grid.
    squares, count = draws["chi_squared"][LOG].ravel() * ratios**2, np.sum(likelihood.hidden.real)
    grid = np.linspace(-4, 5, 901)
    weights = scipy.stats.norm.pdf(grid, NOISE_CENTRE, NOISE_SPREAD) * (grid[1] - grid[0])
    unknown = logsumexp(-count * grid - np.outer(squares, np.exp(-2 * grid)) / 2, axis=1, b=weights)
    return WideDraws(
        prior.centre + prior.spread * scores,
        demonstration.noise_sd * ratios,
        -float(logsumexp(-squares / 2 - unknown, b=1 / len(ratios))),
        -float(logsumexp(of_prior, b=1 / len(ratios))),
    )


@cache
def _cauchy(d: int) -> dist.Distribution:
    return dist.MultivariateStudentT(1.0, np.zeros(d), np.eye(d))
