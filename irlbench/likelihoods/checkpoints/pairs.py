"""How likely each of LinGapE's unseen leaders and challengers is, given its pulls.

A pull allows several pairs, whose pieces can lie apart, and a chain could not cross from a wrong
one. A Gaussian-sum filter follows them all: with θ integrated out the learner's estimate is a
Markov chain, and each recent history of pairs keeps one Gaussian of it. Matching moments at every
wall leaves those Gaussians too narrow to serve as the posterior.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import log_ndtr

from irlbench.core import Gaussian, Likelihood, NoLikelihood
from irlbench.core.arrays import Floats, Ints
from irlbench.likelihoods.checkpoints.likelihood import step_likelihood
from irlbench.likelihoods.checkpoints.pieces import Pieces, Selection
from irlbench.likelihoods.checkpoints.selection import Checkpoints
from irlbench.samplers.barrier import Frame
from irlbench.samplers.unions import Unions

REPAIRS, CERTAINTY = 3, 0.9
# Shares of the checkpoints.
MOST_UNEXPLAINED, LEAST_KNOWN = 0.25, 0.05
IN_DOUBT = "the pulls leave nearly every leader and challenger in doubt"
HYPOTHESES, BRANCHES = 128, 1024
# A hypothesis this many nats behind the best is dropped, and a pull this unlikely is passed over.
LOST = 20.0
# The filter assumes this much more reward noise, to offset its narrowness.
CAUTION = 1.5
NEAREST_WALLS = 6
# These keep a covariance positive where a wall lies far beyond its Gaussian.
FARTHEST, GREATEST_CUT = 30.0, 0.95


class Mixture(NamedTuple):
    """Gaussians of the learner's estimate, each with the piece that it was last in."""

    weights: Floats
    means: Floats
    covariances: Floats
    pieces: Ints


class Merger(NamedTuple):
    """A checkpoint's branches: where each came from, its piece, and its share of each survivor."""

    parents: Ints
    pieces: Ints
    shares: Floats


def unpaired_likelihood(points: Checkpoints, prior: Gaussian, cautious: bool) -> Likelihood:
    """Unless `cautious`, a pair is used even if it is in doubt which of its two arms led."""
    if prior.factor.shape[1] < len(prior.mean):
        raise NoLikelihood("unseen pairs need a prior with a density in all d dimensions")
    found = step_likelihood(points, prior, partial(_likeliest, prior=prior, swaps=not cautious))
    return replace(found, may_not_mix=not cautious)


def _likeliest(
    points: Checkpoints, pieces: Pieces, frame: Frame, prior: Gaussian, swaps: bool
) -> Selection:
    """Each checkpoint's likeliest piece, used if it is likely enough and agrees with the rest."""
    probabilities, owner = piece_probabilities(points, pieces.unions, prior), pieces.unions.owner
    chosen = pieces.likeliest(probabilities)
    if np.mean(probabilities[chosen] == 0) > MOST_UNEXPLAINED:
        raise NoLikelihood("found no leaders and challengers that explain the pulls")
    pairs = np.sort(pieces.pairs, axis=1) if swaps else pieces.pairs
    alike = (pairs == pairs[chosen][owner]).all(axis=1)
    used = np.bincount(owner, probabilities * alike) > CERTAINTY
    for _ in range(REPAIRS):
        if used.mean() < LEAST_KNOWN:
            break
        centre = pieces.centre(frame, chosen, used)
        if not centre.broken.any():
            return Selection(chosen, used, centre)
        used = used & ~centre.broken
    raise NoLikelihood(IN_DOUBT)


def piece_probabilities(points: Checkpoints, pieces: Unions, prior: Gaussian) -> Floats:
    """Approximate. They sum to 1 at each checkpoint, or to 0 if nothing explains its pull."""
    d, mergers = len(prior.mean), []
    mixture = Mixture(np.ones(1), np.zeros((1, d)), np.zeros((1, d, d)), np.zeros(1, dtype=int))
    for index, (carry, shift, noise) in enumerate(_transitions(points, prior)):
        mixture = mixture._replace(
            means=mixture.means @ carry.T + shift,
            covariances=carry @ mixture.covariances @ carry.T + noise,
        )
        parents, branches = _branch(mixture, pieces, np.flatnonzero(pieces.owner == index))
        if branches.weights.sum() > np.exp(-LOST):
            histories = mixture.pieces[parents] * len(pieces.owner) + branches.pieces
            mixture, shares = _merge(branches, histories)
            mergers.append(Merger(parents, branches.pieces, shares))

    probabilities, weights = np.zeros(len(pieces.owner)), mixture.weights
    for merger in reversed(mergers):
        flows = weights[: len(merger.shares)] @ merger.shares
        np.add.at(probabilities, merger.pieces, flows)
        weights = np.bincount(merger.parents, flows, minlength=HYPOTHESES)
    return probabilities


def _transitions(points: Checkpoints, prior: Gaussian) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Each estimate is carry · the one before + shift, plus noise of the covariance given."""
    vectors, variance = points.setup.vectors, (CAUTION * points.setup.noise_sd) ** 2
    precision = np.linalg.inv(prior.factor @ prior.factor.T)
    gram, identity = np.zeros_like(precision), np.eye(len(precision))
    for counts, inverse in zip(points.gram.counts, points.gram.inverse, strict=True):
        added = (vectors.T * counts) @ vectors - gram
        gain = added @ np.linalg.inv(precision + gram / variance)
        carry = inverse @ (identity + gain / variance) @ (gram + points.rule.ridge * identity)
        noise = inverse @ (gain @ added + variance * added) @ inverse
        yield carry, inverse @ gain @ precision @ prior.mean, noise
        gram = gram + added


def _branch(mixture: Mixture, pieces: Unions, allowed: Ints) -> tuple[Ints, Mixture]:
    """Cut each Gaussian to each allowed piece. The worst wall alone picks the cuts worth making."""
    normals, offsets = pieces.normals[allowed], pieces.offsets[allowed]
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
        push = np.exp(scipy.stats.norm.logpdf(depth) - inside)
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
    return Mixture(weights, means, covariances, branches.pieces[first[kept]]), shares


def _root(variances: Floats) -> Floats:
    return np.sqrt(np.maximum(variances, 1e-30))
