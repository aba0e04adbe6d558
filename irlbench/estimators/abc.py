"""A posterior from simulation alone, for any learner. Approximate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate
from irlbench.core.checks import check_draws, check_integer
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import setting


@dataclass(frozen=True)
class Abc:
    """The draws are resampled from the twentieth of the `simulations` that came nearest."""

    sees: ClassVar[str] = "behaviour"
    handles: ClassVar[tuple[str, ...]] = ("unknowns",)

    chains: int = setting("The chains.", 4)
    draws: int = setting("Each chain's draws, at least.", 250)
    simulations: int = setting("The runs of the learner.", 4000)
    prior: PriorSpec = setting("θ's prior, such as `Laplace(0, 0.3)`.", None)

    def __post_init__(self) -> None:
        check_draws("abc", self.chains, self.draws, least_chains=1)
        check_integer("abc.simulations", self.simulations, 400, 10**6)

    @property
    def assumptions(self) -> Assumptions:
        """What the model check is to assume too."""
        return Assumptions(self.prior)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.core.computing import timed
        from irlbench.inference.abc import abc_posterior
        from irlbench.inference.priors import prior_of

        prior, shape = prior_of(demonstration, self.assumptions), (self.chains, self.draws)
        return timed(lambda: abc_posterior(demonstration, prior, self.simulations, shape, rng))
