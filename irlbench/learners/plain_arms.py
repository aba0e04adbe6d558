"""The two classic learners for arms without features: UCB1 and Beta Thompson sampling."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Arms, InputError
from irlbench.core.arrays import Scalar
from irlbench.learners.online.lanes import identity
from irlbench.learners.online.learner import OnlineLearner
from irlbench.learners.online.rule import Mind, Setting
from irlbench.learners.online.walled import WalledLearner
from irlbench.learners.stepwise.rule import Gram, Setup


@dataclass(frozen=True)
class UCB1(WalledLearner):
    """Auer, Cesa-Bianchi and Fischer (2002): each arm once, then the mean plus `alpha` √(2 ln t / n)."""

    name: ClassVar[str] = "ucb1"
    keeps_to_setup: ClassVar[bool] = True
    takes_offers: ClassVar[bool] = False
    infers_noise: ClassVar[bool] = True
    prefers_opening: ClassVar[bool] = True
    constant: ClassVar[str] = "alpha"
    continuous: ClassVar[tuple[str, ...]] = ("explore", "discount", "baseline", "alpha")

    delta: ClassVar[float] = 0.05  # type: ignore[misc]
    norm_bound: ClassVar[float] = 2.0  # type: ignore[misc]
    # As good as none: its estimates are the plain means.
    regularization: ClassVar[float] = 1e-6  # type: ignore[misc]
    alpha: Setting = 1.0
    _: KW_ONLY
    forced: int | None = None
    intercept: ClassVar[bool] = False  # type: ignore[misc]

    def check_arms(self, arms: Arms) -> None:
        _require_plain(self.name, arms)

    def bonus(self, setup: Setup, gram: Gram) -> jax.Array:
        spent = 2 * jnp.log(jnp.maximum(gram.counts.sum(), 1.0)) + 1e-12
        return jnp.sqrt(spent / jnp.maximum(gram.counts, 1e-18)) * setup.radius


@dataclass(frozen=True)
class BetaTS(OnlineLearner):
    """Thompson (1933): each arm's click rate is drawn from its Beta posterior, and the best is pulled.

    The prior is Beta(`regularization` / 2, `regularization` / 2).
    """

    name: ClassVar[str] = "beta_ts"
    takes_offers: ClassVar[bool] = False
    perturbs: ClassVar[bool] = True
    first_estimate: ClassVar[float] = 0.5
    continuous: ClassVar[tuple[str, ...]] = ("regularization", "explore", "baseline")

    regularization: Setting = 2.0
    _: KW_ONLY
    intercept: ClassVar[bool] = False  # type: ignore[misc]
    discount: ClassVar[float] = 1.0  # type: ignore[misc]
    rewards: ClassVar[str] = "binary"  # type: ignore[misc]

    def check_arms(self, arms: Arms) -> None:
        _require_plain(self.name, arms)

    def shake(
        self, mind: Mind, estimate: jax.Array, offers: jax.Array, noise_sd: Scalar
    ) -> jax.Array:
        """The filter takes each Beta for a Gaussian of the same variance."""
        weight = self.regularization + mind.counts
        least = self.regularization / 2 / weight
        rate = jnp.clip(estimate, least, 1 - least)
        return identity(len(rate)) * jnp.sqrt(rate * (1 - rate) / (weight + 1))

    def shaken(
        self, mind: Mind, estimate: jax.Array, offers: jax.Array, noise_sd: Scalar, key: jax.Array
    ) -> jax.Array:
        weight = self.regularization + mind.counts
        clicks = jnp.clip(
            estimate * weight, self.regularization / 2, weight - self.regularization / 2
        )
        return jax.random.beta(key, clicks, weight - clicks)


def _require_plain(name: str, arms: Arms) -> None:
    if len(arms) != arms.d or not np.array_equal(arms.vectors, np.eye(arms.d)):
        raise InputError(
            f"{name} needs arms without features: a log with no arms' file, or instance=plain"
        )
