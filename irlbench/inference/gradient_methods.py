"""NUTS and a variational fit, on the softened model."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.flatten_util import ravel_pytree
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoMultivariateNormal
from numpyro.infer.util import potential_energy

from irlbench.inference.softened import soft_model, unconstrained

PARTICLES = 16
FIRST_RATE, LAST_RATE = 0.02, 0.0005


@partial(jax.jit, static_argnames=("prior", "warmup", "draws"))
def run_nuts(
    key: Any, data: Any, starts: Any, factor: Any, prior: Any, warmup: int, draws: int
) -> dict[str, Any]:
    """The dense mass matrix is adapted from that of `factor`."""
    evidence, phases, noise_sd = data
    initial = jax.vmap(partial(unconstrained, prior))(starts)
    arguments = evidence, phases, prior, noise_sd
    return nuts_chains(
        soft_model, key, arguments, initial, warmup, draws, inverse_mass_matrix=factor @ factor.T
    )


def nuts_chains(
    model: Any, key: Any, arguments: Any, starts: Any, warmup: int, draws: int, **options: Any
) -> dict[str, Any]:
    """Draws of θ and their statistics. The chains run in turn, and are compiled once."""
    mcmc = MCMC(
        NUTS(model, dense_mass=True, **options),
        num_warmup=warmup,
        num_samples=draws,
        num_chains=len(jax.tree.leaves(starts)[0]),
        chain_method=lambda one_chain: partial(lax.map, one_chain),
        progress_bar=False,
    )
    mcmc.run(key, *arguments, init_params=starts, extra_fields=["num_steps"])
    fields = mcmc.get_extra_fields(group_by_chain=True)
    theta = mcmc.get_samples(group_by_chain=True)["theta"]
    return {"theta": theta, "diverging": fields["diverging"], "n_steps": fields["num_steps"]}


@partial(jax.jit, static_argnames=("prior", "steps", "shape"))
def run_svi(
    key: Any, data: Any, start: Any, factor: Any, prior: Any, steps: int, shape: tuple[int, int]
) -> tuple[Any, Any]:
    """Draws of a full-rank Gaussian, and the losses. It is fitted where `factor` is the unit."""
    evidence, phases, noise_sd = data
    centre, unravel = ravel_pytree(unconstrained(prior, start))
    origin = jnp.zeros(factor.shape[1])

    def whitened_model() -> None:
        u = numpyro.sample("u", dist.Normal(origin).to_event(1).mask(False))
        sites = unravel(centre + factor @ u)
        arguments = evidence, phases, prior, noise_sd
        with numpyro.handlers.block():
            energy = potential_energy(soft_model, arguments, {}, sites)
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
