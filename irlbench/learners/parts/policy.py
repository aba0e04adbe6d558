"""The policy: how a learner chooses among the offers, given its estimate."""

from dataclasses import replace
from typing import Any

from irlbench.core.arrays import Array, Scalar
from irlbench.core.settings import setting
from irlbench.learners.parts.base import TIE_TOLERANCE, part
from irlbench.learners.parts.bonuses import Bonus
from irlbench.learners.parts.perturbations import Perturbation


@part
class Policy:
    """An offer's score is its mean under the perturbed estimate, plus the bonus.

    The policy takes the highest score, or a softmax of the scores over the temperature. With the
    chance `explore` it picks uniformly instead. If it `floors`, a softmax's chances are raised to
    at least `explore` over the number of offers, as Vowpal Wabbit does.
    """

    explore: Scalar = setting(
        "The chance of a uniform pick.", high=1.0, end=0.0, prior="Beta(1, 5)", typical=0.1
    )
    ties: str = setting("Which offer wins a tie.", choices=("first", "last", "random"))
    bonus: Bonus | None = None
    perturbation: Perturbation | None = None
    temperature: "Scalar | None" = setting(
        "Of its softmax. With `null`, it is greedy.",
        default=None,
        optional=True,
        prior="LogNormal(-2, 1)",
        typical=0.14,
        scales=True,
    )
    floors: bool = False

    @property
    def has_random_scores(self) -> bool:
        """Whether anything but uniform exploration makes its choices random."""
        return self.perturbation is not None or self.temperature is not None

    @property
    def multiplier(self) -> "Scalar | None":
        """The number to which its bonus or its perturbation is proportional, if there is one."""
        if self.bonus is not None:
            return self.bonus.alpha
        return None if self.perturbation is None else self.perturbation.scale

    def with_multiplier(self, value: Scalar) -> "Policy":
        """Give the same policy with another `multiplier`, if it has one."""
        if self.multiplier is None:
            return self
        if self.bonus is not None:
            return replace(self, bonus=replace(self.bonus, alpha=value))
        assert self.perturbation is not None
        return replace(self, perturbation=replace(self.perturbation, scale=value))

    def chances(self, scores: Array, offered: Array) -> Any:
        """Give each slot's chance of being pulled. The slots are the last axis, in NumPy or in JAX."""
        xp: Any = scores.__array_namespace__()
        scores = xp.where(offered, scores, -xp.inf)
        best = scores.max(axis=-1, keepdims=True)
        if self.temperature is not None:
            weights = xp.exp((scores - best) / self.temperature)
        else:
            weights = scores >= best - TIE_TOLERANCE * xp.maximum(abs(best), 1.0)
            if self.ties != "random":
                ahead = weights.cumsum(axis=-1)
                weights &= ahead == (1 if self.ties == "first" else ahead[..., -1:])
        shares = weights / weights.sum(axis=-1, keepdims=True)
        least = self.explore * offered / offered.sum(axis=-1, keepdims=True)
        if not self.floors:
            return (1 - self.explore) * shares + least
        # The chances that stay above the floor all lose the same amount.
        spare = xp.sort(shares - least, axis=-1)[..., ::-1].cumsum(axis=-1) - (1 - self.explore)
        loss = (spare / xp.arange(1, spare.shape[-1] + 1)).max(axis=-1, keepdims=True)
        return xp.maximum(shares - loss, least)
