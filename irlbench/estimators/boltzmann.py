"""The NumPyro model of a softmax policy, sampled by NUTS (Ramachandran and Amir 2007)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from irlbench.core import Demonstration
from irlbench.core.arrays import Array, Floats
from irlbench.core.computing import draw_key
from irlbench.samplers.nuts import nuts_chains

LOG_RATIONALITY = (1.5, 1.5)
# The spread of the utilities' prior that the starting point is found under.
ROUGH_SPREAD = 30.0


def boltzmann_model(vectors: Array, counts: Array) -> None:
    """The pulls depend on rationality · θ alone, so that product is what is sampled."""
    d = vectors.shape[1]
    rationality = jnp.exp(numpyro.sample("log_rationality", dist.Normal(*LOG_RATIONALITY)))
    utility = numpyro.sample(
        "utility", dist.Normal(0, rationality / d**0.5).expand([d]).to_event(1)
    )
    numpyro.deterministic("theta", utility / rationality)
    numpyro.factor("pulls", counts @ jax.nn.log_softmax(vectors @ utility))


def sample_boltzmann(
    demonstration: Demonstration, chains: int, warmup: int, draws: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Draws of `theta` and their statistics, by chain."""
    vectors, counts = demonstration.arms.ordinary, demonstration.log.counts.astype(float)
    mode, covariance = _rough_fit(vectors, counts)
    starts = {
        "log_rationality": np.log(np.linalg.norm(mode) + 0.1) + rng.normal(scale=0.5, size=chains),
        "utility": rng.multivariate_normal(mode, covariance, chains),
    }
    inverse_mass = jax.scipy.linalg.block_diag(jnp.array([[0.15]]), covariance)
    found = jax.device_get(
        _run(draw_key(rng), (vectors, counts), starts, inverse_mass, warmup, draws)
    )
    return found | {"theta": found["theta"] / demonstration.arms.units}


@partial(jax.jit, static_argnames=("warmup", "draws"))
def _run(
    key: jax.Array,
    data: tuple[Array, Array],
    starts: dict[str, Array],
    inverse_mass: Array,
    warmup: int,
    draws: int,
) -> dict[str, jax.Array]:
    # Adapting the mass would add a floor to it, far above the variances of a long log.
    kernel = NUTS(
        boltzmann_model, dense_mass=True, inverse_mass_matrix=inverse_mass, adapt_mass_matrix=False
    )
    sites, statistics = nuts_chains(kernel, key, starts, warmup, draws, *data)
    return {"theta": sites["theta"], **statistics}


def _rough_fit(vectors: Floats, counts: Floats) -> tuple[Floats, Floats]:
    rounds, ridge = counts.sum(), ROUGH_SPREAD**-2

    def loss(utility: Floats) -> tuple[float, Floats]:
        value = ridge * utility @ utility / 2 - counts @ log_softmax(vectors @ utility)
        return value, ridge * utility + (rounds * softmax(vectors @ utility) - counts) @ vectors

    def curvature(utility: Floats) -> Floats:
        shares = softmax(vectors @ utility)
        centred = vectors - shares @ vectors
        return rounds * (centred.T * shares) @ centred + ridge * np.eye(len(utility))

    start = np.zeros(vectors.shape[1])
    mode = minimize(
        loss, start, jac=True, hess=curvature, method="trust-exact", options={"maxiter": 200}
    ).x
    return mode, np.linalg.inv(curvature(mode) + np.eye(len(mode)) * len(mode) / (mode @ mode + 1))
