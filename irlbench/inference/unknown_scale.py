"""A Gaussian prior of θ whose spread is multiplied by an unknown s, with log s normal.

A long θ makes a learner settle at once, so its log barely bounds the length from above. Only the
prior's tail can then keep an interval honest.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from numpyro.distributions import Distribution, constraints

from irlbench.core.arrays import Array

# The mean and the standard deviation of log s.
LOG_SCALE = (0.0, 1.5)
# After a start of unknown length, the learner's own error in θ's direction goes as 1/s, and the log
# bounds it only from above. So the prior is weighed by 1/s, which makes it flat in that error and not in
# its logarithm, as is usual for a standard deviation that may be near zero (Gelman 2006).
LOG_SCALE_IF_LATE = (LOG_SCALE[0] - LOG_SCALE[1] ** 2, LOG_SCALE[1])
# s is integrated out on these standard scores of its logarithm.
SCORES = np.linspace(-7, 7, 211)
LOG_WEIGHTS = -(SCORES**2) / 2 - np.log(np.exp(-(SCORES**2) / 2).sum())


class UnknownScale(Distribution):
    """θ = centre + s (z − centre), where z is drawn from the `gaussian` and has that centre."""

    support = constraints.real_vector
    pytree_data_fields = ("gaussian",)
    pytree_aux_fields = ("log_scale",)

    def __init__(self, gaussian: Distribution, log_scale: tuple[float, float] = LOG_SCALE):
        self.gaussian, self.log_scale = gaussian, log_scale
        super().__init__(event_shape=gaussian.shape())

    @property
    def mean(self) -> Array:
        return self.gaussian.mean

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        of_scale, of_draw = jax.random.split(key)
        scale = self._scale(jax.random.normal(of_scale, (*sample_shape, 1)))
        return self.mean + scale * (self.gaussian.sample(of_draw, sample_shape) - self.mean)

    def log_prob(self, value: Array) -> jax.Array:
        peak, scales = self.gaussian.log_prob(self.mean), self._scale(SCORES)
        fall = jnp.asarray(self.gaussian.log_prob(value) - peak)[..., None] / scales**2
        return peak + logsumexp(LOG_WEIGHTS + fall - self.event_shape[0] * jnp.log(scales), axis=-1)

    def _scale(self, scores: Array) -> jax.Array:
        return jnp.exp(self.log_scale[0] + self.log_scale[1] * scores)
