"""Priors: read from text, shaped for θ, and summarised for the sampler's start."""

import ast
import inspect
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from irlbench.core import Assumptions, Demonstration, Gaussian, InputError
from irlbench.core.arrays import Floats
from irlbench.core.checks import suggestion
from irlbench.core.computing import computing, draw_key
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import NOISE, Setting
from irlbench.inference.unknown_scale import LOG_SCALE, LOG_SCALE_IF_LATE, UnknownScale

PRIOR_DRAWS = 1000
SUMMARY_DRAWS = 4000


@lru_cache(maxsize=32)
def theta_prior(spec: PriorSpec, d: int) -> dist.Distribution:
    """A distribution over vectors of length d. A scalar one applies to each feature."""
    with computing():
        prior = dist.Normal(0.0, d**-0.5) if spec is None else _distribution("prior", spec)
        if prior.shape() not in ((), (d,)):
            raise InputError(f"prior has shape {prior.shape()}, but θ has {d} features")
        if not prior.event_shape:
            prior = prior.expand((d,)).to_event(1)
        if _elementwise(prior.support) is constraints.sphere:
            raise InputError("prior lies on a sphere, where θ has no density; give it a spread")
        return prior


def prior_of(demonstration: Demonstration, assumed: Assumptions) -> dist.Distribution:
    """Give θ's prior. That of a recorded log has an unknown scale, unless it is stated or is of clicks."""
    d = demonstration.arms.d
    if assumed.prior is not None:
        return theta_prior(assumed.prior, d)
    prior = theta_prior(demonstration.prior, d)
    has_clicks = getattr(demonstration.learner, "rewards", None) in ("binary", "logistic")
    if not demonstration.recorded or has_clicks or exact_gaussian(prior) is None:
        return prior
    is_late = "rounds_before" in demonstration.unknown
    return _with_unknown_scale(prior, LOG_SCALE_IF_LATE if is_late else LOG_SCALE)


@lru_cache(maxsize=32)
def _with_unknown_scale(prior: dist.Distribution, log_scale: tuple[float, float]) -> UnknownScale:
    """One object for each prior, since compilations are kept by its identity."""
    return UnknownScale(prior, log_scale)


def unscaled(prior: dist.Distribution) -> dist.Distribution:
    """Give the prior with any unknown scale at 1."""
    return prior.gaussian if isinstance(prior, UnknownScale) else prior


def scaled(prior: dist.Distribution, scale: float) -> dist.Distribution:
    """Give a Gaussian like the prior, with any unknown scale at this value."""
    mean, factor = gaussian_summary(prior)
    return dist.Normal(mean, scale * np.linalg.norm(factor, axis=1)).to_event(1)


def noise_prior(spec: PriorSpec) -> dist.Distribution:
    """A distribution over one positive number."""
    return setting_prior("noise_prior", spec, NOISE)


@lru_cache(maxsize=64)
def setting_prior(key: str, spec: PriorSpec, declared: Setting) -> dist.Distribution:
    """A distribution over one number within the setting's range."""
    with computing():
        prior = _distribution(key, spec)
        low, high = support_bounds(prior)
        if prior.shape() != () or low[0] < declared.low or high[0] > declared.high:
            kind = "number" if declared.low else "positive number"
            limit = f" up to {declared.high:g}" if np.isfinite(declared.high) else ""
            raise InputError(f"{key} must be a distribution over one {kind}{limit}")
        return prior


class Spread(NamedTuple):
    """A Gaussian prior, entry by entry."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, draws: Floats) -> "Spread":
        """Match the quantiles of draws, one a row."""
        low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        return cls(centre, np.maximum((high - low) / 2, 1e-12 * abs(centre) + 1e-100))


@lru_cache(maxsize=32)
def exact_gaussian(prior: dist.Distribution) -> Gaussian | None:
    """Give θ's prior in square-root form, if it is Gaussian."""
    base, zeros = prior, np.zeros(prior.shape())
    while isinstance(base, dist.Independent | dist.ExpandedDistribution):
        base = base.base_dist
    if type(base) is dist.Normal:
        return Gaussian(zeros + np.asarray(base.loc), np.diag(zeros + np.asarray(base.scale)))
    if type(base) is dist.MultivariateNormal:
        return Gaussian(zeros + np.asarray(base.loc), np.asarray(base.scale_tril))
    return None


def log_density(prior: dist.Distribution, theta: Floats) -> Floats:
    """Give the log density of θ's prior. A Gaussian's needs no compilation."""
    if (gaussian := exact_gaussian(prior)) is None:
        inside = np.asarray(prior.support(theta))
        # NumPyro warns of a value outside the support.
        safe = np.where(inside[..., None], theta, np.asarray(prior.support.feasible_like(theta)))
        return np.where(inside, prior.log_prob(safe), -np.inf)
    scores = (theta - gaussian.mean) @ np.linalg.inv(gaussian.factor).T
    return -(scores**2 / 2 + np.log(np.diag(gaussian.factor) * (2 * np.pi) ** 0.5)).sum(axis=-1)


@lru_cache(maxsize=64)
def unconstrained_summary(prior: dist.Distribution) -> Spread:
    """The centre and the spread of each entry on the real line, by quantiles."""
    draws = sample_prior(unscaled(prior), np.random.default_rng(0), SUMMARY_DRAWS)
    free = np.asarray(dist.biject_to(prior.support).inv(draws)).reshape(SUMMARY_DRAWS, -1)
    return Spread.of(free)


def sample_prior(prior: dist.Distribution, rng: np.random.Generator, *shape: int) -> Floats:
    """Draws, in an array that starts with this shape."""
    with computing():
        return np.asarray(prior.sample(draw_key(rng), shape), dtype=np.float64)


def support_bounds(prior: dist.Distribution) -> tuple[Floats, Floats]:
    """The box around the support."""
    support = _elementwise(prior.support)
    low = 0.0 if support is constraints.simplex else getattr(support, "lower_bound", -np.inf)
    high = getattr(support, "upper_bound", np.inf)
    zeros = np.zeros(prior.shape() or 1)
    return zeros + np.asarray(low), zeros + np.asarray(high)


@lru_cache(maxsize=32)
def gaussian_summary(prior: dist.Distribution) -> Gaussian:
    """Give a Gaussian like the prior, with a column for each free direction."""
    if (exact := exact_gaussian(unscaled(prior))) is not None:
        return exact
    mean, factor = summarise(sample_prior(prior, np.random.default_rng(0), SUMMARY_DRAWS))
    free = len(mean) - (_elementwise(prior.support) is constraints.simplex)
    return Gaussian(mean, factor[:, :free])


def summarise(draws: Floats) -> Gaussian:
    """Outlying draws are left out, since a heavy tail has no moments."""
    distance = np.linalg.norm(draws - np.median(draws, axis=0), axis=1)
    draws = draws[distance <= 4 * np.median(distance)]
    mean = draws.mean(axis=0)
    _, spread, axes = np.linalg.svd((draws - mean) / np.sqrt(len(draws)), full_matrices=False)
    return Gaussian(mean, axes.T * spread)


def _elementwise(support: constraints.Constraint) -> constraints.Constraint:
    if isinstance(support, constraints.independent):
        return _elementwise(support.base_constraint)
    return support


def _distribution(key: str, spec: PriorSpec) -> dist.Distribution:
    try:
        prior = _evaluate(ast.parse(spec.strip(), mode="eval").body) if type(spec) is str else spec
        if not isinstance(prior, dist.Distribution):
            raise TypeError("expected a NumPyro distribution, such as Laplace(0, 0.3)")
        if prior.support.is_discrete:
            raise TypeError("a discrete distribution has no density")
        if not np.isfinite(prior.log_prob(prior.sample(jax.random.key(0)))).all():
            raise ValueError("its parameters are invalid")
    except NotImplementedError as error:
        raise InputError(f"{key}={spec}: it needs both `sample` and `log_prob`") from error
    except (SyntaxError, TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{key}={spec}: {error}") from error
    return prior


def _evaluate(node: ast.expr) -> object:
    """Numbers, lists and calls of NumPyro's distributions. Nothing else is ever run."""
    if isinstance(node, ast.List | ast.Tuple):
        items = [_evaluate(item) for item in node.elts]
        if any(isinstance(item, dist.Distribution) for item in items):
            return items
        return jax.numpy.asarray(items, dtype=float)
    if isinstance(node, ast.Name):
        node = ast.Call(node, [], [])
    if not isinstance(node, ast.Call):
        value = ast.literal_eval(node)
        return float(value) if type(value) is int else value
    name = ast.unparse(node.func).removeprefix("dist.")
    names = [public for public in dist.__all__ if public[0].isupper()]
    if name not in names:
        raise ValueError(f"NumPyro has no distribution {name!r}.{suggestion(name, names)}")
    make: Any = getattr(dist, name)
    is_class = isinstance(make, type)
    # A distribution's metaclass hides its signature.
    signature = inspect.signature(partial(make.__init__, None) if is_class else make)
    written = signature.bind(*node.args, **{str(x.arg): x.value for x in node.keywords})
    for key, value in written.arguments.items():
        # A count or a shape stays as it is written.
        is_literal = key.startswith(("num_", "reinterpreted")) or key.endswith(
            ("shape", "dimension")
        )
        written.arguments[key] = ast.literal_eval(value) if is_literal else _evaluate(value)
    return make(*written.args, **written.kwargs)
