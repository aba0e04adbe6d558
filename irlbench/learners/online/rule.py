"""The settings and the rule of a learner that maximises its reward, written once for play and inference."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp

from irlbench.core import Learner, Offers
from irlbench.core.arrays import Scalar
from irlbench.core.checks import check_choice, check_flag, check_integer
from irlbench.core.likelihood import Settings
from irlbench.core.unknowns import UNKNOWNS, check_setting, is_prior
from irlbench.learners.online.lanes import apply
from irlbench.learners.online.memory import DiscountedRidge, Memory, Ridge
from irlbench.learners.stepwise.rule import MAX_HORIZON, TIE_TOLERANCE

# A number, or else `unknown` or a prior.
Setting = Any


class Mind(NamedTuple):
    """All that a learner acts on, apart from its estimate. An observer knows it too."""

    memory: Any
    counts: jax.Array  # of each slot's pulls


@dataclass(frozen=True)
class OnlineRule(Learner):
    """It pulls the offer of the highest score: the estimated mean, plus whatever the methods add.

    With the chance `explore` it picks uniformly. It learns after every `batch`-th round, and after
    the `forced` ones, which it did not choose; None stands for one an arm. Each round shrinks
    the weight of older ones by `discount`. A reward has the mean `baseline` + x · θ, which is the
    chance of a 1 if `rewards` is binary. Unless stated, it is 0, or a half for clicks on offers.
    """

    takes_offers: ClassVar[bool] = True
    continuous: ClassVar[tuple[str, ...]] = ("regularization", "explore", "discount", "baseline")
    # The estimate before any reward.
    first_estimate: ClassVar[float] = 0.0
    # Its steps are weighted by the inverse propensity, and depend on the unit of the rewards.
    adapts: ClassVar[bool] = False
    # It adds noise of its own to its estimate.
    perturbs: ClassVar[bool] = False

    horizon: int = 1000
    regularization: Setting = 1.0
    _: KW_ONLY
    explore: Setting = 0.0
    batch: int = 1
    forced: int | None = 0
    intercept: bool = False
    discount: Setting = 1.0
    ties: str = "first"
    rewards: str = "gaussian"
    baseline: Setting = None

    def __post_init__(self) -> None:
        check_integer("demonstrator.horizon", self.horizon, 1, MAX_HORIZON)
        check_integer("demonstrator.batch", self.batch, 1)
        check_integer("demonstrator.forced", self.forced or 0, 0)
        check_flag("demonstrator.intercept", self.intercept)
        check_choice("demonstrator.ties", self.ties, ["first", "last", "random"])
        check_choice("demonstrator.rewards", self.rewards, ["gaussian", "binary"])
        ends = {"explore": 0, "discount": 1, "alpha": 0, "width_floor": 0}
        for key in self.continuous:
            if getattr(self, key) is not None or not self.may_be_none(key):
                check_setting(f"demonstrator.{key}", getattr(self, key), ends.get(key))

    def may_be_none(self, key: str) -> bool:
        """Whether this continuous setting may be left out."""
        return getattr(type(self), key) is None

    @property
    def forgets(self) -> bool:
        """Whether old rounds count for less."""
        return isinstance(self.discount, jax.Array) or self.discount != 1

    @property
    def softness(self) -> "Scalar | None":
        """The temperature, if it picks by a softmax of the scores."""
        return None

    @property
    def adds_bonus(self) -> bool:
        """Whether it has any `optimism`."""
        return type(self).optimism is not OnlineRule.optimism

    @property
    def rides_walls(self) -> bool:
        """Whether, on fixed arms, it would meet the very same constraint round after round."""
        return (
            not self.perturbs and self.softness is None and (self.adds_bonus or self.explore == 0)
        )

    def blank(self, d: int) -> Memory:
        """The memory before any round."""
        if self.forgets:
            return DiscountedRidge.empty(d, self.regularization, self.discount)
        return Ridge.empty(d, self.regularization)

    def optimism(self, mind: Mind, offers: jax.Array, noise_sd: Scalar) -> jax.Array | None:
        """What is added to each offer's estimated mean."""
        return None

    def shake(
        self, mind: Mind, estimate: jax.Array, offers: jax.Array, noise_sd: Scalar
    ) -> jax.Array | None:
        """A square root of the covariance of the noise that it adds to its estimate."""
        return None

    def shaken(
        self, mind: Mind, estimate: jax.Array, offers: jax.Array, noise_sd: Scalar, key: jax.Array
    ) -> jax.Array:
        """The estimate with that noise."""
        root = self.shake(mind, estimate, offers, noise_sd)
        if root is None:
            return estimate
        return estimate + apply(root, jax.random.normal(key, estimate.shape))

    def chances(
        self,
        mind: Mind,
        estimate: jax.Array,
        offers: jax.Array,
        offered: jax.Array,
        noise_sd: Scalar,
        key: jax.Array,
    ) -> jax.Array:
        """Each slot's chance of being pulled, once the estimate is shaken."""
        scores = apply(offers, self.shaken(mind, estimate, offers, noise_sd, key))
        bonus = self.optimism(mind, offers, noise_sd)
        scores = jnp.where(offered, scores if bonus is None else scores + bonus, -jnp.inf)
        if self.softness is not None:
            weights = jax.nn.softmax(scores / self.softness, axis=0)
        else:
            best = scores.max(axis=0)
            weights = scores >= best - TIE_TOLERANCE * jnp.maximum(abs(best), 1.0)
            if self.ties != "random":
                weights &= jax.lax.cumsum(weights * 1, reverse=self.ties == "last") == 1
        shares = weights / weights.sum(axis=0)
        return (1 - self.explore) * shares + self.explore * offered / offered.sum()

    def reward(self, linear: jax.Array, noise_sd: Scalar) -> tuple[jax.Array, Scalar]:
        """The mean and the variance of the reward, given x · θ."""
        mean = self.baseline + linear
        if self.rewards == "gaussian":
            return mean, noise_sd**2
        chance = jnp.clip(mean, 0, 1)
        return chance, chance * (1 - chance)

    def remembering(self, mind: Mind, memory: Memory, slot: jax.Array) -> Mind:
        """The mind after a pull of this slot."""
        pulled = (jnp.arange(len(mind.counts)) == slot)[:, None]
        return Mind(memory, self.discount * mind.counts + pulled)

    def on(self, offers: Offers | None) -> Self:
        """With a number for its baseline."""
        if self.baseline is not None:
            return self
        return replace(self, baseline=0.5 if self.rewards == "binary" and offers else 0.0)

    def values(self) -> dict[str, float]:
        """The continuous settings that are in use, which reach compiled code as data."""
        values = {key: getattr(self, key) for key in self.continuous}
        if not self.forgets:
            values.pop("discount", None)
        return {key: float(x) for key, x in values.items() if x is not None and not is_prior(x)}

    def outline(self) -> Self:
        """Without all that is data, so that learners which differ only there share a compilation."""
        typical: dict[str, Any] = {key: UNKNOWNS[key].typical for key in self.values()}
        return replace(self, horizon=1, batch=min(self.batch, 2), forced=0, **typical)

    def bound(self, settings: Settings) -> Self:
        """With arrays in the place of these settings."""
        twin = copy(self)
        vars(twin).update({key: x for key, x in settings.items() if key != "noise_sd"})
        return twin
