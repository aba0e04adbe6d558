"""Dispersed starting points for the chains, each in cells that agree with the log."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from irlbench.core import Mismatch, Unsupported
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.inference.guide import OVERDISPERSION, Gaussian
from irlbench.inference.priors import gaussian_summary
from irlbench.inference.steps.cells import SOFTNESS, Cells
from irlbench.inference.steps.centre import Centre, Frame, settle
from irlbench.inference.steps.search import search
from irlbench.policies.checkpoints import STOP, Checkpoints

ATTEMPTS = 3
# With pulls alone, this share of the checkpoints may be set aside if no cells are found for them.
MOST_SET_ASIDE = 0.1


class Start(NamedTuple):
    chosen: Ints
    centre: Centre
    u: Floats


def standardised(prior: Any, loadings: Floats) -> tuple[Gaussian, Frame]:
    """θ and the noise in terms of u, and the estimates in terms of u."""
    mean, factor = gaussian_summary(prior)
    if factor.shape[1] < len(mean):
        raise Unsupported("a step-by-step log needs a prior with a density in all d dimensions")
    noise = np.zeros(loadings.shape[2] - len(mean))
    values = Gaussian(np.append(mean, noise), block_diag(factor, np.eye(len(noise))))
    return values, Frame(loadings @ values.mean, loadings @ values.factor)


def find_starts(
    points: Checkpoints, cells: Cells, frame: Frame, prior: Any, chains: int, rng: np.random.Generator
) -> tuple[list[Start], Bools]:
    """The starts, and which checkpoints they all agree with."""
    if points.learner.shows_pairs and points.pairs is None:
        found, used = _from_pulls(points, cells, frame, prior, chains, rng)
    else:
        found, used = [_from_decisions(points, cells, frame)] * chains, np.ones(len(points), bool)
    return [Start(chosen, centre, _dispersed(centre, rng)) for chosen, centre in found], used


def _from_decisions(points: Checkpoints, cells: Cells, frame: Frame) -> tuple[Ints, Centre]:
    """Only the stop has a choice of cells, since its leader is not in the log."""
    chosen, origin = np.searchsorted(cells.owner, np.arange(len(points))), np.zeros(frame.loadings.shape[2])
    before_stop = points.arm != STOP
    centre = cells.centre(frame, chosen, before_stop, origin)
    if centre.broken.any():
        raise Mismatch(_first_contradiction(points, cells, frame, chosen))
    if before_stop.all():
        return chosen, centre
    depth = cells.distances(frame.at(centre.u), frame.covariances(centre.root)).min(axis=1)
    for last in chosen[-1] + np.argsort(-depth[chosen[-1] :])[:ATTEMPTS]:
        choice = np.append(chosen[:-1], last)
        whole = cells.centre(frame, choice, np.ones(len(points), dtype=bool), centre.u)
        if not whole.broken.any():
            return choice, whole
    raise Mismatch(
        f"{points.learner.name} would not have stopped after round {points.rounds[-1]}; "
        f"if the log is only its start, set demonstrator.horizon={points.rounds[-1]}"
    )


def _first_contradiction(points: Checkpoints, cells: Cells, frame: Frame, chosen: Ints) -> str:
    agreed, contradicted = 0, int((points.arm != STOP).sum())
    for _ in range(len(points).bit_length()):
        middle = (agreed + contradicted + 1) // 2
        centre = cells.centre(frame, chosen, np.arange(len(points)) < middle, np.zeros(frame.loadings.shape[2]))
        agreed, contradicted = (agreed, middle) if centre.broken.any() else (middle, contradicted)
    last = points.rounds[contradicted - 1] + 1
    return f"no rewards could have led {points.learner.name} to its decisions up to round {last}"


def _from_pulls(
    points: Checkpoints, cells: Cells, frame: Frame, prior: Any, chains: int, rng: np.random.Generator
) -> tuple[list[tuple[Ints, Centre]], Bools]:
    """Each chain guesses its own cells, so that chains in different modes disagree."""
    mean, factor = gaussian_summary(prior)
    d, used, found = len(mean), np.ones(len(points), dtype=bool), []
    noise = frame.loadings[:, :, d:] @ frame.loadings[:, :, d:].transpose(0, 2, 1)
    for theta in search(points, cells, prior, ATTEMPTS * chains, rng):
        u = np.append(np.linalg.solve(factor, theta - mean), np.zeros(frame.loadings.shape[2] - d))
        chosen, soft = cells.reconcile(frame, cells.likeliest(frame.at(u), noise), used, u)
        found.append((chosen, cells.centre(frame, chosen, used, soft.u)))
        fitting = [pair for pair in found if not pair[1].broken.any()]
        if len(fitting) == chains:
            break
    if fitting:
        return [fitting[chain % len(fitting)] for chain in range(chains)], used
    chosen = min(found, key=lambda pair: pair[1].broken.sum())[0]
    for _ in range(int(MOST_SET_ASIDE * len(points))):
        soft = cells.centre(frame, chosen, used, u, SOFTNESS[-1])
        used[(soft.duals * soft.live).sum(axis=1).argmax()] = False
        centre = cells.centre(frame, chosen, used, soft.u)
        if not centre.broken.any():
            return [(chosen, centre)] * chains, used
    raise Mismatch(f"found no rewards that would lead {points.learner.name} to these pulls")


def _dispersed(centre: Centre, rng: np.random.Generator) -> Floats:
    """The centre under a random tilt, which is a draw from the widened Gaussian kept inside."""
    tilted = settle(centre, tilt=OVERDISPERSION * centre.root @ rng.normal(size=len(centre.u)))
    return centre.u if tilted.broken.any() else tilted.u
