"""Chains of the reflective kernel: run in blocks by NumPyro's MCMC, and tuned in between."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax import lax
from numpyro.infer import MCMC
from scipy.special import chdtrc

from irlbench.core import Demonstration, Estimate
from irlbench.inference.evidence import Evidence
from irlbench.inference.guide import Gaussian
from irlbench.inference.kernel import ReflectiveHMC, Tuning
from irlbench.inference.model import elimination_model
from irlbench.inference.problem import Problem, pose
from irlbench.inference.runtime import draw_key
from irlbench.inference.sampling import (
    Draws,
    SamplerSettings,
    concatenate,
    posterior_estimate,
    sample_until_converged,
)
from irlbench.inference.walls import nearest_walls, usual_width

# Warm-up and sampling of any length repeat one compiled block of this many draws.
BLOCK = 25
WARMUP_WINDOWS = (25, 50)
TARGET_ACCEPTANCE = 0.85
MAX_STEP_SIZE = 0.7
MISSES_TOLERATED = 0.1
MAX_WALLS = 2048


@lru_cache(maxsize=8)
def compiled_block(prior: Any, noise_prior: Any) -> Callable[..., Draws]:
    """The log and the tuning are arguments, so one compilation serves all logs of a shape."""

    def run(key: Any, starts: Any, tuning: Tuning, evidence: Evidence, noise_sd: Any) -> Any:
        support = None if noise_prior is None else noise_prior.support
        kernel = ReflectiveHMC(elimination_model, tuning, support)
        # In lockstep, every chain would wait for the longest trajectory.
        mcmc = MCMC(
            kernel,
            num_warmup=0,
            num_samples=BLOCK,
            num_chains=len(starts),
            chain_method=lambda one_chain: partial(lax.map, one_chain),
            progress_bar=False,
        )
        noise = noise_sd if noise_prior is None else noise_prior
        mcmc.run(key, evidence, prior, noise, init_params=starts)
        positions = mcmc.get_samples(group_by_chain=True)
        sites = jax.vmap(jax.vmap(kernel.sites))(positions)
        return {"position": positions, **sites, **mcmc.get_extra_fields(group_by_chain=True)}

    return jax.jit(run)


class Chains:
    def __init__(self, problem: Problem, rng: np.random.Generator):
        self._problem, self._rng = problem, rng
        self._evidence = jax.device_put(problem.evidence)
        self._positions, self._guide = problem.starts, problem.guide
        self._step_size = 0.3
        self._width = usual_width(len(problem.evidence.arms))
        self._place_walls(problem.starts)

    def warm_up(self) -> None:
        for length in WARMUP_WINDOWS:
            self._fit(self.run(length, adapt=True))
        self.run(BLOCK, adapt=True)

    def run(self, length: int, adapt: bool = False) -> Draws:
        """Continue every chain by at least `length` draws."""
        run_block = compiled_block(self._problem.prior, self._problem.noise_prior)
        blocks = []
        for _ in range(-(-length // BLOCK)):
            tuning = Tuning(self._walls, self._guide.factor, self._step_size)
            arguments = self._positions, tuning, self._evidence, self._problem.noise_sd
            blocks.append(jax.device_get(run_block(draw_key(self._rng), *arguments)))
            self._positions = blocks[-1]["position"][:, -1]
            if adapt:
                self._adapt_step_size(blocks[-1]["acceptance_rate"])
        draws = concatenate(blocks)
        return draws | {"chance": self._chance(draws)}

    def retune(self, draws: Draws) -> None:
        """Tune again on draws, which must then be discarded."""
        self._fit(draws)
        self.run(4 * BLOCK, adapt=True)

    def _chance(self, draws: Draws) -> np.ndarray:
        """How often a replicated run's fits would stray farther from θ than each draw's do."""
        axes, error = self._problem.evidence.axes, self._problem.evidence.error
        residuals = draws["z"] - np.einsum("cni,lij->cnlj", draws["theta"], axes)
        strain = ((residuals[..., error > 0] / error[error > 0]) ** 2).sum(axis=-1)
        noise_sd = draws.get("noise_sd", self._problem.noise_sd)
        return np.asarray(chdtrc(max((error > 0).sum(), 1), strain / noise_sd**2))

    def _fit(self, draws: Draws) -> None:
        visited = draws["position"].reshape(-1, len(self._guide.mean))
        mean = visited.mean(axis=0)
        whitened = np.linalg.lstsq(self._guide.factor, (visited - mean).T, rcond=1e-15)[0]
        size, count = whitened.shape
        trust = count / (count + 4 * size)
        covariance = trust * whitened @ whitened.T / count + (1 - trust) * np.eye(size)
        self._guide = Gaussian(mean, self._guide.factor @ np.linalg.cholesky(covariance))
        if count >= 200 and draws["missed_wall"].mean() > MISSES_TOLERATED:
            self._width = min(2 * self._width, MAX_WALLS)
        self._place_walls(visited[:: -max(1, count // 100)])

    def _place_walls(self, visited: np.ndarray) -> None:
        visited = np.vstack([visited, self._positions])
        walls = nearest_walls(self._problem.regions, self._guide, visited, self._width)
        self._walls = jax.device_put(walls)

    def _adapt_step_size(self, acceptance: np.ndarray) -> None:
        """Follow the worst chain, so that none is left stuck in a tight corner."""
        worst = acceptance.mean(axis=1).min()
        change = np.exp(3 * (worst - TARGET_ACCEPTANCE))
        self._step_size = float(min(self._step_size * change, MAX_STEP_SIZE))


def elimination_posterior(
    demonstration: Demonstration,
    settings: SamplerSettings,
    rng: np.random.Generator,
    evidence: Evidence | None = None,
) -> Estimate:
    problem = pose(
        demonstration, rng, settings.chains, settings.prior, settings.noise_prior, evidence
    )
    chains = Chains(problem, rng)
    chains.warm_up()
    draws = sample_until_converged(chains, settings.draws, settings.max_draws)
    return posterior_estimate(
        draws, problem.prior, problem.noise_prior, rng, problem.note, problem.approximate
    )
