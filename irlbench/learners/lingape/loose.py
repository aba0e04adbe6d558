"""LinGapE's likelihood for a wider model: a filter whose walls move with the settings.

Its rounds are chosen without a look at the decisions. Those around changes of decision, which pin
θ best, would make the noise seem larger than it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, Gaussian, Likelihood
from irlbench.core.arrays import Bools, Floats, Ints, padded
from irlbench.core.compiling import compiled
from irlbench.core.likelihood import Loose, Settings
from irlbench.learners.lingape.pairs import CERTAINTY, piece_probabilities
from irlbench.learners.online.choice import Leads, Point, highest
from irlbench.learners.online.filter import JITTER, LAPSE
from irlbench.learners.online.lanes import LANES, apply, sandwich
from irlbench.learners.stepwise.checkpoints import Checkpoints, checkpoints_at
from irlbench.learners.stepwise.pieces import Pieces
from irlbench.learners.stepwise.rule import STOP

ROUNDS, MOST_RIVALS = 160, 16


class Steps(NamedTuple):
    """For each of C decisions: the Gram matrix of the pulls since the last, and m walls.

    The walls are on the estimate. Their offsets are linear in the settings, in the order of `KEYS`.
    """

    added: Floats  # (C, d, d)
    inverse: Floats  # (C, d, d)
    normals: Floats  # (C, m, d)
    offsets: Floats  # (C, m, 3)
    real: Bools  # (C, m)
    widths: (
        Floats  # (C,): of the gap between the leader and the challenger, under the stated settings
    )


KEYS = ("noise_sd", "norm_bound", "epsilon")


@dataclass(frozen=True, eq=False, kw_only=True)
class MovingWalls(Likelihood):
    """With a setting `blur`, each wall is off by that share of the decision's width, at random."""

    steps: Steps
    stated: Mapping[str, float]

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        values = {key: np.full(len(theta), x) for key, x in self.stated.items()} | dict(settings)
        steps, parts = jax.device_put(self.steps), []
        for start in range(0, len(theta), LANES):
            own = np.minimum(start + np.arange(LANES), len(theta) - 1)
            lanes = {key: x[own] for key, x in values.items()}
            parts.append(np.asarray(compiled(_log_chances)(LANES, steps, theta[own].T, lanes)).T)
        return np.vstack(parts)[: len(theta)]


def loose_walls(demonstration: Demonstration, prior: Gaussian) -> Loose:
    """The pulls count only through the widths, so a log that lost some still has a likelihood."""
    log, n_arms = demonstration.step_log, len(demonstration.arms)
    shown = np.arange(n_arms, log.rounds)
    if log.pairs is not None:
        shown = np.flatnonzero((log.pairs >= 0).all(axis=1))
    if len(shown) >= ROUNDS:
        places = np.geomspace(ROUNDS / 4, len(shown) + ROUNDS / 4 - 1, ROUNDS - 1) - ROUNDS / 4
        shown = shown[np.unique(places.round().astype(int))]
    stops = not log.cut_short and len(shown) > 0
    points = checkpoints_at(demonstration, np.append(shown, log.rounds) if stops else shown)
    pairs, known = _pairs(points, prior)
    if stops:
        pairs[-1] = pairs[-2, 0], STOP
    settings = {"noise_sd": demonstration.noise_sd} | {
        key: vars(demonstration.learner)[key] for key in KEYS[1:]
    }
    steps = _steps(points, pairs, known, settings)
    likelihood = MovingWalls(steps=steps, stated=settings | {"blur": 0.0}, free=(*KEYS, "blur"))
    return Loose(likelihood, {key: float(x) for key, x in settings.items() if x})


def _pairs(points: Checkpoints, prior: Gaussian) -> tuple[Ints, Bools]:
    """Each checkpoint's leader and challenger, and whether they are known."""
    if points.pairs is not None:
        return points.pairs.copy(), np.ones(len(points), dtype=bool)
    pieces = Pieces.of(points)
    probabilities = piece_probabilities(points, pieces.unions, prior)
    chosen = np.lexsort([-probabilities, pieces.unions.owner])[pieces.first]
    return pieces.pairs[chosen], probabilities[chosen] > CERTAINTY


def _steps(points: Checkpoints, pairs: Ints, known: Bools, settings: Mapping[str, float]) -> Steps:
    vectors, count = np.asarray(points.setup.vectors), len(points)
    normals, offsets = points.walls(pairs)
    noisier = replace(points, setup=points.setup._replace(noise_sd=2.0 * settings["noise_sd"]))
    real = np.isfinite(offsets) & known[:, None]
    offsets = np.where(real, offsets, 0.0)
    of_noise = np.where(real, noisier.walls(pairs)[1], 0.0) - offsets
    # ε takes the place of the leader's own bound, and at the stop it is the highest.
    stops, of_epsilon = pairs[:, 1] == STOP, np.zeros_like(offsets)
    of_epsilon[stops, len(vectors) :] = -1.0
    of_epsilon[np.arange(count), len(vectors) + pairs[:, 0]] = ~stops
    of_bound = offsets - of_noise - settings["epsilon"] * of_epsilon
    linear = np.dstack(
        [of_noise / settings["noise_sd"], of_bound / settings["norm_bound"], of_epsilon]
    )
    appearances = np.bincount(pairs[pairs >= 0], minlength=len(vectors))
    rivals = np.argsort(-appearances, kind="stable")[:MOST_RIVALS]
    walls = np.append(rivals, len(vectors) + rivals)
    pulls = np.diff(np.asarray(points.gram.counts), axis=0, prepend=0)
    steps = Steps(
        np.einsum("ck,ki,kj->cij", pulls, vectors, vectors, optimize=True),
        np.asarray(points.gram.inverse),
        normals[:, walls],
        linear[:, walls],
        real[:, walls],
        np.where(stops, 0.0, points.implied_gaps(pairs)[1]),
    )
    steps.widths[stops] = steps.widths[np.flatnonzero(stops) - 1]
    return Steps(*(padded(x, (ROUNDS,)) for x in steps))


def _log_chances(lanes: int, steps: Steps, theta: jax.Array, settings: Settings) -> jax.Array:
    """The state is Σ x · reward."""
    noise_sd, values = settings["noise_sd"], jnp.stack([settings[key] for key in KEYS])

    def decision(moment: Point, step: Steps) -> tuple[Point, jax.Array]:
        added = jnp.asarray(step.added)[..., None]
        mean, covariance = (
            moment.mean + apply(added, theta),
            moment.covariance + noise_sd**2 * added,
        )
        normals = jnp.asarray(step.normals @ step.inverse)[..., None]
        leads = Leads(normals, -jnp.dot(step.offsets, values), jnp.asarray(step.real))
        blur = settings["blur"] * step.widths
        lesson = highest(Point(mean, covariance), leads, JITTER * noise_sd, lanes, False, blur)
        lesson = lesson.unless(1 - LAPSE, LAPSE)
        mean += apply(covariance, lesson.slope)
        return Point(mean, covariance - sandwich(covariance, lesson.curvature)), lesson.log_chance

    d = len(theta)
    return jax.lax.scan(decision, Point(0 * theta, jnp.zeros((d, d, lanes))), steps)[1]
