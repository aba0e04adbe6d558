"""What a log says of θ, and the assumptions and the effort with which that is found."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.core.errors import InputError
from irlbench.core.gaussian import Gaussian

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# A NumPyro distribution, or a call that makes one, as text: "Laplace(0, 0.3)".
PriorSpec: TypeAlias = "Distribution | str | None"
# The values of `noise_sd` and of the learner's settings that a model samples.
Settings = Mapping[str, Scalar]
# The chance that a posterior predictive check refuses a true log is at most this.
CHECK_LEVEL = 0.002
MOST_EXACT_ROUNDS = 1200
ANY_ROUTE = "auto"
ROUTES = ("exact", "checkpoints", "pairs", "ep", "abc")


class Effort(NamedTuple):
    """A step-by-step log of over `exact_rounds` decisions is cut down to `checkpoints` of them.

    A `cautious` likelihood leaves out whatever could keep chains from mixing. One for
    `checking` prefers the decisions that could contradict the learner. A `relaxed` one allows
    for lost rounds. `route` forces a route. With `unknown_scale`, θ's prior has one.
    """

    exact_rounds: int = 300
    checkpoints: int = 128
    cautious: bool = False
    checking: bool = False
    route: str = ANY_ROUTE
    relaxed: bool = False
    unknown_scale: bool = False


class Assumptions(NamedTuple):
    """What an estimator assumes beyond the learner, which the model check then assumes too.

    A `model` takes the place of the priors. The settings in `sampled` are unknown. An estimator that
    `ignores_learner` needs no check. One that `doubts` has its posterior held to that of a wider model.
    """

    prior: PriorSpec = None
    noise_prior: PriorSpec = None
    tolerates_errors: bool = False
    model: Callable[..., object] | None = None
    sampled: tuple[str, ...] = ()
    ignores_learner: bool = False
    doubts: bool = False

    @classmethod
    def of(cls, estimator: object) -> "Assumptions":
        """Those that an estimator declares. A plug-in may mean something else by the name."""
        declared = getattr(estimator, "assumptions", None)
        if not isinstance(declared, cls):
            return cls()
        check_prior("prior", declared.prior)
        check_prior("noise_prior", declared.noise_prior)
        return declared


def check_prior(key: str, spec: object) -> None:
    """A container is refused here, before anything tries to remember it."""
    if not isinstance(spec, Hashable) or isinstance(spec, tuple):
        raise InputError(
            f"{key} must be one NumPyro distribution, or its call as text; got a {type(spec).__name__}. "
            "For a spread for each feature, write one such as Normal(0, [1, 0.5, 2])"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood:
    """p(log | θ, settings), as a smooth function.

    `free` names the settings that may be sampled. `detail`, `approximate` and `warnings` pass into
    every estimate that rests on it, and a `failure` makes these unconverged. Chains that
    `may_not_mix` give up early, to leave time for a cautious likelihood. Each term is of one `unit`.
    """

    free: tuple[str, ...] = ()
    fixed_because: str = ""
    detail: str = ""
    approximate: bool = False
    warnings: tuple[str, ...] = ()
    failure: str = ""
    may_not_mix: bool = False
    unit: str = "round"
    # A Gaussian near the posterior, if making the likelihood gave one. θ comes first in it.
    approximation: Gaussian | None = field(default=None, repr=False)

    def smooth(self, theta: Array, settings: Settings) -> Array:
        """Terms that sum to the log likelihood, or to an approximation of it, written in JAX."""
        raise NotImplementedError

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        """As `smooth`, with a row for each of many values of θ and of the settings."""
        import jax

        return np.asarray(jax.vmap(self.smooth)(theta, settings))

    def affords(self, count: int) -> bool:
        """Whether the terms at so many values are cheap enough to be a by-product."""
        return True

    def pointwise(self) -> "Likelihood":
        """One with a `smooth` term for each phase or round, for ArviZ. Estimates keep it, so it is light."""
        return self
