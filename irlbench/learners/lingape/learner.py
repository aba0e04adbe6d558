"""LinGapE's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Arms, Demonstration, Play
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_integer
from irlbench.core.settings import Setting, Value, setting
from irlbench.learners.lingape.rule import GapRule
from irlbench.learners.lingape.shares import MAX_ARMS, pair_weights
from irlbench.learners.parts.bonuses import Radius
from irlbench.learners.stepwise.search import Search


@dataclass(frozen=True)
class LinGapE(Search):
    """It stops once no arm can plausibly beat the leader by more than `epsilon`."""

    name: ClassVar[str] = "lingape"
    shows_pairs: ClassVar[bool] = True
    unhashed: ClassVar[Mapping[str, object]] = {**Search.unhashed, "radius_rule": "determinant"}

    regularization: float = 1.0
    norm_bound: Value = 2.0
    rule: str = setting("How it picks the arm to pull.", "greedy", choices=("greedy", "ratio"))
    radius_rule: str = "determinant"

    @property
    def declared_settings(self) -> dict[str, Setting]:
        """Its pulls rest on the ridge, and ε shows only in its stop, so neither may be unknown."""
        declared = super().declared_settings
        return declared | {x: declared[x]._replace(prior="") for x in ("regularization", "epsilon")}

    def check_arms(self, arms: Arms) -> None:
        super().check_arms(arms)
        if self.rule == "ratio":
            check_integer("n_arms under demonstrator.rule=ratio", len(arms), 2, MAX_ARMS)

    def make_rule(self, demonstration: Demonstration | None = None) -> GapRule:
        radius = Radius(
            float(self.delta), float(self.norm_bound), float(self.regularization), self.radius_rule
        )
        # Whatever ε was, the gap's bound was above 0 until the stop.
        epsilon = self.epsilon if demonstration is None or demonstration.states("epsilon") else 0
        return GapRule(radius.ridge, radius, float(epsilon), self.rule)

    def variants(self, demonstration: Demonstration) -> list[Demonstration]:
        """List both radii, unless one is stated."""
        if demonstration.states("radius_rule"):
            return []
        rules = self.declared_settings["radius_rule"].choices
        return [demonstration.with_settings({"radius_rule": rule}) for rule in rules]

    def outcome(self, arms: Arms, means: Floats, play: Play) -> dict[str, object]:
        complexity = self.complexity(arms.vectors, means)
        return super().outcome(arms, means, play) | {"complexity": complexity}

    def complexity(self, vectors: Floats, means: Floats) -> float:
        """Give H, to which the stopping time is proportional. NaN if there are too many arms."""
        if len(vectors) > MAX_ARMS:
            return np.nan
        gaps = means.max() - means
        gaps[means.argmax()] = np.partition(gaps, 1)[1]
        scale = np.maximum(self.epsilon, (self.epsilon + np.maximum.outer(gaps, gaps)) / 3)
        weights = pair_weights(vectors)
        # A share times ‖w‖₁² is |w| times ‖w‖₁.
        needs = weights * weights.sum(axis=2, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(needs > 0, needs / scale[:, :, None] ** 2, 0.0)
        return float(terms.max(axis=(0, 1)).sum())
