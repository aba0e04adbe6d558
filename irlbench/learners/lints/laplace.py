"""A Laplace approximation for long logs of Thompson sampling.

A pull says that the perturbed estimate lay in its arm's cone, so its likelihood is smooth and
log-concave in the estimate. The gradient and curvature are moments of the perturbation within
the cone, which Gibbs sampling measures for all rounds at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import Demonstration, Gaussian, Likelihood, Mismatch, NoLikelihood
from irlbench.core.arrays import Array, Floats
from irlbench.core.computing import draw_key
from irlbench.core.likelihood import Settings
from irlbench.learners.lints.cones import carried, cone_moments
from irlbench.learners.stepwise.checkpoints import Checkpoints, checkpoints_at
from irlbench.learners.stepwise.filtering import FilteredLikelihood
from irlbench.learners.stepwise.likelihood import noise_roots
from irlbench.learners.stepwise.pieces import Pieces
from irlbench.samplers.barrier import Frame
from irlbench.samplers.polytope import Polytope, nearest_point

MAX_ROUNDS, LONG_LOG = 20_000, 3000
COVERS_TOO_LITTLE = (
    "on so long a log of LinTS, the Laplace approximation's intervals cover too little"
)
# ArviZ's pointwise terms end after this many rounds times arms, which take some seconds.
MOST_WALLS = 100_000
# The reward noise is followed through this many spans of rounds, and interpolated within each.
SPANS = 24
ROUGH_SWEEPS, FINE_SWEEPS = 12, 60
MAX_STEPS, FINE_STEPS = 60, 3
# A step may move an estimate by this many standard deviations of its perturbation.
LONGEST_STEP = 3.0
# One measurement of the curvature can come out flat by chance, so each keeps this share of the last.
MEMORY = 0.7


class ThompsonFit(NamedTuple):
    """A Gaussian in the frame's coordinates, of which the first d stand for θ under the prior."""

    points: Checkpoints
    frame: Frame
    mode: Floats
    root: Floats  # of the precision
    settled: bool

    def draw_estimates(self, rng: np.random.Generator) -> Floats:
        """The learner's estimate in every round."""
        shift = np.linalg.solve(self.root.T, rng.normal(size=len(self.mode)))
        return self.frame.at(self.mode + shift)


@dataclass(frozen=True, eq=False, kw_only=True)
class LaplaceLikelihood(Likelihood):
    """Each of the `rows` [a, y] says that a · θ is y, with unit noise."""

    rows: Floats
    filtered: FilteredLikelihood

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        return -((self.rows @ jnp.append(theta, -1)) ** 2).sum(keepdims=True) / 2

    def pointwise(self) -> FilteredLikelihood:
        return self.filtered


def fit_thompson(
    demonstration: Demonstration, prior: Gaussian, rng: np.random.Generator
) -> ThompsonFit:
    """To the first `MAX_ROUNDS` rounds."""
    d = len(prior.mean)
    if prior.factor.shape[1] < d:
        raise NoLikelihood(
            "the Laplace approximation needs a prior with a density in all d dimensions"
        )
    points = checkpoints_at(demonstration, np.arange(min(demonstration.log.rounds, MAX_ROUNDS)))
    of_theta, of_noise = np.split(_interpolated_loadings(points), [d], axis=2)
    frame = Frame(of_theta @ prior.mean, np.dstack([of_theta @ prior.factor, of_noise]))
    return ThompsonFit(points, frame, *_laplace(points, frame, rng))


def laplace_likelihood(demonstration: Demonstration, prior: Gaussian) -> LaplaceLikelihood:
    """The Gaussian factor that takes this prior to the approximate posterior."""
    points, _, mode, root, settled = fit_thompson(demonstration, prior, np.random.default_rng(0))
    d = len(prior.mean)
    spread = np.linalg.cholesky(np.linalg.inv(root @ root.T)[:d, :d])
    approximation = Gaussian(prior.mean + prior.factor @ mode[:d], prior.factor @ spread)
    first = checkpoints_at(
        demonstration, points.rounds[: max(MOST_WALLS // len(demonstration.arms), 1)]
    )
    return LaplaceLikelihood(
        rows=approximation.observations_from(prior),
        filtered=FilteredLikelihood(points=first, pieces=Pieces.of(first).unions),
        approximation=approximation,
        fixed_because="the Laplace approximation for long logs holds it fixed",
        detail=f"approximate: a Laplace approximation from the first {len(points)} rounds",
        approximate=True,
        warnings=(COVERS_TOO_LITTLE,) if len(points) > LONG_LOG else (),
        failure="" if settled else "the mode of the Laplace approximation was not found",
    )


def _interpolated_loadings(points: Checkpoints) -> Floats:
    vectors, (inverse, _, counts) = points.setup.vectors, points.gram
    knots = np.unique(
        np.append(0, np.geomspace(1, max(len(points) - 1, 1), SPANS).round().astype(int))
    )
    knots = np.minimum(knots, len(points) - 1)
    grams = np.einsum("ck,ki,kj->cij", counts, vectors, vectors, optimize=True)
    columns = [points.shrinkage()]
    roots = noise_roots(vectors, np.diff(counts[knots], axis=0))
    for start, end, root in zip(knots, knots[1:], roots, strict=False):
        so_far = grams[np.clip(np.arange(len(points)), start, end)] - grams[start]
        columns.append(points.setup.noise_sd * inverse @ so_far @ np.linalg.pinv(root).T)
    return np.concatenate(columns, axis=2)


def _laplace(
    points: Checkpoints, frame: Frame, rng: np.random.Generator
) -> tuple[Floats, Floats, bool]:
    """Newton's method on measured derivatives: the mode, its precision's root, and if it settled."""
    vectors, middles = points.setup.vectors, _cone_axes(points)[..., None]
    scales = _turned(points.perturbations(), middles)
    d, inverse = vectors.shape[1], np.linalg.inv(scales)
    # From here on, each round's estimate is in the units of its own perturbation.
    frame = Frame((inverse @ frame.base[..., None])[..., 0], inverse @ frame.loadings)
    walls = jax.device_put(((vectors[points.arm][:, None] - vectors) @ scales).transpose(2, 1, 0))
    inside = (inverse @ middles)[..., 0]
    inside /= np.maximum(np.linalg.norm(inside, axis=1, keepdims=True), 1e-300)
    state, u = np.array([inside.T, inside.T]), np.zeros(frame.loadings.shape[2])
    curvature, weight = np.zeros((len(u), len(u))), 0.0

    def newton(sweeps: int) -> tuple[Floats, Floats]:
        nonlocal state, curvature, weight
        state, (pull, information) = cone_moments(
            draw_key(rng), walls, frame.at(u).T, state, sweeps
        )
        rows = frame.loadings.reshape(-1, len(u))
        data = rows.T @ (np.asarray(information) @ frame.loadings).reshape(rows.shape)
        curvature, weight = MEMORY * curvature + sweeps * data, MEMORY * weight + sweeps
        values, axes = np.linalg.eigh(curvature / weight)
        precision = (axes * (1 + np.maximum(values, 0))) @ axes.T
        return np.linalg.solve(precision, frame.pulled_back(np.asarray(pull)) - u), precision

    calm, total = 0, np.zeros((len(u), len(u)))
    for number in range(MAX_STEPS):
        step, precision = newton(FINE_SWEEPS if calm else ROUGH_SWEEPS)
        # Once the steps are within the posterior's own spread, they are averaged. A wild one starts over.
        calm = calm + 1 if step @ precision @ step < d * (1 if calm else 2) else 0
        total = total + precision if calm > 1 else np.zeros_like(total)
        longest = np.linalg.norm(frame.loadings @ step, axis=1).max()
        step *= (
            LONGEST_STEP
            / max(longest, LONGEST_STEP)
            / max(calm - 2, 1)
            / (1 + number / 10) ** (not calm)
        )
        u, state = u + step, carried(walls, state, (frame.loadings @ step).T)
        if calm > FINE_STEPS:
            return u, np.linalg.cholesky(total / FINE_STEPS), True
    return u, np.linalg.cholesky(precision), False


def _turned(scales: Floats, middles: Floats) -> Floats:
    """The same perturbations, with the first axis along each cone: no other can travel a thin one."""
    return scales @ np.linalg.qr(np.linalg.solve(scales, middles), mode="complete")[0]


def _cone_axes(points: Checkpoints) -> Floats:
    """For each round, a θ under which its arm is the best."""
    vectors = points.setup.vectors
    axes = np.zeros_like(vectors)
    for arm, first in zip(*np.unique(points.arm, return_index=True), strict=True):
        ahead = vectors[arm] - vectors
        ahead = ahead[ahead.any(axis=1)]
        ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
        axis = nearest_point(Polytope(ahead, np.zeros(len(ahead))), margin=1.0)
        if axis is None:
            raise Mismatch(f"round {first + 1} pulls an arm that is the best for no θ")
        axes[arm] = axis
    return axes[points.arm]
