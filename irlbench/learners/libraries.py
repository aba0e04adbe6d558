"""The rules and defaults of real libraries, in our names. Vowpal Wabbit's is in `gradient`."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from irlbench.learners.greedy import EpsilonGreedy
from irlbench.learners.lints import LinTS
from irlbench.learners.linucb import LinUCB
from irlbench.learners.online.rule import Setting
from irlbench.learners.stepwise.rule import Gram, Setup, squared_norms


@dataclass(frozen=True)
class MabwiserLinUCB(LinUCB):
    """MABWiser's `LinUCB`. It must be fitted before it predicts, so the log starts with those rounds."""

    name: ClassVar[str] = "mabwiser_linucb"
    keeps_to_setup: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True

    alpha: Setting = 1.0
    _: KW_ONLY
    forced: int | None = None


@dataclass(frozen=True)
class MabwiserLinTS(LinTS):
    """MABWiser's `LinTS`, whose `alpha` is `scale`. Its arms hold copies of one random generator."""

    name: ClassVar[str] = "mabwiser_lints"
    keeps_to_setup: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True

    scale: Setting = 1.0
    _: KW_ONLY
    forced: int | None = None
    shared_draw: bool = True


@dataclass(frozen=True)
class MabwiserLinGreedy(EpsilonGreedy):
    """MABWiser's `LinGreedy`, whose `epsilon` is `explore`."""

    name: ClassVar[str] = "mabwiser_lingreedy"

    _: KW_ONLY
    forced: int | None = None


@dataclass(frozen=True)
class ObpLinUCB(LinUCB):
    """Open Bandit Pipeline's `LinUCB`, whose `epsilon` is `alpha`. At its default of 0 it never explores."""

    name: ClassVar[str] = "obp_linucb"
    keeps_to_setup: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True

    alpha: Setting = "unknown"
    _: KW_ONLY
    ties: str = "last"


@dataclass(frozen=True)
class ObpLinTS(LinTS):
    """Open Bandit Pipeline's `LinTS`."""

    name: ClassVar[str] = "obp_lints"
    keeps_to_setup: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True

    scale: Setting = 1.0
    _: KW_ONLY
    ties: str = "last"


@dataclass(frozen=True)
class ContextualbanditsLinUCB(LinUCB):
    """contextualbandits' `LinUCB`. The width of an arm that was never pulled leaves out the intercept."""

    name: ClassVar[str] = "contextualbandits_linucb"
    keeps_to_setup: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True

    alpha: Setting = 1.0
    _: KW_ONLY
    intercept: bool = True
    ties: str = "random"

    def bonuses(self, setup: Setup, gram: Gram) -> jax.Array:
        left_out = self.intercept * (gram.counts == 0) / self.ridge
        squares = self.width_floor + squared_norms(setup.vectors, gram.inverse) - left_out
        return jnp.sqrt(jnp.maximum(squares, 0.0)) * self.radius(setup, gram)


@dataclass(frozen=True)
class RiverLinUCB(LinUCB):
    """River's `LinUCBDisjoint`: the predictive mean plus one predictive standard deviation."""

    name: ClassVar[str] = "river_linucb"
    keeps_to_setup: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True

    alpha: Setting = 1.0
    _: KW_ONLY
    ties: str = "random"
    width_floor: Setting = 1.0
