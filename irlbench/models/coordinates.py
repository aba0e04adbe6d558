"""θ and the unknown settings as one vector on the real line, in which the posterior is nearly Gaussian.

Where the unit of the rewards is in doubt, the posterior is a cone around θ's direction. A stretch
along that axis, which is logarithmic far from zero, makes it a cylinder.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, biject_to

from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.models import priors

# Where the stretch turns from linear to logarithmic, in standard deviations of the prior.
KNEE = 0.05
# Rows are padded to a multiple of this many, so that JAX meets few shapes.
ROWS = 512


class Values(NamedTuple):
    """At each of n points: the sites, the log prior of each, and the prior's standard scores.

    `log_density` is that of the prior in the coordinates.
    """

    sites: dict[str, Floats]
    log_priors: dict[str, Floats]
    log_density: Floats
    scores: Floats


class Coordinates:
    """For the sites of these priors, of which `theta` comes first. `axis` is a direction of θ, or None."""

    def __init__(self, named: Mapping[str, Distribution], axis: Floats | None):
        self.priors = dict(named)
        self._maps = {name: biject_to(prior.support) for name, prior in named.items()}
        summaries = [priors.unconstrained_summary(prior) for prior in named.values()]
        self.centre, self.spread = map(np.concatenate, zip(*summaries, strict=True))
        ends = np.cumsum([0, *(len(centre) for centre, _ in summaries)])
        self.columns = {name: slice(*ends[x : x + 2]) for x, name in enumerate(named)}
        self._axis, self._stretched = np.zeros(ends[-1]), np.zeros(ends[-1], dtype=bool)
        if axis is not None and priors.is_unbounded(named["theta"]):
            for name, prior in named.items():
                self._stretched[self.columns[name]] = priors.is_unbounded(prior)
            self._axis[: len(axis)] = axis / self.spread[: len(axis)]
            self._axis /= np.linalg.norm(self._axis)

    def __len__(self) -> int:
        return len(self.centre)

    def values(self, points: Floats) -> Values:
        """Of points, one a row."""
        along = np.clip(points @ self._axis, -30, 30)[:, None]
        across = np.cosh(along) * (points - along * self._axis)
        stretched = KNEE * (np.sinh(along) * self._axis + across)
        free = self.spread * np.where(self._stretched, stretched, points)
        count = len(points)
        total = np.log(self.spread).sum() + self._stretched.sum() * np.log(
            KNEE * np.cosh(along[:, 0])
        )
        rows = np.resize(free, (-(-count // ROWS) * ROWS, len(self)))
        sites, log_priors = {}, {}
        for name, prior in self.priors.items():
            own = (
                rows[:, self.columns[name]] if prior.shape() else rows[:, self.columns[name].start]
            )
            found = _onto_support(prior)(own)
            sites[name], log_priors[name], volume = (np.asarray(x)[:count] for x in found)
            total = total + log_priors[name] + volume
        return Values(sites, log_priors, total, (free - self.centre) / self.spread)

    def free(self, sites: Mapping[str, Scalar]) -> jax.Array:
        """One value of each site, on the real line."""
        return jnp.hstack([self._maps[name].inv(jnp.asarray(sites[name])) for name in self.priors])

    def point(self, free: Array) -> jax.Array:
        """The coordinates of one value on the real line."""
        scaled = jnp.asarray(free) / self.spread
        height = scaled @ self._axis / KNEE
        across = (scaled / KNEE - height * self._axis) / jnp.sqrt(1 + height**2)
        return jnp.where(self._stretched, jnp.arcsinh(height) * self._axis + across, scaled)


@lru_cache(maxsize=64)
def _onto_support(prior: Distribution) -> Callable[[Floats], tuple[jax.Array, ...]]:
    """From the real line: the values, their log prior, and the log Jacobian."""
    onto = biject_to(prior.support)

    def mapped(free: jax.Array) -> tuple[jax.Array, ...]:
        value = onto(free)
        return value, prior.log_prob(value), onto.log_abs_det_jacobian(free, value)

    return jax.jit(mapped)
