"""LinTS's settings and rule, and its choice of likelihood and check."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Gaussian, Likelihood, NoLikelihood
from irlbench.learners.stepwise.learner import RidgeLearner
from irlbench.learners.stepwise.rule import Gram, Setup


@dataclass(frozen=True)
class LinTS(RidgeLearner):
    """The perturbation is N(0, scale² A⁻¹). `scale` defaults to LinUCB's confidence radius."""

    name: ClassVar[str] = "lints"
    keeps_to_setup: ClassVar[bool] = True
    perturbs: ClassVar[bool] = True
    constant: ClassVar[str] = "scale"

    scale: float | None = None

    def perturbation(self, setup: Setup, gram: Gram) -> jax.Array:
        scale = self.radius(setup, gram) if self.scale is None else setup.radius
        return scale * jnp.linalg.cholesky(gram.inverse)

    def likelihood(
        self, demonstration: Demonstration, prior: Gaussian, effort: Effort
    ) -> Likelihood:
        from irlbench.learners.lints.laplace import laplace_likelihood

        # Each round hides a perturbation of d numbers beside its reward.
        if demonstration.log.rounds * (demonstration.arms.d + 1) > effort.exact_rounds:
            return laplace_likelihood(demonstration, prior)
        return super().likelihood(demonstration, prior, effort)

    def check(
        self, demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        from irlbench.learners.lints.check import check_thompson

        if assumed.sampled:
            return super().check(demonstration, assumed, rng)
        if self.scale is not None and self.scale < demonstration.noise_sd:
            raise NoLikelihood("under so small a perturbation, the fit's interpolation would show")
        return check_thompson(demonstration, assumed, rng)
