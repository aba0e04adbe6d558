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
from numpyro.distributions import Unit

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
from irlbench.core.likelihood import Settings
from irlbench.core.unknowns import SPARE, SPARE_PRIOR, UNKNOWN, UNKNOWNS, is_prior
from irlbench.models.priors import setting_prior, theta_prior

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
    ) -> Likelihood:
        """Every refusal names the site."""
        demonstration = self.with_settings(typical)
        try:
            likelihood = demonstration.learner.likelihood(demonstration, prior, effort)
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
        return likelihood


Term = Callable[[Observation], Scalar]
_term: ContextVar[Term | None] = ContextVar("term", default=None)
_likelihoods: WeakKeyDictionary[Demonstration, dict[object, Likelihood]] = WeakKeyDictionary()
_identified: WeakKeyDictionary[Demonstration, Demonstration] = WeakKeyDictionary()


def observe(name: str, demonstration: Demonstration, theta: Array, **settings: Any) -> None:
    """See `irlbench.observe`."""
    jax.config.update("jax_enable_x64", True)
    if not isinstance(demonstration, Demonstration):
        raise InputError(
            f"the site {name!r} needs a Demonstration, such as a run's `demonstration`; "
            f"got a {type(demonstration).__name__}"
        )
    theta = jnp.asarray(theta, dtype=float)
    if theta.shape != (demonstration.arms.d,):
        raise InputError(
            f"the site {name!r} needs a θ of shape ({demonstration.arms.d},); got {theta.shape}"
        )
    if demonstration.recorded:
        with jax.core.eval_context(), computing():
            demonstration = _identified.get(demonstration) or _identify(demonstration)
    learner = demonstration.learner
    known: list[str] = [field.name for field in fields(learner)] if is_dataclass(learner) else []
    for key, value in settings.items():
        check_choice(f"setting at the site {name!r}:", key, ["noise_sd", *known])
        if np.ndim(value):
            raise InputError(f"the site {name!r} needs one value of {key}; got {np.shape(value)}")
    given = {key: value for key, value in settings.items() if is_prior(value) and key in UNKNOWNS}
    kept = {key: spec for key, spec in demonstration.unknown.items() if key not in settings}
    for key, spec in (kept | given).items():
        with jax.core.eval_context():
            prior = setting_prior(key, UNKNOWNS[key].prior if spec == UNKNOWN else spec)
        settings[key] = jnp.asarray(numpyro.sample(f"{key}_of_{name}", prior))
    sampled = {key: value for key, value in settings.items() if isinstance(value, jax.Array)}
    stated = {
        key: value.item() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in settings.items()
        if key not in sampled
    }
    with_stated = demonstration.with_settings(stated) if "intercept" in stated else demonstration
    if spare := with_stated.learner.spare_entries(with_stated):
        with jax.core.eval_context():
            prior = theta_prior(SPARE_PRIOR, spare)
        theta = jnp.append(theta, numpyro.sample(f"{SPARE}_of_{name}", prior))
    observation = Observation(name, demonstration, theta, stated, sampled)
    factor = Unit((_term.get() or _smooth)(observation))
    infer = {"is_auxiliary": True, OBSERVATION: observation}
    numpyro.sample(name, factor, obs=factor.sample(None), infer=infer)


def _identify(demonstration: Demonstration) -> Demonstration:
    found = demonstration.learner.identified(demonstration)
    if found is not demonstration:
        _identified[demonstration] = found
    return found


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
        typical = {name: _typical(name, stated.get(name)) for name in observation.sampled}
        d = demonstration.arms.d
        prior = Gaussian(np.zeros(d), np.eye(d) / d**0.5)
        with jax.core.eval_context(), computing():
            known[key] = observation.likelihood(typical, prior, Effort(cautious=True))
        for warning in filter(None, [known[key].failure, *known[key].warnings]):
            warn(f"{observation.name}: {warning}", stacklevel=4)
    return known[key].smooth(observation.theta, observation.sampled)


def _typical(key: str, stated: float | None) -> float:
    """A value at which a sampled setting is in use."""
    if key in ("explore", "discount", "baseline"):
        return UNKNOWNS[key].typical or 0.5
    return stated or 1.0
