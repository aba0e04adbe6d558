"""Chains of NumPyro's NUTS, for use inside a compiled function."""

from functools import partial
from typing import Any

import jax
from numpyro.infer import MCMC, NUTS


def nuts_chains(
    kernel: NUTS, key: jax.Array, starts: Any, warmup: int, draws: int, *arguments: object
) -> tuple[Any, dict[str, jax.Array]]:
    """Draws and their statistics, by chain. The chains run in turn, and are compiled once."""
    mcmc = MCMC(
        kernel,
        num_warmup=warmup,
        num_samples=draws,
        num_chains=len(jax.tree.leaves(starts)[0]),
        chain_method=lambda one_chain: partial(jax.lax.map, one_chain),
        progress_bar=False,
    )
    mcmc.run(key, *arguments, init_params=starts, extra_fields=["num_steps"])
    fields = mcmc.get_extra_fields(group_by_chain=True)
    statistics = {"diverging": fields["diverging"], "n_steps": fields["num_steps"]}
    return mcmc.get_samples(group_by_chain=True), statistics
