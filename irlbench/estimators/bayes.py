"""The posterior over θ, given what the learner was seen to do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from irlbench.core import Demonstration, Estimate
from irlbench.core.checks import MAX_DRAWS, check_draws, check_flag, check_integer


@dataclass(frozen=True)
class Bayes:
    """`draws` is the least a chain; it doubles up to `max_draws` until the chains converge.

    A prior is a NumPyro distribution or text such as "Laplace(0, 0.3)". `prior` defaults to
    N(0, I/d). With a `noise_prior`, the demonstration's noise level is treated as unknown.
    A step-by-step log of more than `exact_rounds` decisions is cut down to `checkpoints` of them.
    """

    chains: int = 4
    draws: int = 250
    max_draws: int = 8000
    prior: Any = None
    noise_prior: Any = None
    oracle: bool = False
    exact_rounds: int = 300
    checkpoints: int = 128

    def __post_init__(self) -> None:
        check_draws("bayes", self.chains, self.draws)
        check_integer("bayes.max_draws", self.max_draws, 10, MAX_DRAWS)
        check_flag("bayes.oracle", self.oracle)
        check_integer("bayes.exact_rounds", self.exact_rounds, 0, 1200)
        check_integer("bayes.checkpoints", self.checkpoints, 8, 1200)

    @property
    def sees(self) -> str:
        return "oracle" if self.oracle else "behaviour"

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        # JAX and ArviZ take seconds to import, which a refused setting should not wait for.
        from irlbench.inference.routes import posterior
        from irlbench.inference.runtime import timed

        if self.oracle:
            demonstration.require_oracle()
        return timed(lambda: posterior(demonstration, self, rng))
