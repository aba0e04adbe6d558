"""The model's constraints as geometry: one region for θ, and one for each phase's fit.

In a region, the leader is the contender of highest score, and every row's gap to the leader must
lie within the row's bounds. That is a polytope for each leader, and a union of them in all.
"""

from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats
from irlbench.inference.evidence import Evidence
from irlbench.inference.polytope import Polytope, nearest_point


class Region(NamedTuple):
    rows: Floats
    low: Floats
    high: Floats
    contender: Bools

    def ranking(self, point: Floats) -> np.ndarray:
        """The contenders, best first."""
        contenders = np.flatnonzero(self.contender)
        return contenders[np.argsort(-(self.rows[contenders] @ point), kind="stable")]

    def polytope(self, leader: int) -> tuple[Polytope, Bools]:
        """The part where `leader` leads, and which of its faces merely hand over the lead."""
        ahead = self.rows[leader] - self.rows
        differs = ahead.any(axis=1)
        below = np.isfinite(self.low) & (differs | (self.low > 0))
        above = np.isfinite(self.high) & differs
        faces = Polytope(
            np.vstack([ahead[below], -ahead[above]]),
            np.concatenate([self.low[below], -self.high[above]]),
        )
        return faces, np.append(self.contender[below], np.zeros(above.sum(), dtype=bool))

    def separator(self) -> Floats | None:
        """A direction that ranks all kept arms above all eliminated ones, if there is one.

        Some multiple of it lies in the region.
        """
        kept, gone = self.rows[np.isfinite(self.high)], self.rows[~self.contender]
        if len(kept) == 0:
            kept = self.rows[self.contender].mean(axis=0, keepdims=True)
        rows = np.vstack([kept, gone]) - kept.mean(axis=0)
        rows = np.column_stack([rows / (np.abs(rows).max() or 1.0), np.ones(len(rows))])
        rows[len(kept) :] *= -1
        point = nearest_point(Polytope(rows, np.zeros(len(rows))), margin=1.0)
        return None if point is None else point[:-1]


def phase_regions(evidence: Evidence) -> list[Region]:
    """With pulls alone, an arm is placed in the last phase at which it can have been dropped."""
    regions = []
    in_play = _first_copies(evidence)
    for axes, epsilon, kept, gone in zip(
        evidence.axes, evidence.epsilon, evidence.kept, evidence.gone, strict=True
    ):
        rows = evidence.arms.T[in_play] @ axes
        low = np.where(gone[in_play], 2 * epsilon, 0.0)
        high = np.where(kept[in_play], 2 * epsilon, np.inf)
        regions.append(Region(rows, low, high, ~gone[in_play]))
        in_play = in_play & ~gone
    return regions


def theta_region(evidence: Evidence, low: Floats, high: Floats) -> Region:
    """The prior's box and the oracle's best arm. A zero row is the leader throughout."""
    bounded = np.isfinite(low) | np.isfinite(high)
    rows = np.vstack([np.zeros(len(low)), -np.eye(len(low))[bounded]])
    low, high = np.append(0.0, low[bounded]), np.append(np.inf, high[bounded])
    if evidence.oracle is not None:
        arms = evidence.arms.T
        rivals = arms[_first_copies(evidence)] - arms[evidence.oracle[0]]
        rows = np.vstack([rows, rivals])
        low, high = np.append(low, np.zeros(len(rivals))), np.append(high, [np.inf] * len(rivals))
    return Region(rows, low, high, np.arange(len(rows)) == 0)


def _first_copies(evidence: Evidence) -> Bools:
    """One of each set of arms that share both their features and their recorded fate."""
    fate = evidence.kept.sum(axis=0) + 100 * evidence.gone.sum(axis=0)
    keys = np.ascontiguousarray(np.vstack([evidence.arms + 0.0, fate]).T)
    _, first = np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_index=True)
    return np.isin(np.arange(len(keys)), first)
