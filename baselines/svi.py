"""A Gaussian variational fit to a softened likelihood. Approximate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate
from irlbench.core.checks import check_between, check_draws, check_flag, check_integer
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import setting

# The loss may fall by this many nats between the last two fifths of the steps.
SETTLED = 0.5


@dataclass(frozen=True)
class Svi:
    """`width` and `prune` are as for `nuts`. The draws are independent."""

    sees: ClassVar[str] = "behaviour"

    chains: int = setting("The chains.", 4)
    draws: int = setting("Each chain's draws, at least.", 250)
    steps: int = setting("The optimiser's steps.", 4000)
    width: float = setting("The sigmoids' width, as a share of ε.", 0.01)
    prune: bool = setting("Drop distant constraints.", True)
    prior: PriorSpec = setting("θ's prior, such as `Laplace(0, 0.3)`.", None)

    def __post_init__(self) -> None:
        check_draws("svi", self.chains, self.draws, least_chains=1)
        check_integer("svi.steps", self.steps, 10, 10**7)
        check_between("svi.width", self.width, 0)
        check_flag("svi.prune", self.prune)

    @property
    def assumptions(self) -> Assumptions:
        """What the model check is to assume too."""
        return Assumptions(self.prior)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.core.computing import draw_key, timed
        from irlbench.estimators import softened
        from irlbench.inference.estimates import approximate_estimate

        def fit() -> Estimate:
            start = softened.pose(demonstration, rng, prior=self.prior)
            log = softened.soft_log(start, self.width, self.prune)
            first = start.starts.mean(axis=0), softened.unconstrained_factor(start)
            shape, detail = (self.chains, self.draws), "approximate: a Gaussian variational fit"
            theta, losses = softened.run_svi(
                draw_key(rng), log, *first, start.prior, self.steps, shape
            )
            found = approximate_estimate(
                {"theta": theta}, start.prior, rng, detail, self.chains * self.draws
            )
            earlier, last = (part.mean() for part in np.array_split(np.asarray(losses), 5)[-2:])
            if earlier - last < SETTLED:
                return found
            return found.unconverged("the variational fit's loss is still falling")

        return timed(fit)
