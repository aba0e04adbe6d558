"""Sample until the chains agree, and say so if they never do."""

from typing import Any, Protocol

import numpy as np

from irlbench.core import Estimate, Posterior
from irlbench.core.estimate import DOUBT
from irlbench.inference.arviz_data import convergence
from irlbench.inference.priors import sample_prior

MAX_R_HAT = 1.01
MIN_ESS = 400
# Chains this far apart are still warming up, so their draws serve for tuning alone.
RETUNE_R_HAT = 1.05
PRIOR_DRAWS = 1000
PRIOR_CONFLICT = (
    f"the posterior lies far in the tail of the prior, so its intervals {DOUBT}: check the "
    "prior's scale, and the learner's settings, which fix the scale of θ"
)
# A true log is this strained by chance at most this often.
STRAIN_LEVEL = 1e-4
STRAINED = f"the log is very unlikely under this prior and noise_sd, so θ {DOUBT}"
PARAMETERS = ("theta", "noise_sd")
STATISTICS = ("lp", "acceptance_rate", "bounces", "missed_wall", "diverging", "n_steps")

# Under `chance`, a sampler may give each draw's chance that fresh noise is larger than its own.
Draws = dict[str, np.ndarray]


class SamplerSettings(Protocol):
    @property
    def chains(self) -> int: ...
    @property
    def draws(self) -> int: ...
    @property
    def max_draws(self) -> int: ...
    @property
    def prior(self) -> Any: ...
    @property
    def noise_prior(self) -> Any: ...


class Sampler(Protocol):
    def run(self, length: int) -> Draws:
        """Continue every chain by at least `length` draws."""

    def retune(self, draws: Draws) -> None: ...


def concatenate(blocks: list[Draws]) -> Draws:
    return {name: np.concatenate([block[name] for block in blocks], axis=1) for name in blocks[0]}


def diagnose(draws: Draws) -> dict[str, float]:
    return convergence(np.dstack([draws[name] for name in PARAMETERS if name in draws]))


def has_converged(diagnostics: dict[str, float]) -> bool:
    return diagnostics["r_hat"] <= MAX_R_HAT and diagnostics["ess_bulk"] >= MIN_ESS


def sample_until_converged(sampler: Sampler, least: int, most: int) -> Draws:
    """Double the chains' length, from `least` draws up to `most`, until they converge."""

    def run(length: int) -> Draws:
        return {name: values[:, :length] for name, values in sampler.run(length).items()}

    draws = run(least)
    for _ in range(most.bit_length()):
        length, diagnostics = draws["theta"].shape[1], diagnose(draws)
        if has_converged(diagnostics) or length >= most:
            break
        longer = min(2 * length, most)
        if diagnostics["r_hat"] <= RETUNE_R_HAT:
            draws = concatenate([draws, run(longer - length)])
        else:
            sampler.retune(draws)
            draws = run(longer)
    return draws


def posterior_estimate(
    draws: Draws,
    prior: Any,
    noise_prior: Any,
    rng: np.random.Generator,
    note: str = "",
    approximate: bool = False,
    independent: bool = False,
) -> Estimate:
    """The posterior mean, with the draws, their diagnostics and the status that these earn."""
    priors = {"theta": prior, "noise_sd": noise_prior}
    posterior = Posterior(
        {name: draws[name] for name in PARAMETERS if name in draws},
        {name: sample_prior(priors[name], rng, 1, PRIOR_DRAWS) for name in priors if name in draws},
        {name: draws[name] for name in STATISTICS if name in draws},
        np.asarray(prior.log_prob(draws["theta"])),
    )
    diagnostics = {"ess_bulk": float(len(posterior.theta))} if independent else diagnose(draws)
    converged = independent or has_converged(diagnostics)
    notes = [note] if note else []
    if np.median(np.asarray(posterior.log_prior)) < prior.log_prob(posterior.prior["theta"]).min():
        notes.append(PRIOR_CONFLICT)
    if "chance" in draws and draws["chance"].mean() < STRAIN_LEVEL:
        notes.append(STRAINED)
    if not converged:
        notes.append(
            f"R̂ {diagnostics['r_hat']:.3f} and bulk ESS {diagnostics['ess_bulk']:.0f} after "
            f"{draws['theta'].shape[1]} draws a chain; needs R̂ ≤ {MAX_R_HAT} and ESS ≥ {MIN_ESS}"
        )
    return Estimate(
        posterior.theta.mean(axis=0),
        posterior,
        "ok" if converged else "unconverged",
        "; ".join(notes),
        approximate,
        diagnostics,
    )
