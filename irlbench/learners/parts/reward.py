"""The reward: a pull's mean and variance, given θ."""

from typing import Any

import jax
import numpy as np

from irlbench.core.arrays import Array, Scalar
from irlbench.core.settings import setting
from irlbench.learners.parts.base import part


@part
class Reward:
    """The mean is `baseline` + x · θ, or the logistic function of that. Of a click, it is the chance."""

    rewards: str = setting(
        "`binary` is for clicks whose chance is linear, and `logistic` for those whose log odds are.",
        choices=("gaussian", "binary", "logistic"),
    )
    baseline: Scalar = setting(
        "It is added to x · θ. With `null` it is 0, or inferred for a log of clicks.",
        low=-np.inf,
        prior="Normal(0, 0.5)",
        typical=0.0,
        scales=True,
    )
    noise_sd: Scalar = 1.0
    drift: Scalar = setting(
        "How far θ wanders over the whole log, in prior standard deviations. `theta` is its last value.",
        default=0.0,
        end=0.0,
        prior="LogNormal(-0.7, 1)",
        typical=0.5,
        keeps_default=True,
    )

    def moments(self, linear: Array) -> tuple[Array, Scalar, Scalar]:
        """Give the mean, the variance and the mean's slope, from x · θ."""
        mean = self.baseline + linear
        if self.rewards == "gaussian":
            return mean, self.noise_sd**2, 1.0
        if self.rewards == "binary":
            chance = mean.clip(0, 1)
            return chance, chance * (1 - chance), 1.0
        xp: Any = mean.__array_namespace__()
        chance = 1 / (1 + xp.exp(-mean.clip(-30, 30)))
        return chance, chance * (1 - chance), chance * (1 - chance)

    def draw(self, linear: Array, noise: Array) -> Array:
        """Give a reward, from x · θ and a standard normal draw."""
        mean = self.moments(linear)[0]
        if self.rewards == "gaussian":
            return mean + self.noise_sd * noise
        return 1.0 * (jax.scipy.special.ndtr(noise) < mean)
