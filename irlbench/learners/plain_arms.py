"""The two classic learners for arms without features: UCB1 and Beta Thompson sampling."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Arms, InputError
from irlbench.core.settings import Value
from irlbench.learners.parts.bonuses import CountBonus
from irlbench.learners.parts.memory import Ridge
from irlbench.learners.parts.perturbations import BetaDraw
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.maximiser import RewardLearner


@dataclass(frozen=True, kw_only=True)
class PlainMaximiser(RewardLearner):
    """One for which θ is simply each arm's mean."""

    takes_offers: ClassVar[bool] = False

    def check_arms(self, arms: Arms) -> None:
        if len(arms) != arms.d or not np.array_equal(arms.vectors, np.eye(arms.d)):
            raise InputError(
                f"{self.name} needs arms without features: a log with no arms' file, or instance=plain"
            )


@dataclass(frozen=True, kw_only=True)
class UCB1(PlainMaximiser):
    """Auer, Cesa-Bianchi and Fischer (2002): each arm once, then the mean plus `alpha` √(2 ln t / n)."""

    name: ClassVar[str] = "ucb1"
    ignores_level: ClassVar[bool] = True

    forced: int | None = None
    discount: Value = 1.0
    rewards: str = "gaussian"
    alpha: Value = 1.0
    # As good as none: its estimates are the plain means.
    regularization = 1e-6

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, CountBonus(self.alpha))


@dataclass(frozen=True, kw_only=True)
class BetaTS(PlainMaximiser):
    """Thompson (1933): each arm's click rate is drawn from its Beta posterior, and the best is pulled.

    The prior is Beta(`regularization` / 2, `regularization` / 2).
    """

    name: ClassVar[str] = "beta_ts"

    regularization: Value = 2.0
    rewards = "binary"

    def make_memory(self) -> Ridge:
        return Ridge(None, self.regularization, first_estimate=0.5)

    def make_policy(self) -> Policy:
        return Policy(self.explore, self.ties, perturbation=BetaDraw(None, self.regularization))
