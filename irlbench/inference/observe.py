"""`observe`: a log as one statement of a NumPyro model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple
from warnings import warn
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Normal, Unit

from irlbench.core import (
    Demonstration,
    Effort,
    Gaussian,
    InputError,
    Likelihood,
    Mismatch,
    Unsupported,
)
from irlbench.core.arrays import Array, Scalar
from irlbench.core.checks import check_choice
from irlbench.core.computing import computing
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import Settings
from irlbench.core.settings import SPARE, SPARE_SPREAD, UNKNOWN, Setting, is_prior
from irlbench.inference.plan import first_likelihood
from irlbench.inference.priors import setting_prior

# The key of a log's `Observation` in its site's `infer`.
OBSERVATION = "irlbench"


class Observation(NamedTuple):
    """One call of `observe`. Its settings are `stated` as plain values, or `sampled`."""

    name: str
    demonstration: Demonstration
    theta: jax.Array
    stated: Mapping[str, Any]
    sampled: Settings

    def with_settings(self, typical: Mapping[str, float]) -> Demonstration:
        """The demonstration under the stated settings, and these values of the sampled ones."""
        return self.demonstration.with_settings({**self.stated, **typical})

    def likelihood(
        self, typical: Mapping[str, float], prior: Gaussian, effort: Effort
    ) -> tuple[str, Likelihood]:
        """Give the route and the likelihood. Every refusal names the site."""
        demonstration = self.with_settings(typical)
        try:
            attempt, likelihood = first_likelihood(demonstration, prior, effort)
        except Unsupported as reason:
            raise InputError(
                f"the site {self.name!r} cannot be observed: {reason}. "
                "Try estimate() without a model, which may fall back on ABC"
            ) from reason
        except Mismatch as reason:
            raise Mismatch(f"at the site {self.name!r}, {reason}") from reason
        for key in self.sampled:
            if key not in likelihood.free:
                raise InputError(
                    f"the site {self.name!r} {cannot_sample(key, likelihood, demonstration)}"
                )
        return attempt.route, likelihood


Term = Callable[[Observation], Scalar]
_term: ContextVar[Term | None] = ContextVar("term", default=None)
_likelihoods: WeakKeyDictionary[Demonstration, dict[object, Likelihood]] = WeakKeyDictionary()


def observe(name: str, demonstration: Demonstration, theta: Array, **settings: Any) -> None:
    """See `irlbench.observe`. The demonstration must have one definite learner."""
    jax.config.update("jax_enable_x64", True)
    theta = jnp.asarray(theta, dtype=float)
    if theta.shape != (demonstration.arms.d,):
        raise InputError(
            f"the site {name!r} needs a θ of shape ({demonstration.arms.d},); got {theta.shape}"
        )
    learner, declared = demonstration.learner, settings_of(demonstration.learner)
    known: list[str] = [field.name for field in fields(learner)] if is_dataclass(learner) else []
    for key, value in settings.items():
        check_choice(f"setting at the site {name!r}:", key, ["noise_sd", *known])
        if np.ndim(value):
            raise InputError(f"the site {name!r} needs one value of {key}; got {np.shape(value)}")
    given = {
        key: value
        for key, value in settings.items()
        if is_prior(value) and key in declared and declared[key].prior
    }
    kept = {key: spec for key, spec in demonstration.unknown.items() if key not in settings}
    for key, spec in (kept | given).items():
        with jax.core.eval_context():
            prior = setting_prior(
                key, declared[key].prior if spec == UNKNOWN else spec, declared[key]
            )
        settings[key] = jnp.asarray(numpyro.sample(f"{key}_of_{name}", prior))
    sampled = {key: value for key, value in settings.items() if isinstance(value, jax.Array)}
    stated = {
        key: value.item() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in settings.items()
        if key not in sampled
    }
    with_stated = demonstration.with_settings(stated) if "intercept" in stated else demonstration
    if spare := with_stated.learner.spare_entries(with_stated):
        prior = Normal(0.0, SPARE_SPREAD).expand([spare]).to_event(1)
        theta = jnp.append(theta, numpyro.sample(f"{SPARE}_of_{name}", prior))
    observation = Observation(name, demonstration, theta, stated, sampled)
    factor = Unit((_term.get() or _smooth)(observation))
    infer = {"is_auxiliary": True, OBSERVATION: observation}
    numpyro.sample(name, factor, obs=factor.sample(None), infer=infer)


@contextmanager
def observing(term: Term) -> Iterator[None]:
    """Within the block, this function gives each log's term of the density."""
    token = _term.set(term)
    try:
        yield
    finally:
        _term.reset(token)


def cannot_sample(key: str, likelihood: Likelihood, demonstration: Demonstration) -> str:
    """The refusal of a prior on a setting that this likelihood holds fixed."""
    free = f"only {' and '.join(likelihood.free)}" if likelihood.free else "no setting"
    because = f" ({likelihood.fixed_because})" if likelihood.fixed_because else ""
    return (
        f"cannot infer {key}: on this log of {demonstration.learner.name}, {free} may have a prior. "
        f"State {key} as a plain Python number{because}"
    )


def _smooth(observation: Observation) -> Array:
    """The term that NumPyro's own methods see. The likelihood is made once for each log."""
    demonstration, known = (
        observation.demonstration,
        _likelihoods.setdefault(observation.demonstration, {}),
    )
    key = tuple(observation.stated.items()), tuple(observation.sampled)
    if key not in known:
        stated = {"noise_sd": demonstration.noise_sd} | vars(demonstration.learner)
        declared = settings_of(demonstration.learner)
        typical = {x: _typical(declared.get(x), stated.get(x)) for x in observation.sampled}
        d = demonstration.arms.d
        prior = Gaussian(np.zeros(d), np.eye(d) / d**0.5)
        with jax.core.eval_context(), computing():
            known[key] = observation.likelihood(typical, prior, Effort(cautious=True))[1]
        for warning in filter(None, [known[key].failure, *known[key].warnings]):
            warn(f"{observation.name}: {warning}", stacklevel=4)
    return known[key].smooth(observation.theta, observation.sampled)


def _typical(declared: Setting | None, stated: float | None) -> float:
    """Give a value at which a sampled setting is in use."""
    if declared is None or (stated and stated != declared.end):
        return stated or 1.0
    return declared.typical or 0.5
