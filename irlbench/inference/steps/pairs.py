"""LinGapE's unseen leaders and challengers, where its pulls leave no doubt of them.

A pull allows several pairs, whose cells can lie apart, and a chain could not cross from a wrong
one. Independent particle filters therefore draw whole sequences of pairs, and a round counts as
known only if they all agree on it. The filters alone are too degenerate to serve as the posterior.
"""

from typing import NamedTuple

import numpy as np

from irlbench.core import Unsupported
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.inference.guide import Gaussian
from irlbench.policies.checkpoints import STOP, Checkpoints

# Filters of these relative sizes are run until so many are level with the best.
EFFORTS, LEAST_CONSULTED = (1, 1, 1, 1, 3, 3, 3), 3
PARTICLES, BATCH, MOST_BATCHES = 500, 2048, 20
# A filter this many nats behind the best has lost its way.
LOST = 12.0
# After this many rounds for each arm, one reward alone rarely changes a decision, so consecutive
# rounds are proposed together.
SETTLED, LONGEST_BLOCK = 5, 3
LINEAGES = 8
MOST_UNEXPLAINED, LEAST_KNOWN = 0.25, 0.1
UNKNOWN = -2


class Step(NamedTuple):
    """From one checkpoint's Σ x · reward to the next, with θ integrated out, and the test there."""

    carry: Floats
    shift: Floats
    noise: Floats
    scoring: Floats
    widths: Floats
    allowed: Bools


def known_pairs(
    points: Checkpoints, prior: Gaussian, rng: np.random.Generator
) -> tuple[Ints, Bools]:
    """A leader and a challenger for each checkpoint, and whether they are beyond doubt."""
    blocks, n_arms = _blocks(points, prior), len(points.board.vectors)
    runs: list[tuple[float, Ints]] = []
    for effort in EFFORTS:
        runs = sorted([*runs, _filter(blocks, effort, rng)], key=lambda run: -run[0])
        consulted = sum(evidence > runs[0][0] - LOST for evidence, _ in runs)
        if consulted >= LEAST_CONSULTED and np.mean(runs[0][1] == UNKNOWN) <= MOST_UNEXPLAINED / 4:
            break
    consulted = max(consulted, 2)
    lineages = np.vstack([codes for _, codes in runs[:consulted]])
    best = lineages[0]
    if np.mean(best == UNKNOWN) > MOST_UNEXPLAINED:
        raise Unsupported("found no leaders and challengers that explain the pulls")
    known = (lineages == best).all(axis=0) & (best != UNKNOWN)
    if known.mean() < LEAST_KNOWN:
        raise Unsupported("the pulls leave nearly every leader and challenger in doubt")
    leaders, challengers = np.divmod(best, n_arms)
    return np.column_stack([leaders, np.where(leaders == challengers, STOP, challengers)]), known


def _blocks(points: Checkpoints, prior: Gaussian) -> list[list[Step]]:
    vectors, variance = points.board.vectors, points.board.noise_sd**2
    precision = np.linalg.inv(prior.factor @ prior.factor.T)
    blocks, gram = list[list[Step]](), np.zeros_like(precision)
    follows = (np.diff(points.rounds, prepend=-2) == 1) & (points.rounds > SETTLED * len(vectors))
    for index, tables in enumerate(zip(*points.pair_tables(), strict=True)):
        added = (vectors.T * points.geometry.counts[index]) @ vectors - gram
        covariance = np.linalg.inv(precision + gram / variance)
        values, axes = np.linalg.eigh(added @ covariance @ added + variance * added)
        noise = (axes * np.sqrt(np.maximum(values, 0)))[:, values > 1e-12 * values[-1]]
        carry, shift = (
            np.eye(len(gram)) + covariance @ added / variance,
            added @ covariance @ precision @ prior.mean,
        )
        if not follows[index] or len(blocks[-1]) == LONGEST_BLOCK:
            blocks.append([])
        blocks[-1].append(
            Step(carry, shift, noise.T, points.geometry.inverse[index] @ vectors.T, *tables)
        )
        gram = gram + added
    return blocks


def _filter(blocks: list[list[Step]], effort: int, rng: np.random.Generator) -> tuple[float, Ints]:
    """The log probability of the pulls, and a few sequences of pairs, each coded as one number."""
    moments, evidence, history = np.zeros((1, len(blocks[0][0].shift))), 0.0, []
    for block in blocks:
        batches = []
        for _ in range(effort * MOST_BATCHES):
            batches.append(_propose(moments, block, rng))
            if (count := sum(len(batch[0]) for batch in batches)) >= effort * PARTICLES:
                break
        evidence += np.log(max(count, 0.01) / (len(batches) * BATCH))
        # Rounds that no particle explains are passed over, and so stay unknown.
        batches = batches if count else [_propose(moments, block, rng, tested=False)]
        moments, parents, codes = map(np.concatenate, zip(*batches, strict=True))
        history.append((parents, codes))
    rows, lineages = rng.integers(len(moments), size=LINEAGES), list[Ints]()
    for parents, codes in reversed(history):
        lineages.insert(0, codes[rows])
        rows = parents[rows]
    return evidence, np.hstack(lineages)


def _propose(
    moments: Floats, block: list[Step], rng: np.random.Generator, tested: bool = True
) -> tuple[Floats, Ints, Ints]:
    parents = (np.arange(BATCH) + rng.integers(len(moments))) % len(moments)
    now, codes = moments[parents], np.full((BATCH, len(block)), UNKNOWN)
    for index, step in enumerate(block):
        now = (
            now @ step.carry
            + step.shift
            + rng.standard_normal((len(now), len(step.noise))) @ step.noise
        )
        if tested:
            scores = now @ step.scoring
            leaders = scores.argmax(axis=1)
            scores += step.widths[leaders]
            codes[:, index] = leaders * len(step.widths) + scores.argmax(axis=1)
            kept = step.allowed.ravel()[codes[:, index]]
            now, parents, codes = now[kept], parents[kept], codes[kept]
    return now, parents, codes
