"""LinUCB (Li et al. 2010): pull the arm with the highest upper confidence bound."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Scalar
from irlbench.learners.online.rule import Setting
from irlbench.learners.online.walled import WalledLearner
from irlbench.learners.stepwise.rule import Gram, Setup, squared_norms


@dataclass(frozen=True)
class LinUCB(WalledLearner):
    """The bonus is the confidence radius, or else `alpha`, times √(`width_floor` + x A⁻¹ x)."""

    name: ClassVar[str] = "linucb"
    keeps_to_setup: ClassVar[bool] = True
    constant: ClassVar[str] = "alpha"
    continuous: ClassVar[tuple[str, ...]] = (*WalledLearner.continuous, "alpha", "width_floor")
    # It changes arm after a low reward, so a posterior from many changes would overstate ‖θ‖.
    prefers_opening: ClassVar[bool] = True

    alpha: Setting = None
    _: KW_ONLY
    width_floor: Setting = 0.0

    def radius(self, setup: Setup, gram: Gram, events: int = 1) -> Scalar:
        return super().radius(setup, gram, events) if self.alpha is None else setup.radius

    def bonuses(self, setup: Setup, gram: Gram) -> jax.Array:
        widths = jnp.sqrt(self.width_floor + squared_norms(setup.vectors, gram.inverse))
        return widths * self.radius(setup, gram)

    def bonus(self, setup: Setup, gram: Gram) -> jax.Array:
        return self.bonuses(setup, gram)
