"""The cells that each checkpoint allows."""

from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.inference.steps.centre import Centre, Frame, begin, settle, slacks, spreads
from irlbench.policies.checkpoints import Checkpoints

# Cells and walls farther than this many standard deviations are left to the model's own check.
REACH = 6.0
CELL_COUNTS = (1, 4)


class Billiard(NamedTuple):
    """For each of C checkpoints, the m nearest walls of Q cells. The first cell is the chosen."""

    normals: Floats  # (C, Q, d, m)
    offsets: Floats  # (C, Q, m)


class Cells:
    """All the checkpoints' cells in one list. Cell i is checkpoint `owner[i]`'s, whose first is `first`."""

    def __init__(self, points: Checkpoints):
        pairs = points.possible_pairs()
        self.owner = np.repeat(np.arange(len(pairs)), [len(each) for each in pairs])
        self.pairs = np.concatenate(pairs)
        self.normals, self.offsets = points.walls(self.pairs, self.owner)
        self.first = np.searchsorted(self.owner, np.arange(len(pairs)))

    def distances(self, means: Floats, covariances: Floats) -> Floats:
        """How far inside each wall the estimate is, in standard deviations."""
        room = slacks(self.normals, self.offsets, means[self.owner])
        return (room + 1e-12) / (spreads(self.normals, covariances[self.owner]) + 1e-15)

    def centre(self, frame: Frame, chosen: Ints, used: Bools, u: Floats | None = None) -> Centre:
        offsets = np.where(used[:, None], self.offsets[chosen], -np.inf)
        u = np.zeros(frame.loadings.shape[2]) if u is None else u
        return settle(begin(frame, self.normals[chosen], offsets, u))

    def billiard(self, centre: Centre, chosen: Ints, used: Bools, reach: float) -> Billiard:
        frame = centre.frame
        distances = self.distances(frame.at(centre.u), frame.covariances(centre.root))
        depth = distances.min(axis=1)
        depth[chosen] = np.inf
        order = np.lexsort([-depth, self.owner])
        place = np.arange(len(order)) - self.first[self.owner[order]]
        near = (depth[order] > -reach) & (place < CELL_COUNTS[-1]) & used[self.owner[order]]
        order, place = order[near], place[near]
        count = min(size for size in CELL_COUNTS if size > place.max(initial=0))
        needed = np.quantile((distances[order] < reach).sum(axis=1), 0.98) if len(order) else 1
        width = min(int(4 * 2 ** np.ceil(np.log2(max(needed / 4, 1)))), distances.shape[1])

        walls = np.argsort(distances[order], axis=1)[:, :width]
        normals = np.zeros((len(used), count, self.normals.shape[2], width))
        offsets = np.full((len(used), count, width), np.inf)
        offsets[:, 0] = -np.inf
        normals[self.owner[order], place] = self.normals[order[:, None], walls].transpose(0, 2, 1)
        offsets[self.owner[order], place] = self.offsets[order[:, None], walls]
        return Billiard(normals, offsets)
