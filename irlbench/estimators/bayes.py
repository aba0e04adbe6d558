"""The posterior over θ, given what the learner was seen to do."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Estimate, InputError
from irlbench.core.checks import MAX_DRAWS, check_choice, check_draws, check_flag, check_integer
from irlbench.core.likelihood import MOST_EXACT_ROUNDS, ROUTES, PriorSpec
from irlbench.core.settings import setting
from irlbench.plugins import load_model


@dataclass(frozen=True)
class Bayes:
    """`draws` is the least a chain; it grows up to `max_draws` until the chains converge.

    A prior is a NumPyro distribution or text such as "Laplace(0, 0.3)". `prior` defaults to
    N(0, I/d). With a `noise_prior`, the demonstration's noise level is treated as unknown.
    A step-by-step log of more than `exact_rounds` decisions is cut down to `checkpoints` of them.

    A `model` takes the place of the priors: a NumPyro model of the demonstration with a site `theta`,
    or the path of a file that has one called `model`. With `pool`, the groups of a log share a population.
    With `doubt`, a log that was read in is also fitted by a wider model, which warns if it fits better.
    A `route` other than `auto` forces that inference.
    """

    handles: ClassVar[tuple[str, ...]] = ("offers", "unknowns")

    chains: int = setting("The chains.", 4)
    draws: int = setting("Each chain's draws, at least.", 250)
    max_draws: int = setting("The length at which a chain gives up.", 8000)
    prior: PriorSpec = setting("θ's prior, such as `Laplace(0, 0.3)`.", None)
    noise_prior: PriorSpec = setting("A prior under which the noise level is inferred.", None)
    oracle: bool = setting("Use the best arm and its mean.", False)
    exact_rounds: int = setting("The most decisions for the exact route.", 300)
    checkpoints: int = setting("How many of a longer log's decisions are used.", 128)
    model: Callable[[Demonstration], object] | str | PathLike[str] | None = setting(
        "A file with your NumPyro model.", None
    )
    pool: bool = setting("One posterior for all groups.", False)
    doubt: bool = setting("Also fit a wider model to a log that was read.", True)
    route: str = setting("Forces a route: `exact`, `checkpoints`, `pairs`, `ep` or `abc`.", "auto")

    def __post_init__(self) -> None:
        check_draws("bayes", self.chains, self.draws)
        check_integer("bayes.max_draws", self.max_draws, 10, MAX_DRAWS)
        check_flag("bayes.oracle", self.oracle)
        check_flag("bayes.pool", self.pool)
        check_flag("bayes.doubt", self.doubt)
        if self.pool and self.oracle:
            raise InputError(
                "bayes.oracle cannot go with bayes.pool: each group has its own best arm"
            )
        check_integer("bayes.exact_rounds", self.exact_rounds, 0, MOST_EXACT_ROUNDS)
        check_integer("bayes.checkpoints", self.checkpoints, 8, MOST_EXACT_ROUNDS)
        check_choice("bayes.route", self.route, ["auto", *ROUTES])
        given = [
            key
            for key in ("prior", "noise_prior", "oracle", "pool")
            if getattr(self, key) not in (None, False)
        ]
        if self.model is not None and given:
            raise InputError(f"bayes.{given[0]} cannot go with bayes.model; say it in the model")

    @property
    def sees(self) -> str:
        return "oracle" if self.oracle else "behaviour"

    @property
    def assumptions(self) -> Assumptions:
        """What the model check is to assume too."""
        model = None if self.model is None else load_model(self.model)
        sampled = () if self.noise_prior is None else ("noise_sd",)
        return Assumptions(
            self.prior, self.noise_prior, model=model, sampled=sampled, doubts=self.doubt
        )

    @property
    def effort(self) -> Effort:
        """How much of a step-by-step log is used."""
        return Effort(self.exact_rounds, self.checkpoints, route=self.route)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        # JAX and ArviZ take seconds to import, which a refused setting should not wait for.
        from irlbench.core.computing import timed
        from irlbench.inference.averaging import averaged
        from irlbench.inference.estimates import Budget
        from irlbench.inference.population import pooled_posterior

        if self.oracle:
            demonstration.require_oracle()
        budget = Budget(self.chains, self.draws, self.max_draws)
        if self.pool:
            return timed(
                lambda: pooled_posterior(demonstration, self.assumptions, budget, self.effort)
            )
        return timed(lambda: averaged(demonstration, self.assumptions, budget, self.effort, rng))
