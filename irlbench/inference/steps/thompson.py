"""A Laplace approximation for long logs of Thompson sampling.

A pull says that the perturbed estimate lay in its arm's cone, so its likelihood is smooth and
log-concave in the estimate. The gradient and curvature are moments of the perturbation within
the cone, which Gibbs sampling measures for all rounds at once.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import softmax

from irlbench.core import Demonstration, Estimate, Mismatch
from irlbench.core.arrays import Floats
from irlbench.inference.guide import Gaussian
from irlbench.inference.polytope import Polytope, nearest_point
from irlbench.inference.priors import gaussian_summary
from irlbench.inference.runtime import draw_key
from irlbench.inference.sampling import MIN_ESS, SamplerSettings, posterior_estimate
from irlbench.inference.steps.centre import Frame
from irlbench.inference.steps.cones import carried, cone_moments
from irlbench.inference.steps.model import noise_roots, perturbations
from irlbench.inference.steps.starts import standardised
from irlbench.policies.checkpoints import Checkpoints, checkpoints_at

MAX_ROUNDS, LONG_LOG = 20_000, 3000
# The reward noise is followed through this many spans of rounds, and interpolated within each.
SPANS = 24
ROUGH_SWEEPS, FINE_SWEEPS = 12, 60
MAX_STEPS, FINE_STEPS = 60, 3
# A step may move an estimate by this many standard deviations of its perturbation.
LONGEST_STEP = 3.0
# One measurement of the curvature can come out flat by chance, so each keeps this share of the last.
MEMORY = 0.7
CANDIDATES = 20


class ThompsonFit(NamedTuple):
    """A Gaussian in the frame's coordinates, of which the first d stand for θ under `prior`."""

    points: Checkpoints
    frame: Frame
    prior: Gaussian
    mode: Floats
    root: Floats  # of the precision
    settled: bool

    def draw_estimates(self, rng: np.random.Generator) -> Floats:
        """The learner's estimate in every round."""
        shift = np.linalg.solve(self.root.T, rng.normal(size=len(self.mode)))
        return self.frame.at(self.mode + shift)


def fit_thompson(demonstration: Demonstration, prior: Any, rng: np.random.Generator) -> ThompsonFit:
    points = checkpoints_at(demonstration, np.arange(min(demonstration.log.rounds, MAX_ROUNDS)))
    summary = Gaussian(*gaussian_summary(prior))
    _, frame = standardised(summary, _interpolated_loadings(points))
    return ThompsonFit(points, frame, summary, *_laplace(points, frame, rng))


def thompson_posterior(
    demonstration: Demonstration, prior: Any, settings: SamplerSettings, rng: np.random.Generator
) -> Estimate:
    points, _, summary, mode, root, settled = fit_thompson(demonstration, prior, rng)
    d, count = len(summary.mean), settings.chains * settings.draws
    spread = np.linalg.cholesky(np.linalg.inv(root @ root.T)[:d, :d])
    u = mode[:d] + rng.normal(size=(CANDIDATES * count, d)) @ spread.T
    theta = summary.mean + u @ summary.factor.T
    # The Gaussian summary stood in for the prior; weights put the prior itself back.
    density = np.where(prior.support(theta), prior.log_prob(theta), -np.inf)
    weights = softmax(np.maximum(density, -1e300) + (u**2).sum(axis=1) / 2)
    draws = theta[rng.choice(len(theta), (settings.chains, settings.draws), p=weights)]
    note = f"approximate: a Laplace approximation from the first {len(points)} rounds"
    if len(points) > LONG_LOG:
        note += " (with so many, intervals cover too little)"
    found = posterior_estimate({"theta": draws}, prior, None, rng, note, True, independent=True)
    if settled and np.isfinite(density).any() and 1 / (weights @ weights) >= min(MIN_ESS, count):
        return found
    fault = "that the prior leaves too few draws of" if settled else "whose mode was not found"
    return replace(found, status="unconverged", detail=f"{note}, {fault}")


def _interpolated_loadings(points: Checkpoints) -> Floats:
    vectors, (inverse, _, counts) = points.board.vectors, points.geometry
    knots = np.unique(
        np.append(0, np.geomspace(1, max(len(points) - 1, 1), SPANS).round().astype(int))
    )
    knots = np.minimum(knots, len(points) - 1)
    grams = np.einsum("ck,ki,kj->cij", counts, vectors, vectors, optimize=True)
    columns = [points.shrinkage()]
    roots = noise_roots(vectors, np.diff(counts[knots], axis=0))
    for start, end, root in zip(knots, knots[1:], roots, strict=False):
        so_far = grams[np.clip(np.arange(len(points)), start, end)] - grams[start]
        columns.append(points.board.noise_sd * inverse @ so_far @ np.linalg.pinv(root).T)
    return np.concatenate(columns, axis=2)


def _laplace(
    points: Checkpoints, frame: Frame, rng: np.random.Generator
) -> tuple[Floats, Floats, bool]:
    """Newton's method on measured derivatives: the mode, its precision's root, and if it settled."""
    vectors, middles = points.board.vectors, _cone_axes(points)[..., None]
    scales = _turned(perturbations(points), middles)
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
    vectors = points.board.vectors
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
