"""Learners that take one gradient step on each reward: the delta rule, and Vowpal Wabbit's."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import jax.numpy as jnp

from irlbench.core import Demonstration, Offers
from irlbench.core.arrays import Scalar
from irlbench.core.likelihood import PriorSpec
from irlbench.core.unknowns import UNKNOWN
from irlbench.learners.online.learner import OnlineLearner
from irlbench.learners.online.memory import AdaptiveSteps, DeltaRule, Memory
from irlbench.learners.online.rule import Setting

VW_EXPLORE = 0.05


@dataclass(frozen=True)
class Gradient(OnlineLearner):
    """w ← w + `learning_rate` · x (r − x · w), as in Rescorla and Wagner (1972).

    It picks by a softmax, or greedily if `temperature` is None. `discount` decays the weights.
    """

    name: ClassVar[str] = "gradient"
    continuous: ClassVar[tuple[str, ...]] = (
        "explore",
        "discount",
        "baseline",
        "learning_rate",
        "temperature",
    )

    regularization: ClassVar[None] = None  # type: ignore[misc]
    learning_rate: Setting = 0.2
    temperature: Setting = 0.1

    def may_be_none(self, key: str) -> bool:
        return key == "temperature" or super().may_be_none(key)

    @property
    def softness(self) -> "Scalar | None":
        return self.temperature

    def blank(self, d: int) -> Memory:
        return DeltaRule(
            jnp.ravel(self.learning_rate), jnp.ravel(self.discount) if self.forgets else None
        )


@dataclass(frozen=True)
class VowpalWabbit(Gradient):
    """`--cb_explore_adf` with its default update. `--softmax --lambda L` is a `temperature` of 1/L.

    With neither `explore` nor `temperature`, a log's own is inferred, and a simulation takes ε = 0.05.
    """

    name: ClassVar[str] = "vw"
    adapts: ClassVar[bool] = True
    names_intercept: ClassVar[bool] = False
    continuous: ClassVar[tuple[str, ...]] = ("explore", "baseline", "learning_rate", "temperature")

    learning_rate: Setting = 0.5
    temperature: Setting = None
    _: KW_ONLY
    explore: Setting = None
    intercept: bool = True
    discount: ClassVar[float] = 1.0  # type: ignore[misc]
    ties: str = "random"

    def blank(self, d: int) -> Memory:
        return AdaptiveSteps.empty(d, self.learning_rate)

    def on(self, offers: Offers | None) -> "VowpalWabbit":
        learner = super().on(offers)
        if self.explore is not None:
            return learner
        return replace(learner, explore=VW_EXPLORE if self.temperature is None else 0.0)

    def identified(self, demonstration: Demonstration, prior: PriorSpec = None) -> Demonstration:
        from irlbench.learners.online.comparison import best_variant

        if not demonstration.recorded or self.explore is not None or self.temperature is not None:
            return demonstration
        variants: list[dict[str, object]] = [
            {"explore": UNKNOWN},
            {"explore": 0.0, "temperature": UNKNOWN},
        ]
        return best_variant([demonstration.with_settings(each) for each in variants], prior)
