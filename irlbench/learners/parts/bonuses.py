"""Bonuses: what a policy adds to each offer's estimated mean."""

from collections.abc import Mapping
from copy import copy
from dataclasses import field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Scalar
from irlbench.core.settings import setting
from irlbench.learners.parts.base import Gram, Setup, part, squared_norms


@part
class Radius:
    """The self-normalised confidence radius of Abbasi-Yadkori, Pál and Szepesvári (2011).

    It is σ √(log det(A/λ) + 2 log(events / δ)) + √λ S, if δ is shared among that many events.
    By `dimension`, the root is that of d log(events (1 + t) / (λ δ)) after t pulls.
    """

    delta: Scalar = setting("The chance that a bound may fail.", high=1.0)
    norm_bound: Scalar = setting(
        "S, its bound on ‖θ‖.", prior="LogNormal(0.7, 1)", typical=2.0, scales=True
    )
    ridge: Scalar = 1.0
    radius_rule: str = setting(
        "`dimension` is the radius in the script of LinGapE's authors.",
        default="determinant",
        choices=("determinant", "dimension"),
    )

    def __call__(self, setup: Setup, gram: Gram, events: int = 1) -> jax.Array:
        if self.radius_rule == "determinant":
            squared = gram.log_det + 2 * jnp.log(events / self.delta)
        else:
            spent = events * (1 + gram.counts.sum()) / (self.ridge * self.delta)
            squared = setup.vectors.shape[-1] * jnp.maximum(jnp.log(spent), 0)
        return setup.noise_sd * jnp.sqrt(squared) + self.ridge**0.5 * self.norm_bound


@part
class Bonus:
    """A bonus is `alpha` times its `shape`, or the shape alone if it has no `alpha`."""

    # It rises for an arm that waits, so the learner never meets the very same constraint twice.
    grows: ClassVar[bool] = False

    alpha: "Scalar | None" = setting(
        "The widths' multiplier. `null` is the textbook's radius.",
        end=0.0,
        prior="LogNormal(-0.5, 1)",
        typical=0.6,
        scales=True,
    )

    def shape(self, setup: Setup, gram: Gram) -> jax.Array:
        """Give a number for each offer."""
        raise NotImplementedError

    def __call__(self, setup: Setup, gram: Gram) -> jax.Array:
        return self.shape(setup, gram) * (1.0 if self.alpha is None else self.alpha)


@part
class ConfidenceBonus(Bonus):
    """√(`width_floor` + x A⁻¹ x), times `alpha` or else the `radius` (Li et al. 2010).

    `unpulled_discount` comes off the squared width of an arm that was never pulled.
    """

    radius: Radius | None
    width_floor: Scalar = setting(
        "Added under each width's root.",
        end=0.0,
        prior="LogNormal(-1, 1.5)",
        typical=0.4,
        keeps_default=True,
    )
    unpulled_discount: "Scalar | None" = None

    def shape(self, setup: Setup, gram: Gram) -> jax.Array:
        squares = self.width_floor + squared_norms(setup.vectors, gram.inverse)
        if self.unpulled_discount is not None:
            squares -= self.unpulled_discount * (gram.counts == 0)
        # The floor keeps the gradient finite at an empty slot.
        widths = jnp.sqrt(jnp.maximum(squares, 1e-300))
        return widths if self.radius is None else widths * self.radius(setup, gram)


@part
class CountBonus(Bonus):
    """√(2 ln t / n) for an arm with n of the t pulls (Auer, Cesa-Bianchi and Fischer 2002)."""

    grows: ClassVar[bool] = True

    def shape(self, setup: Setup, gram: Gram) -> jax.Array:
        spent = 2 * jnp.log(jnp.maximum(gram.counts.sum(), 1.0)) + 1e-12
        return jnp.sqrt(spent / jnp.maximum(gram.counts, 1e-18))


@part
class OwnBonus(Bonus):
    """The method `bonus` of a user's `learner`, whose stated settings stay plain Python numbers."""

    learner: Any = field(metadata={"static": True})
    unknown_values: Mapping[str, Scalar] = field(default_factory=dict)

    def shape(self, setup: Setup, gram: Gram) -> jax.Array:
        learner = copy(self.learner)
        vars(learner).update(self.unknown_values)
        return jnp.broadcast_to(learner.bonus(setup, gram), len(setup.vectors))
