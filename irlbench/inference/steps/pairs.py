"""How likely each of LinGapE's unseen leaders and challengers is, given its pulls.

A pull allows several pairs, whose cells can lie apart, and a chain could not cross from a wrong
one. A Gaussian-sum filter follows them all: with θ integrated out the learner's estimate is a
Markov chain, and each recent history of pairs keeps one Gaussian of it. Matching moments at every
wall leaves those Gaussians too narrow to serve as the posterior.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr
from scipy.stats import norm

from irlbench.core.arrays import Floats, Ints
from irlbench.inference.guide import Gaussian
from irlbench.inference.steps.cells import Cells
from irlbench.policies.checkpoints import Checkpoints

HYPOTHESES, BRANCHES = 128, 1024
# A hypothesis this many nats behind the best is dropped, and a pull this unlikely is passed over.
LOST = 20.0
# The filter assumes this much more reward noise, to offset its narrowness.
CAUTION = 1.5
NEAREST_WALLS = 6
# These keep a covariance positive where a wall lies far beyond its Gaussian.
FARTHEST, GREATEST_CUT = 30.0, 0.95


class Mixture(NamedTuple):
    """Gaussians of the learner's estimate, each with the cell that it was last in."""

    weights: Floats
    means: Floats
    covariances: Floats
    cells: Ints


class Merger(NamedTuple):
    """A checkpoint's branches: where each came from, its cell, and its share of each survivor."""

    parents: Ints
    cells: Ints
    shares: Floats


def cell_probabilities(points: Checkpoints, cells: Cells, prior: Gaussian) -> Floats:
    """Approximate. They sum to 1 at each checkpoint, or to 0 if nothing explains its pull."""
    d, mergers = len(prior.mean), []
    mixture = Mixture(np.ones(1), np.zeros((1, d)), np.zeros((1, d, d)), np.zeros(1, dtype=int))
    for index, (carry, shift, noise) in enumerate(_transitions(points, prior)):
        mixture = mixture._replace(
            means=mixture.means @ carry.T + shift,
            covariances=carry @ mixture.covariances @ carry.T + noise,
        )
        parents, branches = _branch(mixture, cells, np.flatnonzero(cells.owner == index))
        if branches.weights.sum() > np.exp(-LOST):
            histories = mixture.cells[parents] * len(cells.owner) + branches.cells
            mixture, shares = _merge(branches, histories)
            mergers.append(Merger(parents, branches.cells, shares))

    probabilities, weights = np.zeros(len(cells.owner)), mixture.weights
    for merger in reversed(mergers):
        flows = weights[: len(merger.shares)] @ merger.shares
        np.add.at(probabilities, merger.cells, flows)
        weights = np.bincount(merger.parents, flows, minlength=HYPOTHESES)
    return probabilities


def _transitions(points: Checkpoints, prior: Gaussian) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Each estimate is carry · the one before + shift, plus noise of the covariance given."""
    vectors, variance = points.board.vectors, (CAUTION * points.board.noise_sd) ** 2
    precision = np.linalg.inv(prior.factor @ prior.factor.T)
    gram, identity = np.zeros_like(precision), np.eye(len(precision))
    for counts, inverse in zip(points.geometry.counts, points.geometry.inverse, strict=True):
        added = (vectors.T * counts) @ vectors - gram
        gain = added @ np.linalg.inv(precision + gram / variance)
        carry = inverse @ (identity + gain / variance) @ (gram + points.learner.ridge * identity)
        noise = inverse @ (gain @ added + variance * added) @ inverse
        yield carry, inverse @ gain @ precision @ prior.mean, noise
        gram = gram + added


def _branch(mixture: Mixture, cells: Cells, allowed: Ints) -> tuple[Ints, Mixture]:
    """Cut each Gaussian to each allowed cell. The worst wall alone picks the cuts worth making."""
    normals, offsets = cells.normals[allowed], cells.offsets[allowed]
    squares = normals[..., :, None] * normals[..., None, :]
    room = np.tensordot(mixture.means, normals, (1, 2)) - offsets
    depths = (room / _root(np.tensordot(mixture.covariances, squares, ((1, 2), (2, 3))))).min(
        axis=2
    )
    bounds = np.log(mixture.weights)[:, None] + log_ndtr(np.maximum(depths, -FARTHEST))
    best = np.argsort(-bounds, axis=None)[: min(BRANCHES, (bounds > bounds.max() - LOST).sum())]
    parents, chosen = np.divmod(best, len(allowed))
    weights, means, covariances, _ = (column[parents] for column in mixture)
    normals, offsets, rows = normals[chosen], offsets[chosen], np.arange(len(best))
    for _ in range(NEAREST_WALLS):
        responses = normals @ covariances
        spreads = _root((responses * normals).sum(axis=2))
        depths = ((normals @ means[..., None])[..., 0] - offsets) / spreads
        wall = rows, depths.argmin(axis=1)
        depth = np.clip(depths[wall], -FARTHEST, FARTHEST)
        axis = responses[wall] / spreads[wall][:, None]
        inside = log_ndtr(depth)
        push = np.exp(norm.logpdf(depth) - inside)
        cut = np.minimum(push * (push + depth), GREATEST_CUT)
        weights, means = weights * np.exp(inside), means + push[:, None] * axis
        covariances = covariances - cut[:, None, None] * axis[:, :, None] * axis[:, None]
        offsets[wall] = -np.inf
    return parents, Mixture(weights, means, covariances, allowed[chosen])


def _merge(branches: Mixture, histories: Ints) -> tuple[Mixture, Floats]:
    """One Gaussian for each of the likeliest histories, and each branch's share of it."""
    _, first, groups = np.unique(histories, return_index=True, return_inverse=True)
    totals = np.bincount(groups, branches.weights)
    kept = np.argsort(-totals)[: min(HYPOTHESES, (totals > totals.max() * np.exp(-LOST)).sum())]
    shares = (groups == kept[:, None]) * branches.weights / totals[kept, None]
    means = shares @ branches.means
    apart = branches.means - shares.astype(bool).T @ means
    covariances = np.tensordot(shares, branches.covariances + apart[:, :, None] * apart[:, None], 1)
    weights = totals[kept] / totals[kept].sum()
    return Mixture(weights, means, covariances, branches.cells[first[kept]]), shares


def _root(variances: Floats) -> Floats:
    return np.sqrt(np.maximum(variances, 1e-30))
