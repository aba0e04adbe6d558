"""What a user's model holds, found by running it forward: its sites, its logs and its prior."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import Distribution, MaskedDistribution, Unit, biject_to
from numpyro.infer import init_to_uniform

from irlbench.core import Gaussian, InputError
from irlbench.core.arrays import Floats
from irlbench.core.computing import draw_key
from irlbench.core.demonstration import settings_of
from irlbench.inference.observe import OBSERVATION, Observation, observing
from irlbench.inference.priors import PRIOR_DRAWS, summarise

# A model with all its arguments given.
Model = Callable[[], object]
Site = dict[str, Any]


class Log(NamedTuple):
    """An observed log, with prior draws of its `theta` and of each setting that is sampled."""

    observation: Observation
    prior: Mapping[str, Floats]

    @property
    def typical(self) -> dict[str, float]:
        """The prior median of each sampled setting."""
        return {key: float(np.median(self.prior[key])) for key in self.observation.sampled}

    def summary(self) -> Gaussian:
        """Roughly where the prior has θ. It has a spread in every direction, though θ may not."""
        mean, factor = summarise(self.prior["theta"])
        covariance = factor @ factor.T
        floor = 0.01 * np.diag(covariance)
        floor = np.where(floor > 1e-20 * mean**2, floor, floor.max() or 1.0)
        return Gaussian(mean, np.linalg.cholesky(covariance + np.diag(floor)))


class Outline(NamedTuple):
    """Draws have a row each. Those of a prior that is not `proper` serve only to start from."""

    logs: dict[str, Log]
    # The latent sites, on the real line.
    unconstrained: dict[str, Floats]
    # The latent and the deterministic sites.
    prior: dict[str, Floats]
    # The observed sites and the factors, without the logs.
    others: list[str]
    proper: bool
    # Each latent site's distribution, at one draw of those before it.
    priors: dict[str, Distribution]


def outline(model: Model, rng: np.random.Generator, count: int = PRIOR_DRAWS) -> Outline:
    """Raises `InputError`, with the site's name, for whatever the sampler could not honour."""
    calls: list[Observation] = []
    improper: list[str] = []
    is_first_run = True

    def skip(observation: Observation) -> float:
        calls.append(observation)
        # Inside any of JAX's transformations, even a sum of plain values is traced.
        if is_first_run and isinstance(observation.theta + 0, jax.core.Tracer):
            raise InputError(
                f"the site {observation.name!r} is under vmap, scan, cond or jit; observe it in a "
                "plain loop"
            )
        return 0.0

    def draw(site: Site) -> jax.Array | None:
        if not _is_latent(site):
            return None
        _check_latent(site)
        if site["value"] is not None:
            raise InputError(
                f"the site {site['name']!r} is given its value by a handler such as substitute; "
                "use condition, or a plain number"
            )
        if site["scale"] is None and not _is_masked(site["fn"]):
            with suppress(NotImplementedError):
                return site["fn"](*site["args"], **site["kwargs"])
        improper.append(site["name"])
        return init_to_uniform(site)

    def run(key: jax.Array) -> dict[str, Site]:
        calls.clear()
        with observing(skip):
            seeded = handlers.substitute(handlers.seed(model, key), substitute_fn=draw)
            return handlers.trace(seeded).get_trace()

    def values(key: jax.Array) -> tuple[dict[str, Any], ...]:
        sites = run(key)
        latent = {name: site for name, site in sites.items() if _is_latent(site)}
        return (
            {name: {"theta": x.theta, **x.sampled} for name, x in _logs(sites).items()},
            {name: biject_to(x["fn"].support).inv(x["value"]) for name, x in latent.items()},
            {
                name: x["value"]
                for name, x in sites.items()
                if name in latent or x["type"] == "deterministic"
            },
        )

    try:
        sites = run(draw_key(rng))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the model raised {type(error).__name__}: {error}") from error
    _check_sites(sites, calls)
    is_first_run = False
    _check_has_no_other_draws(model, sites)
    logs, unconstrained, prior = jax.device_get(
        jax.vmap(values)(jax.random.split(draw_key(rng), count))
    )
    observations = _logs(sites)
    for name, observation in observations.items():
        for key in observation.sampled:
            declared = settings_of(observation.demonstration.learner).get(key)
            if logs[name][key].min() < (0 if declared is None else declared.low):
                raise InputError(
                    f"the site {name!r} needs a positive {key}, but its prior allows less"
                )
    return Outline(
        {name: Log(observation, logs[name]) for name, observation in observations.items()},
        {name: unconstrained[name] for name in sites if name in unconstrained},
        {name: prior[name] for name in sites if name in prior},
        [name for name, x in sites.items() if x.get("is_observed") and name not in observations],
        not improper,
        {name: x["fn"] for name, x in sites.items() if _is_latent(x) and name not in improper},
    )


def _is_latent(site: Site) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def _is_masked(prior: Distribution) -> bool:
    base = getattr(prior, "base_dist", None)
    return isinstance(prior, MaskedDistribution) or (base is not None and _is_masked(base))


def _logs(sites: Mapping[str, Site]) -> dict[str, Observation]:
    found = {name: (site.get("infer") or {}).get(OBSERVATION) for name, site in sites.items()}
    return {name: log._replace(name=name) for name, log in found.items() if log is not None}


def _check_latent(site: Site) -> None:
    name, support = site["name"], site["fn"].support
    if support.is_discrete:
        raise InputError(
            f"the site {name!r} is discrete, and the sampler moves continuous sites alone; "
            "sum it out, for example with a Mixture distribution"
        )
    try:
        biject_to(support)
    except NotImplementedError as error:
        raise InputError(
            f"the site {name!r} has no density that the sampler can follow: its support is "
            f"{support}. Sample unconstrained values, and compute it from them"
        ) from error


def _check_has_no_other_draws(model: Model, sites: Mapping[str, Site]) -> None:
    """The sampler runs the model without a random key."""
    values = {name: site["value"] for name, site in sites.items() if _is_latent(site)}
    reached = handlers.trace(handlers.substitute(model, values))
    try:
        with observing(lambda _: 0.0):
            reached.get_trace()
    except Exception as error:
        name = next((name for name in sites if name not in reached.trace), list(sites)[-1])
        raise InputError(
            f"before the site {name!r}, the model draws random numbers outside any site, as with "
            f"numpyro.prng_key(); draw them with numpyro.sample ({type(error).__name__}: {error})"
        ) from error


def _check_names(sites: Mapping[str, Site]) -> None:
    """In ArviZ's groups, a site cannot share its name with a dimension, or with another site."""
    kept = [name for name, site in sites.items() if site["type"] in ("sample", "deterministic")]
    stored = [name.replace("/", "_") for name in kept]
    for name, own in zip(kept, stored, strict=True):
        is_axis = own in ("chain", "draw", "feature") or own.rpartition("_dim_")[0] in stored
        if is_axis or stored.count(own) > 1:
            raise InputError(f"the site {name!r} has a name that ArviZ's groups use too; rename it")


def _check_sites(sites: Mapping[str, Site], calls: list[Observation]) -> None:
    _check_names(sites)
    for name, site in sites.items():
        if site["type"] in ("param", "mutable"):
            raise InputError(
                f"the site {name!r} is a {site['type']}, which has no prior; sample it"
            )
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise InputError(
                f"the plate {name!r} takes a subsample, but the sampler needs all its data"
            )
    logs = _logs(sites)
    for name in logs:
        site = sites[name]
        if type(site["fn"]) is not Unit or site["fn"].batch_shape or site["scale"] is not None:
            raise InputError(
                f"the site {name!r} is scaled, masked or repeated by a handler or a plate, which the "
                "exact sampler cannot honour; observe each log once, in a plain loop"
            )
    seen = [id(sites[name]["infer"][OBSERVATION]) for name in logs]
    for call in calls:
        if id(call) not in seen:
            raise InputError(f"the site {call.name!r} is hidden by a handler; observe it plainly")
    if not any(map(_is_latent, sites.values())):
        raise InputError("the model has no latent site, so there is nothing to sample")
