"""The eliminations with sigmoids for their walls, sampled by NUTS or fitted by SVI. Both are baselines."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro.infer import NUTS, SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoMultivariateNormal
from numpyro.infer.util import potential_energy

from irlbench.core import Assumptions, Demonstration, Effort, Unsupported
from irlbench.core.arrays import Array, Floats, Scalar, padded
from irlbench.core.likelihood import PriorSpec
from irlbench.inference.plain_model import PlainModel
from irlbench.learners.elimination.family import criterion_of, gap_thresholds
from irlbench.likelihoods.eliminations.likelihood import PhaseLikelihood, phase_likelihood
from irlbench.likelihoods.eliminations.phases import Eliminations
from irlbench.samplers.leaders import Region, usual_width
from irlbench.samplers.nuts import nuts_chains

PARTICLES = 16
FIRST_RATE, LAST_RATE = 0.02, 0.0005


class SoftPhase(NamedTuple):
    """A phase's active arms, along its axes."""

    rows: Array
    contender: Array
    side: Array  # +1 if the gap is over 2ε, −1 if it is under, 0 if unseen
    threshold: Scalar
    width: Scalar


SoftLog = tuple[Eliminations, Sequence[SoftPhase], Scalar]


class Start(NamedTuple):
    """What the exact sampler starts from, which these methods are given too."""

    likelihood: PhaseLikelihood
    prior: dist.Distribution
    starts: Floats


def pose(
    demonstration: Demonstration, rng: np.random.Generator, chains: int = 4, prior: PriorSpec = None
) -> Start:
    """Raises `Mismatch` if no θ could have made the log."""
    if demonstration.unknown:
        raise Unsupported(f"needs a stated {next(iter(demonstration.unknown))}")
    gap_thresholds(demonstration)
    if criterion_of(demonstration)[1:3] != ("phase", 0.0):
        raise Unsupported("needs a learner that fits each phase alone, by least squares")
    model = PlainModel.of(demonstration, Assumptions(prior))
    likelihood = phase_likelihood(model.demonstration, model.near(), Effort())
    return Start(likelihood, model.prior, model.pose(likelihood, chains, rng).starts)


def soft_phases(start: Start, width: float, prune: bool) -> list[SoftPhase]:
    """`width` is a share of ε, or half the threshold. Pruning keeps the arms near the posterior alone."""
    likelihood = start.likelihood
    regions = [guide.region for guide in likelihood.guides]
    if prune:
        regions = [_pruned(start, index, region) for index, region in enumerate(regions)]
    return [
        SoftPhase(
            rows.T.copy(),
            contender,
            (low > 0) - 1.0 * np.isfinite(high),
            threshold,
            width * threshold / 2,
        )
        for (rows, low, high, contender), threshold in zip(
            regions, likelihood.hidden.thresholds, strict=True
        )
    ]


def _pruned(start: Start, index: int, region: Region) -> Region:
    """Padded to one width with rows that never bind, so that one shape is compiled."""
    d = region.rows.shape[1]
    own, width = slice((index + 1) * d, (index + 2) * d), usual_width(d, effort=1)
    fit = start.likelihood.approximation.marginal(own)
    near, padding = region.nearest(*fit, start.starts[:, own], width), (0, -np.inf, np.inf, False)
    return Region(*(padded(x, (width,), value) for x, value in zip(near, padding, strict=True)))


def soft_log(start: Start, width: float, prune: bool) -> SoftLog:
    """The data of the softened model."""
    eliminations = start.likelihood.hidden
    return eliminations, soft_phases(start, width, prune), eliminations.noise_sd


def unconstrained_factor(start: Start) -> Floats:
    """A square root of the approximation's covariance, in NumPyro's sites laid end to end."""
    jacobian = jax.jacfwd(lambda at: ravel_pytree(_unconstrained(start.prior, at))[0])
    return np.asarray(jacobian(start.starts.mean(axis=0))) @ start.likelihood.approximation.factor


@partial(jax.jit, static_argnames=("prior", "warmup", "draws"))
def run_nuts(
    key: jax.Array,
    log: SoftLog,
    starts: Array,
    factor: Array,
    prior: dist.Distribution,
    warmup: int,
    draws: int,
) -> dict[str, jax.Array]:
    """Draws of θ and their statistics. The dense mass matrix is adapted from that of `factor`."""
    initial = jax.vmap(partial(_unconstrained, prior))(starts)
    kernel = NUTS(_soft_model, dense_mass=True, inverse_mass_matrix=factor @ factor.T)
    sites, statistics = nuts_chains(kernel, key, initial, warmup, draws, log, prior)
    return {"theta": sites["theta"], **statistics}


@partial(jax.jit, static_argnames=("prior", "steps", "shape"))
def run_svi(
    key: jax.Array,
    log: SoftLog,
    start: Array,
    factor: Array,
    prior: dist.Distribution,
    steps: int,
    shape: tuple[int, int],
) -> tuple[jax.Array, jax.Array]:
    """Draws of a full-rank Gaussian, and the losses. It is fitted where `factor` is the unit."""
    centre, unravel = ravel_pytree(_unconstrained(prior, start))
    origin = jnp.zeros(factor.shape[1])

    def whitened_model() -> None:
        u = numpyro.sample("u", dist.Normal(origin).to_event(1).mask(False))
        with numpyro.handlers.block():
            energy = potential_energy(_soft_model, (log, prior), {}, unravel(centre + factor @ u))
        numpyro.factor("density", -energy)

    guide = AutoMultivariateNormal(
        whitened_model, init_loc_fn=init_to_value(values={"u": origin}), init_scale=0.5
    )
    rate = numpyro.optim.Adam(lambda step: FIRST_RATE * (LAST_RATE / FIRST_RATE) ** (step / steps))
    fit_key, draw_key = jax.random.split(key)
    fit = SVI(whitened_model, guide, rate, Trace_ELBO(PARTICLES)).run(
        fit_key, steps, progress_bar=False
    )
    u = guide.get_posterior(fit.params).sample(draw_key, shape)
    free = (centre + u @ factor.T)[..., : len(unravel(centre)["theta"])]
    return dist.biject_to(prior.support)(free), fit.losses


def _soft_model(log: SoftLog, prior: dist.Distribution) -> None:
    eliminations, phases, noise_sd = log
    theta = numpyro.sample("theta", prior)
    means = ((theta * eliminations.units)[:, None] * eliminations.axes).sum(axis=1)
    spread = eliminations.spread({"noise_sd": noise_sd}).reshape(means.shape)
    z = numpyro.sample("z", dist.Normal(means, spread).to_event(2))
    for number, (phase, fit) in enumerate(zip(phases, z, strict=True), 1):
        scores = fit @ phase.rows
        gaps = scores.max(where=phase.contender, initial=-jnp.inf) - scores
        room = phase.side * (gaps - phase.threshold) / phase.width
        numpyro.factor(f"phase_{number}", jax.nn.log_sigmoid(room).sum())


def _unconstrained(prior: dist.Distribution, position: Array) -> dict[str, Array]:
    """A position of the exact sampler as NumPyro's unconstrained sites."""
    d = prior.shape()[0]
    return {
        "theta": dist.biject_to(prior.support).inv(position[:d]),
        "z": position[d:].reshape(-1, d),
    }
