"""A cell for each checkpoint, and dispersed starting points inside them all."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from irlbench.core import Mismatch, Unsupported
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.inference.guide import OVERDISPERSION, Gaussian
from irlbench.inference.priors import gaussian_summary
from irlbench.inference.steps.cells import Cells
from irlbench.inference.steps.centre import Centre, Frame, persevere, settle
from irlbench.inference.steps.pairs import cell_probabilities
from irlbench.policies.checkpoints import STOP, Checkpoints

LEADERS_TRIED = REPAIRS = 3
CERTAINTY = 0.9
# Shares of the checkpoints.
MOST_UNEXPLAINED, LEAST_KNOWN = 0.25, 0.05


class Choice(NamedTuple):
    """`used` marks the checkpoints whose cell is known, and `centre` lies inside them all."""

    chosen: Ints
    used: Bools
    centre: Centre


def standardised(theta: Gaussian, loadings: Floats) -> tuple[Gaussian, Frame]:
    """θ and the noise in terms of u, and the estimates in terms of u."""
    if theta.factor.shape[1] < len(theta.mean):
        raise Unsupported("a step-by-step log needs a prior with a density in all d dimensions")
    noise = np.zeros(loadings.shape[2] - len(theta.mean))
    values = Gaussian(np.append(theta.mean, noise), block_diag(theta.factor, np.eye(len(noise))))
    return values, Frame(loadings @ values.mean, loadings @ values.factor)


def choose_cells(
    points: Checkpoints, cells: Cells, loadings: Floats, prior: Any, swaps: bool
) -> Choice:
    """With `swaps`, an unseen pair is used even if it is in doubt which of its two arms led."""
    summary = Gaussian(*gaussian_summary(prior))
    _, frame = standardised(summary, loadings)
    if points.hides_pairs:
        return _likeliest(cells, cell_probabilities(points, cells, summary), frame, swaps)
    used = points.arm != STOP
    choice = Choice(cells.first, used, persevere(cells.centre(frame, cells.first, used)))
    if _contradictory(choice.centre):
        raise Mismatch(_first_contradiction(points, cells, frame))
    return _with_stop(points, cells, choice) if points.arm[-1] == STOP else choice


def dispersed(centre: Centre, rng: np.random.Generator) -> Floats:
    """The centre under a random tilt, which is a draw from the widened Gaussian kept inside."""
    tilted = settle(centre, tilt=OVERDISPERSION * centre.root @ rng.normal(size=len(centre.u)))
    return centre.u if tilted.broken.any() else tilted.u


def _likeliest(cells: Cells, probabilities: Floats, frame: Frame, swaps: bool) -> Choice:
    """Each checkpoint's likeliest cell, used if it is likely enough and agrees with the rest."""
    chosen = np.lexsort([-probabilities, cells.owner])[cells.first]
    if np.mean(probabilities[chosen] == 0) > MOST_UNEXPLAINED:
        raise Unsupported("found no leaders and challengers that explain the pulls")
    pairs = np.sort(cells.pairs, axis=1) if swaps else cells.pairs
    alike = (pairs == pairs[chosen][cells.owner]).all(axis=1)
    used = np.bincount(cells.owner, probabilities * alike) > CERTAINTY
    for _ in range(REPAIRS):
        if used.mean() < LEAST_KNOWN:
            break
        centre = cells.centre(frame, chosen, used)
        if not centre.broken.any():
            return Choice(chosen, used, centre)
        used = used & ~centre.broken
    raise Unsupported("the pulls leave nearly every leader and challenger in doubt")


def _with_stop(points: Checkpoints, cells: Cells, choice: Choice) -> Choice:
    """The leader at the stop is not in the log, so try the likeliest."""
    frame, u = choice.centre.frame, choice.centre.u
    depth = cells.distances(frame.at(u), frame.covariances(choice.centre.root)).min(axis=1)
    used = np.append(choice.used[:-1], True)
    for last in cells.first[-1] + np.argsort(-depth[cells.first[-1] :])[:LEADERS_TRIED]:
        chosen = np.append(choice.chosen[:-1], last)
        centre = persevere(cells.centre(frame, chosen, used, u))
        if not _contradictory(centre):
            return Choice(chosen, used, centre)
    raise Mismatch(
        f"{points.learner.name} would not have stopped after round {points.rounds[-1]}; "
        f"if the log is only its start, set demonstrator.horizon={points.rounds[-1]}"
    )


def _contradictory(centre: Centre) -> bool:
    """A log is refused only on a proof."""
    if centre.broken.any() and not centre.refuted:
        raise Unsupported("found neither rewards that explain the decisions nor proof that none do")
    return bool(centre.broken.any())


def _first_contradiction(points: Checkpoints, cells: Cells, frame: Frame) -> str:
    agreed, contradicted = 0, int((points.arm != STOP).sum())
    for _ in range(len(points).bit_length()):
        middle = (agreed + contradicted + 1) // 2
        centre = persevere(cells.centre(frame, cells.first, np.arange(len(points)) < middle))
        agreed, contradicted = (agreed, middle) if centre.refuted else (middle, contradicted)
    last = points.rounds[contradicted - 1] + 1
    return f"no rewards could have led {points.learner.name} to its decisions up to round {last}"
