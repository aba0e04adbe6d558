"""LinUCB (Li et al. 2010): pull the arm with the highest upper confidence bound."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from irlbench.core.arrays import Scalar
from irlbench.learners.stepwise.learner import RidgeLearner
from irlbench.learners.stepwise.rule import Gram, Setup


@dataclass(frozen=True)
class LinUCB(RidgeLearner):
    """With `alpha`, that constant takes the place of the confidence radius."""

    name: ClassVar[str] = "linucb"
    keeps_to_setup: ClassVar[bool] = True
    constant: ClassVar[str] = "alpha"
    # It changes arm after a low reward, so a posterior from many changes would overstate ‖θ‖.
    prefers_opening: ClassVar[bool] = True

    alpha: float | None = None

    def radius(self, setup: Setup, gram: Gram, events: int = 1) -> Scalar:
        return super().radius(setup, gram, events) if self.alpha is None else setup.radius

    def bonus(self, setup: Setup, gram: Gram) -> jax.Array:
        return self.bonuses(setup, gram)
