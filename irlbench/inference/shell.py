"""The prior of a θ whose direction alone can be known: a Gaussian's directions, at about its usual length.

Where θ and the noise show only in their ratio, a free length would add a long, curved ridge to the
posterior and nothing to the answer.
"""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from irlbench.core import Gaussian
from irlbench.core.arrays import Array, Floats
from irlbench.inference.priors import gaussian_summary

# The spread of the logarithm of the length.
THICKNESS = 0.1
# Of the noise level, beside a θ of length 1. Its lower tail is short, since a log with few arms cannot
# tell little noise from none, where chains crawl, and to overstate the noise only widens the answer.
NOISE_PRIOR = "LogNormal(0.4, 0.65)"


class Shell(Distribution):
    """θ = factor · u, where u has a uniform direction and a log-normal length around 1. Unnormalised."""

    support = constraints.real_vector
    pytree_data_fields = ("factor", "whitening")

    def __init__(self, factor: Floats):
        self.factor, self.whitening = factor, np.linalg.inv(factor)
        super().__init__(event_shape=(len(factor),))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        normal = jax.random.normal(key, (*sample_shape, len(self.factor) + 1))
        u, length = normal[..., 1:], jnp.exp(THICKNESS * normal[..., :1])
        return (length * u / jnp.linalg.norm(u, axis=-1, keepdims=True)) @ self.factor.T

    def log_prob(self, value: Array) -> jax.Array:
        log_length = jnp.log(((value @ self.whitening.T) ** 2).sum(axis=-1)) / 2
        return -((log_length / THICKNESS) ** 2) / 2 - len(self.factor) * log_length

    def narrowing(self, near: Gaussian) -> Gaussian:
        """Hold a Gaussian, whose first entries are θ, to the part of the shell that it points to."""
        d = len(self.factor)
        u = self.whitening @ near.mean[:d]
        # A Gaussian that has no clear direction covers the whole shell already.
        if np.linalg.norm(u) < np.linalg.norm(self.whitening @ near.factor[:d]):
            return near
        row = np.zeros((1, len(near.mean) + 1))
        row[0, :d], row[0, -1] = u / np.linalg.norm(u) @ self.whitening, 1.0
        return near.given(row / THICKNESS)


@lru_cache(maxsize=32)
def shell_of(gaussian: Distribution) -> Shell:
    """One object for each prior, since compilations are kept by its identity."""
    factor = gaussian_summary(gaussian).factor
    return Shell(factor * len(factor) ** 0.5)
