"""The route to the posterior, by learner and by the length of the log."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from irlbench.core import Demonstration, Estimate, PhaseLog, Unsupported
from irlbench.inference.chains import elimination_posterior
from irlbench.inference.priors import theta_prior
from irlbench.inference.sampling import SamplerSettings
from irlbench.inference.simulation_based import abc_posterior
from irlbench.inference.steps.chains import checkpoint_posterior
from irlbench.inference.steps.thompson import thompson_posterior
from irlbench.policies.checkpoints import Checkpoints, checkpoints
from irlbench.policies.lingape import LinGapE
from irlbench.policies.lints import LinTS
from irlbench.policies.linucb import LinUCB

SIMULATIONS = 4000


class RouteSettings(SamplerSettings, Protocol):
    @property
    def exact_rounds(self) -> int: ...
    @property
    def checkpoints(self) -> int: ...


def usable_checkpoints(
    demonstration: Demonstration, settings: RouteSettings, opening: bool = False
) -> Checkpoints:
    """Unseen pairs make no log exact, so a short one is not worth taking whole."""
    unpaired = isinstance(demonstration.learner, LinGapE) and not demonstration.log.has_decisions
    return checkpoints(
        demonstration, settings.checkpoints, 0 if unpaired else settings.exact_rounds, opening
    )


def posterior(
    demonstration: Demonstration, settings: RouteSettings, rng: np.random.Generator
) -> Estimate:
    """Where no likelihood applies, simulation takes over, and the estimate says why."""
    if isinstance(demonstration.log, PhaseLog):
        return elimination_posterior(demonstration, settings, rng)
    if demonstration.oracle is not None or settings.noise_prior is not None:
        raise Unsupported("the oracle and an unknown noise level need a log of phased elimination")
    prior, d = theta_prior(settings.prior, demonstration.arms.d), demonstration.arms.d
    # Each round of Thompson sampling hides a perturbation of d numbers beside its reward.
    if (
        isinstance(demonstration.learner, LinTS)
        and demonstration.log.rounds * (d + 1) > settings.exact_rounds
    ):
        return thompson_posterior(demonstration, prior, settings, rng)
    try:
        # LinUCB changes arm after a low reward, so many rounds of change would bias ‖θ‖.
        opening = isinstance(demonstration.learner, LinUCB)
        points = usable_checkpoints(demonstration, settings, opening)
        return checkpoint_posterior(points, prior, settings, rng)
    except Unsupported as reason:
        found = abc_posterior(
            demonstration, prior, SIMULATIONS, (settings.chains, settings.draws), rng
        )
        return replace(found, detail=f"{found.detail} ({reason})")
