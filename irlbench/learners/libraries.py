"""The rules and defaults of real libraries. Vowpal Wabbit's are in `gradient`."""

from dataclasses import dataclass, replace
from typing import ClassVar

from irlbench.core import Demonstration
from irlbench.core.settings import Value, setting
from irlbench.learners.greedy import EpsilonGreedy
from irlbench.learners.lints import LinTS
from irlbench.learners.linucb import LinUCB
from irlbench.learners.parts.bonuses import ConfidenceBonus
from irlbench.learners.parts.memory import Ridge
from irlbench.learners.parts.perturbations import GaussianDraw


@dataclass(frozen=True, kw_only=True)
class MabwiserLinUCB(LinUCB):
    """MABWiser's `LinUCB`. It must be fitted before it predicts, so the log starts with those rounds."""

    name: ClassVar[str] = "mabwiser_linucb"

    alpha: Value = 1.0
    forced: int | None = None


@dataclass(frozen=True, kw_only=True)
class MabwiserLinTS(LinTS):
    """MABWiser's `LinTS`, whose `alpha` is `scale`.

    The arms of its first fit get copies of one random generator, so they share their draws.
    """

    name: ClassVar[str] = "mabwiser_lints"

    scale: Value = 1.0
    forced: int | None = None
    shared_draw: bool = True

    def make_perturbation(self) -> GaussianDraw:
        return replace(super().make_perturbation(), forced_share_alone=True)


@dataclass(frozen=True, kw_only=True)
class MabwiserLinGreedy(EpsilonGreedy):
    """MABWiser's `LinGreedy`, whose `epsilon` is `explore`."""

    name: ClassVar[str] = "mabwiser_lingreedy"

    forced: int | None = None


@dataclass(frozen=True, kw_only=True)
class ObpLinUCB(LinUCB):
    """Open Bandit Pipeline's `LinUCB`, whose `epsilon` is `alpha`. At its default of 0 it never explores."""

    name: ClassVar[str] = "obp_linucb"

    alpha: Value = "unknown"
    ties: str = "last"

    def variants(self, demonstration: Demonstration) -> list[Demonstration]:
        """No density gives any chance to the library's default, so that is a variant of its own."""
        if demonstration.unknown.get("alpha") != self.declared_settings["alpha"].prior:
            return []
        greedy = demonstration.with_settings({"alpha": 0.0})
        return [demonstration, replace(greedy, unstated=demonstration.unstated)]


@dataclass(frozen=True, kw_only=True)
class ObpLinTS(LinTS):
    """Open Bandit Pipeline's `LinTS`."""

    name: ClassVar[str] = "obp_lints"

    scale: Value = 1.0
    ties: str = "last"


@dataclass(frozen=True, kw_only=True)
class ContextualbanditsLinUCB(LinUCB):
    """contextualbandits' `LinUCB`. The width of an arm that was never pulled leaves out the intercept."""

    name: ClassVar[str] = "contextualbandits_linucb"

    alpha: Value = 1.0
    intercept: bool = True
    ties: str = "random"

    def make_bonus(self) -> ConfidenceBonus:
        return replace(super().make_bonus(), unpulled_discount=self.intercept / self.regularization)


@dataclass(frozen=True, kw_only=True)
class RiverLinUCB(LinUCB):
    """River's `LinUCBDisjoint`: the predictive mean plus one predictive standard deviation.

    `alpha` and `beta` are River's own. Its ridge is alpha / beta, and its widths' multiplier 1/√beta.
    """

    name: ClassVar[str] = "river_linucb"

    alpha: Value = setting("The precision of its prior.", 1.0, prior="LogNormal(0, 1.5)")
    beta: Value = setting("The precision of its noise.", 1.0, prior="LogNormal(1, 2)")
    ties: str = "random"
    width_floor: Value = 1.0

    @property
    def unhashed(self) -> dict[str, float]:
        """What stays out of a cell's hash. Stored cells with another `alpha` are of another learner."""
        return {"beta": 1} if self.alpha == 1 else {}

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        of_widths = demonstration.states("beta") and not self.has_clicks
        return super().fixing_scale(demonstration) + [f"beta={self.beta:g}"] * of_widths

    def make_memory(self) -> Ridge:
        return Ridge(self.forgetting(), self.regularization * self.alpha / self.beta)

    def make_bonus(self) -> ConfidenceBonus:
        return ConfidenceBonus(self.beta**-0.5, None, self.width_floor)
