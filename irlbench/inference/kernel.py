"""Hamiltonian Monte Carlo that reflects off hard constraints."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax, random
from numpyro.distributions import biject_to
from numpyro.infer.mcmc import MCMCKernel
from numpyro.infer.util import compute_log_probs

from irlbench.inference.walls import MAX_BOUNCES, Flight, Walls, fly

TRAJECTORIES_PER_DRAW = 3
MAX_LEAPFROG_STEPS = 128
# A trajectory's duration, in units in which the posterior's standard deviation is one.
SHORTEST_PATH, LONGEST_PATH = 1.2, 2.6
FREE_MOVE_PROBABILITY = 1 / 64


class Tuning(NamedTuple):
    """What makes the kernel fast. None of it changes the distribution that it samples."""

    walls: Walls
    factor: Any  # a square root of the posterior's covariance
    step_size: Any


class ChainState(NamedTuple):
    position: Array  # θ, the fits, and the unconstrained noise level if it is unknown
    lp: Array
    rng_key: Array
    acceptance_rate: Array
    bounces: Array
    missed_wall: Array  # a constraint that is not among the walls stopped this step


class ReflectiveHMC(MCMCKernel):
    """A kernel for a model whose latent sites are smooth and whose factors are 0 or −∞.

    A draw takes a few Metropolis-adjusted trajectories that bounce off the nearby walls, and keeps
    their end only if the whole model, with every constraint, allows it. That is a reversible
    proposal followed by its Metropolis test, so leaving distant walls out is exact. Now and then
    one short step ignores the walls, so that no state the model allows is shut out.
    """

    sample_field = "position"
    default_fields = ("position", "lp", "acceptance_rate", "bounces", "missed_wall")

    def __init__(self, model: Callable[..., None], tuning: Tuning, noise_support: Any = None):
        self.model = model
        self._tuning = tuning
        self._to_noise_sd = None if noise_support is None else biject_to(noise_support)

    def sites(self, position: Array) -> dict[str, Array]:
        """The model's latent sites at a position."""
        blocks, d, _ = self._tuning.walls.rows.shape
        sites = {"theta": position[:d], "z": position[d : blocks * d].reshape(-1, d)}
        if self._to_noise_sd is not None:
            sites["noise_sd"] = self._to_noise_sd(position[-1])
        return sites

    def log_density(self, position: Array, model_args: Any, constrained: bool = True) -> Array:
        """The model's log density at a position, with or without its hard constraints."""
        sites = self.sites(position)
        terms, _ = compute_log_probs(self.model, model_args, {}, sites)
        value = sum(term for name, term in terms.items() if constrained or name in sites)
        if self._to_noise_sd is not None:
            value += self._to_noise_sd.log_abs_det_jacobian(position[-1], sites["noise_sd"])
        return jnp.asarray(value)

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: Array,
        model_args: Any,
        model_kwargs: Any,
    ) -> ChainState:
        lp = self.log_density(init_params, model_args)
        return ChainState(init_params, lp, rng_key, jnp.ones(()), jnp.zeros((), int), jnp.bool(0))

    def sample(self, state: ChainState, model_args: Any, model_kwargs: Any) -> ChainState:
        walls, factor, step_size = self._tuning
        rng_key, momentum_key, uniform_key = random.split(state.rng_key, 3)
        momenta = random.normal(momentum_key, (TRAJECTORIES_PER_DRAW, factor.shape[1]))
        kind, jitter, length, coins = random.uniform(uniform_key, (4, TRAJECTORIES_PER_DRAW))

        free = kind[0] < FREE_MOVE_PROBABILITY
        steps = step_size * jnp.where(free, 0.01**jitter, 2 ** (0.5 - 1.5 * jitter))
        durations = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * length
        counts = jnp.clip(jnp.round(durations / steps), 1, jnp.where(free, 1, MAX_LEAPFROG_STEPS))
        walls = walls._replace(
            low=jnp.where(free, -jnp.inf, walls.low), high=jnp.where(free, jnp.inf, walls.high)
        )
        smooth = jax.value_and_grad(lambda at: self.log_density(at, model_args, constrained=False))

        def metropolis(position: Array, randomness: Any) -> tuple[Array, Any]:
            momentum, step, count, coin = randomness
            end, chance = _trajectory(smooth, walls, factor, position, momentum, step, count)
            return jnp.where(coin < chance, end.position, position), (chance, end.bounces)

        # Each trajectory's settings are drawn alike, so their sequence is reversible too.
        randomness = momenta, steps, counts.astype(int), coins
        proposal, (chances, bounces) = lax.scan(metropolis, state.position, randomness)
        lp = self.log_density(proposal, model_args)
        allowed = (lp > -jnp.inf) & walls.enclose(state.position)
        return ChainState(
            jnp.where(allowed, proposal, state.position),
            jnp.where(allowed, lp, state.lp),
            rng_key,
            chances.mean(),
            bounces.sum(),
            ~free & ~allowed,
        )


def _trajectory(
    smooth: Callable[[Array], tuple[Array, Array]],
    walls: Walls,
    factor: Array,
    position: Array,
    momentum: Array,
    step: Array,
    count: Array,
) -> tuple[Flight, Array]:
    """Leapfrog with reflections; return the end and its probability of acceptance."""

    def half_kick(flight: Flight, gradient: Array) -> Flight:
        push = (gradient[:, None] * factor).sum(axis=0)
        return flight._replace(momentum=flight.momentum + step / 2 * push)

    def leapfrog(_: int, carry: tuple[Flight, Array]) -> tuple[Flight, Array]:
        flight = fly(walls, factor, half_kick(*carry), step)
        gradient = smooth(flight.position)[1]
        return half_kick(flight, gradient), gradient

    density, gradient = smooth(position)
    start = Flight(position, momentum, walls.leaders(position), jnp.zeros((), int))
    end, _ = lax.fori_loop(0, count, leapfrog, (start, gradient))
    gain = smooth(end.position)[0] - density + (momentum**2 - end.momentum**2).sum() / 2
    # A flight that ran out of bounces cannot be retraced.
    valid = (end.bounces < MAX_BOUNCES) & ~jnp.isnan(gain)
    return end, jnp.where(valid, jnp.exp(jnp.minimum(gain, 0)), 0.0)
