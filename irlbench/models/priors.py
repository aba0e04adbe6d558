"""Priors: read from text, shaped for θ, and summarised for the sampler's start."""

import ast
import inspect
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from irlbench.core import Gaussian, InputError
from irlbench.core.arrays import Floats
from irlbench.core.checks import suggestion
from irlbench.core.computing import computing, draw_key
from irlbench.core.likelihood import PriorSpec
from irlbench.core.unknowns import UNKNOWNS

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


def noise_prior(spec: PriorSpec) -> dist.Distribution:
    """A distribution over one positive number."""
    return setting_prior("noise_sd", spec, "noise_prior")


@lru_cache(maxsize=64)
def setting_prior(key: str, spec: PriorSpec, label: str = "") -> dist.Distribution:
    """A distribution over one number within the setting's range."""
    with computing():
        prior, known = _distribution(label or key, spec), UNKNOWNS[key]
        low, high = support_bounds(prior)
        if prior.shape() != () or low[0] < known.low or high[0] > known.high:
            kind = "number" if known.low else "positive number"
            limit = f" up to {known.high:g}" if np.isfinite(known.high) else ""
            raise InputError(f"{label or key} must be a distribution over one {kind}{limit}")
        return prior


def is_unbounded(prior: dist.Distribution) -> bool:
    """Whether its support is the whole space."""
    return _elementwise(prior.support) is constraints.real


@lru_cache(maxsize=64)
def unconstrained_summary(prior: dist.Distribution) -> tuple[Floats, Floats]:
    """The centre and the spread of each entry on the real line, by quantiles."""
    draws = sample_prior(prior, np.random.default_rng(0), SUMMARY_DRAWS)
    free = np.asarray(dist.biject_to(prior.support).inv(draws)).reshape(SUMMARY_DRAWS, -1)
    low, centre, high = np.quantile(free, [0.16, 0.5, 0.84], axis=0)
    return centre, (high - low) / 2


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
    """With a column for each free direction. It guides the sampler, and has no part in its target."""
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
