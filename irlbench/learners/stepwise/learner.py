"""The base of a user's own policy on a ridge estimate."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Scalar
from irlbench.core.settings import Setting
from irlbench.learners.parts import Parts
from irlbench.learners.parts.base import Gram, Setup
from irlbench.learners.parts.bonuses import OwnBonus
from irlbench.learners.stepwise.maximiser import ConfidentMaximiser


@dataclass(frozen=True)
class RidgeLearner(ConfidentMaximiser):
    """It pulls the offer of the highest ridge estimate plus `bonus`, which is all that you write.

    Contexts, batches and the other settings of `linucb` come with it. Any field of yours whose
    default is a positive `float` may be `unknown`, which means within a factor of about e of that.
    """

    def bonus(self, setup: Setup, gram: Gram) -> jax.Array:
        """Give, in JAX, what is added to the estimated mean of each row of `setup.vectors`."""
        return jnp.zeros(len(setup.vectors))

    def radius(self, setup: Setup, gram: Gram, events: int = 1) -> jax.Array:
        """Give the textbook's confidence radius, with `delta` shared among that many events."""
        return self.make_radius()(setup, gram, events)

    @property
    def declared_settings(self) -> dict[str, Setting]:
        ours = {field.name for field in fields(RidgeLearner)}
        declared = {key: x for key, x in super().declared_settings.items() if key in ours}
        own = {field.name: _declared(field) for field in fields(self) if field.name not in ours}
        return declared | {key: x for key, x in own.items() if x is not None}

    def parts(self, noise_sd: Scalar, has_offers: bool, values: Mapping[str, Scalar]) -> Parts:
        parts = super().parts(noise_sd, has_offers, values)
        bonus = OwnBonus(None, self, {key: x for key, x in values.items() if key != "noise_sd"})
        return parts._replace(policy=replace(parts.policy, bonus=bonus))


def _declared(field: Field[Any]) -> Setting | None:
    if "setting" in field.metadata:
        return field.metadata["setting"]
    if not (isinstance(field.default, float) and 0 < field.default < math.inf):
        return None
    prior = f"LogNormal({math.log(field.default):.6g}, 1)"
    return Setting(
        "", low=-math.inf, optional=True, prior=prior, typical=field.default, keeps_default=True
    )
