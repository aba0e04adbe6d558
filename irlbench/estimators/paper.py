"""Algorithm 2 of Guha et al.: least squares on d arms eliminated in the last phase."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import helmert, null_space
from scipy.optimize import linear_sum_assignment

from irlbench.core import Demonstration, Estimate, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.core.checks import check_between, check_integer
from irlbench.core.settings import setting
from irlbench.learners.elimination.family import gap_thresholds
from irlbench.learners.phased_elimination.rule import elimination_rule


@dataclass(frozen=True)
class Paper:
    """`beta` is the least angle to the best arm, and `gamma` the greatest distance to a plane.

    The paper's values need ω and ‖θ‖, so by default neither is a threshold. It allows any regular
    simplex: of `simplices` random ones, the one whose arms are best conditioned is used.
    """

    sees: ClassVar[str] = "oracle"

    beta: float | None = setting("An arm's least angle to the best one.", None)
    gamma: float | None = setting("An arm's greatest distance to a plane.", None)
    simplices: int = setting("How many simplices are tried.", 16)

    def __post_init__(self) -> None:
        for key, value in (("paper.beta", self.beta), ("paper.gamma", self.gamma)):
            if value is not None:
                check_between(key, value, 0)
        check_integer("paper.simplices", self.simplices, 1, 10_000)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        if not demonstration.learner.in_phases:
            from irlbench.estimators.adapted_paper import adapted_estimate

            return adapted_estimate(demonstration)
        oracle = demonstration.require_oracle()
        eliminated = demonstration.phase_log.require_eliminations()
        vectors, d = demonstration.arms.ordinary, demonstration.arms.d
        dropped = np.minimum(eliminated.sum(axis=1), d)
        if not dropped.any():
            raise Unsupported("no arm was eliminated")
        phase = int(np.flatnonzero(dropped == dropped.max())[-1]) + 1
        chosen = self._choose(vectors[eliminated[phase - 1]], vectors[oracle.best_arm], rng)

        threshold, rule = gap_thresholds(demonstration)[phase - 1], elimination_rule(demonstration)
        reward = oracle.best_mean - (1 + rule.iota) * threshold
        theta = np.linalg.lstsq(chosen, np.full(len(chosen), reward), rcond=1e-9)[0]
        notes = []
        if phase < len(eliminated):
            notes.append(f"used phase {phase}, as later ones dropped fewer than {d} arms")
        if len(chosen) < d:
            notes.append(f"found arms for {len(chosen)} of {d} planes")
        condition = {"condition_number": min(float(np.linalg.cond(chosen)), 1e18)}
        return Estimate(
            theta / demonstration.arms.units, detail="; ".join(notes), diagnostics=condition
        )

    def _choose(self, candidates: Floats, best: Floats, rng: np.random.Generator) -> Floats:
        d = len(best)
        if d == 1:
            return candidates[np.abs(candidates).argmax(axis=0)]
        simplices = (simplex(best, rng) for _ in range(self.simplices))
        choices = [candidates[self._assign(candidates, *planes)] for planes in simplices]
        choices = [chosen for chosen in choices if len(chosen)]
        if not choices:
            raise Unsupported("no eliminated arm meets beta and gamma")
        return min(choices, key=lambda chosen: (-len(chosen), np.linalg.cond(chosen)))

    def _assign(self, candidates: Floats, axis: Floats, vertices: Floats) -> Ints:
        """An arm for each plane: close to it, and far from the best arm on its vertex's side."""
        distance, angle, outward = plane_geometry(candidates, axis, vertices)
        lengths = np.linalg.norm(candidates, axis=1, keepdims=True)
        allowed = (angle >= (self.beta or 0)) & (distance <= (self.gamma or np.inf))
        cost = (distance - outward) / np.maximum(lengths, 1e-300)
        arms, planes = linear_sum_assignment(np.where(allowed, cost, 1e6))
        return arms[allowed[arms, planes]]


def simplex(best: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The best arm's axis, and a random regular simplex of d unit vectors at right angles to it."""
    d = len(best)
    axis = best / np.linalg.norm(best) if best.any() else np.eye(d)[0]
    if d == 1:
        return axis, np.zeros((1, 1))
    rotation = np.linalg.qr(rng.normal(size=(d - 1, d - 1)))[0]
    return axis, helmert(d).T * np.sqrt(d / (d - 1)) @ rotation @ null_space(axis[None]).T


def plane_geometry(arms: Floats, axis: Floats, vertices: Floats) -> tuple[Floats, Floats, Floats]:
    """For each arm and plane: its distance, its projection's angle to the axis, and its side."""
    along, outward = (arms @ axis)[:, None], arms @ vertices.T
    squares = (arms**2).sum(axis=1, keepdims=True) - along**2 - outward**2
    return np.sqrt(np.maximum(squares, 0)), np.arctan2(np.abs(outward), along), outward
