"""The reward: a pull's mean and variance, given θ."""

import jax
import numpy as np

from irlbench.core.arrays import Array, Scalar
from irlbench.core.settings import setting
from irlbench.learners.parts.base import part


@part
class Reward:
    """The mean is `baseline` + x · θ. For binary rewards that is the chance of a 1."""

    rewards: str = setting("`binary` is for clicks.", choices=("gaussian", "binary"))
    baseline: Scalar = setting(
        "The mean reward is this plus x · θ.",
        low=-np.inf,
        prior="Normal(0, 0.5)",
        typical=0.0,
        scales=True,
    )
    noise_sd: Scalar = 1.0

    def moments(self, linear: Array) -> tuple[Array, Scalar]:
        """Give the mean and the variance, from x · θ."""
        mean = self.baseline + linear
        if self.rewards == "gaussian":
            return mean, self.noise_sd**2
        chance = mean.clip(0, 1)
        return chance, chance * (1 - chance)

    def draw(self, linear: Array, noise: Array) -> Array:
        """Give a reward, from x · θ and a standard normal draw."""
        mean = self.moments(linear)[0]
        if self.rewards == "gaussian":
            return mean + self.noise_sd * noise
        return 1.0 * (jax.scipy.special.ndtr(noise) < mean)
