"""A quadratic in the place of a long log's filter, which chains could not afford at every step."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from scipy.special import softmax

from irlbench.core import Gaussian, Likelihood
from irlbench.core.arrays import Array, Floats
from irlbench.core.estimate import LogDraws
from irlbench.core.likelihood import Settings
from irlbench.core.unknowns import UNKNOWNS
from irlbench.models.batched import BatchedLikelihood, fit
from irlbench.models.coordinates import Coordinates
from irlbench.models.outline import Log
from irlbench.models.priors import summarise
from irlbench.samplers.importance import (
    Quadratic,
    Weighted,
    adaptive_importance,
    fit_quadratic,
    points_for_quadratic,
)

LEAST_POINTS, DRAWS_CHECKED = 512, 128
# The least curvature, beside the posterior's: with none, a slope could outrun a prior's tail.
LEAST_BEND = 1e-3
# The share of the draws that would still be effective under the filter itself.
LEAST_SHARE = 0.5
POOR = (
    "the quadratic that stands in for the filter fits it poorly, so the intervals may be wrong; "
    "with exact_rounds above the logs' total length, the filter itself is used, slowly"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Surrogate(Likelihood):
    """The quadratic is in the coordinates, as standardised by `frame`."""

    original: BatchedLikelihood
    coordinates: Coordinates
    frame: Gaussian
    quadratic: Quadratic

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        point = self.coordinates.point(self.coordinates.free({"theta": theta, **settings}))
        u = np.linalg.inv(self.frame.factor) @ (point - self.frame.mean)
        return jnp.atleast_1d(u @ (self.quadratic.slope - self.quadratic.curvature @ u / 2))

    def pointwise(self) -> Likelihood:
        return self.original

    def doubts(self, log: LogDraws) -> tuple[str, ...]:
        """A warning, if the filter would weigh the posterior's draws very unevenly."""
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in log.posterior.items()}
        rows = np.linspace(0, len(flat["theta"]) - 1, DRAWS_CHECKED).astype(int)
        settings = {name: x[rows] for name, x in flat.items()}
        theta = settings.pop("theta")
        gaps = (
            self.original.terms(theta, settings).sum(axis=1)
            - jax.vmap(self.smooth)(theta, settings)[:, 0]
        )
        return (
            (POOR,) if Weighted(theta, np.asarray(gaps)).effective < LEAST_SHARE * len(rows) else ()
        )


def surrogate(log: Log, likelihood: BatchedLikelihood, rng: np.random.Generator) -> Surrogate:
    """Fitted where the posterior would lie under a Gaussian like the model's prior."""
    mean, factor = log.summary()
    named = {"theta": dist.MultivariateNormal(mean, scale_tril=factor)}
    named |= {key: _like(key, log.prior[key]) for key in log.observation.sampled}
    found = fit(log.observation.with_settings(log.typical), likelihood, named)
    count = max(LEAST_POINTS, 2 * points_for_quadratic(len(found.coordinates)))
    seen: list[Floats] = []

    def log_density(points: Floats) -> Floats:
        seen.append(found.log_density(points))
        return seen[-1]

    points, log_weights = adaptive_importance(
        log_density, found.mode.gaussian, count / 2, 2 * count, rng
    )
    values, real = found.coordinates.values(points), np.isfinite(log_weights)
    frame, weights = found.mode.gaussian, softmax(log_weights[real])
    u = np.linalg.solve(frame.factor, (points[real] - frame.mean).T).T
    slope, curvature = fit_quadratic(u, (np.concatenate(seen) - values.log_density)[real], weights)
    bends, axes = np.linalg.eigh(curvature)
    concave = (axes * np.maximum(bends, LEAST_BEND)) @ axes.T
    slope = slope + (concave - curvature) @ (weights @ u)
    draws = values.sites["theta"][real][rng.choice(len(u), 4 * count, p=weights)]
    return Surrogate(
        original=likelihood,
        coordinates=found.coordinates,
        frame=frame,
        quadratic=Quadratic(slope, concave),
        approximation=summarise(draws),
        free=likelihood.free,
        detail=f"{likelihood.detail}, as a fitted quadratic",
        approximate=True,
        warnings=likelihood.warnings,
    )


def _like(key: str, draws: Floats) -> dist.Distribution:
    """A Gaussian on the real line, with the centre and the spread of a setting's draws."""
    known = UNKNOWNS[key]
    support = constraints.unit_interval if known.high == 1 else constraints.positive
    onto = dist.biject_to(constraints.real if known.low else support)
    low, centre, high = np.quantile(onto.inv(draws), [0.16, 0.5, 0.84])
    normal = dist.Normal(centre, max((high - low) / 2, 1e-3))
    return normal if known.low else dist.TransformedDistribution(normal, onto)
