"""A Gaussian variational fit to a softened likelihood. Approximate."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate
from irlbench.core.checks import check_between, check_draws, check_flag, check_integer

# The loss may fall by this many nats between the last two fifths of the steps.
SETTLED = 0.5


@dataclass(frozen=True)
class Svi:
    """`width` and `prune` are as for `nuts`. The draws are independent."""

    sees: ClassVar[str] = "behaviour"

    chains: int = 4
    draws: int = 250
    steps: int = 4000
    width: float = 0.01
    prune: bool = True
    prior: Any = None

    def __post_init__(self) -> None:
        check_draws("svi", self.chains, self.draws, least_chains=1)
        check_integer("svi.steps", self.steps, 10, 10**7)
        check_between("svi.width", self.width, 0)
        check_flag("svi.prune", self.prune)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.inference.gradient_methods import run_svi
        from irlbench.inference.problem import pose
        from irlbench.inference.runtime import draw_key, timed
        from irlbench.inference.sampling import posterior_estimate
        from irlbench.inference.softened import soft_phases, unconstrained_factor

        def fit() -> Estimate:
            problem = pose(demonstration, rng, prior=self.prior)
            data = problem.evidence, soft_phases(problem, self.width, self.prune), problem.noise_sd
            start = problem.starts.mean(axis=0), unconstrained_factor(problem)
            shape = self.chains, self.draws
            theta, losses = run_svi(draw_key(rng), data, *start, problem.prior, self.steps, shape)
            draws, note = {"theta": np.asarray(theta)}, "approximate: a Gaussian variational fit"
            found = posterior_estimate(
                draws, problem.prior, None, rng, note, True, independent=True
            )
            earlier, last = (part.mean() for part in np.array_split(np.asarray(losses), 5)[-2:])
            if earlier - last < SETTLED:
                return found
            return replace(
                found, status="unconverged", detail=f"{note}, whose loss is still falling"
            )

        return timed(fit)
