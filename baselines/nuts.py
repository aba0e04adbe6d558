"""NUTS on a softened likelihood. Approximate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate
from irlbench.core.checks import check_between, check_draws, check_flag, check_integer
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import setting


@dataclass(frozen=True)
class Nuts:
    """Each constraint is a sigmoid whose `width` is a share of ε. `prune` drops distant ones.

    It is given the exact sampler's starting points and, if `guided`, its first mass matrix.
    """

    sees: ClassVar[str] = "behaviour"

    chains: int = setting("The chains.", 4)
    warmup: int = setting("NUTS's tuning steps.", 500)
    draws: int = setting("Each chain's draws, at least.", 1000)
    width: float = setting("The sigmoids' width, as a share of ε.", 0.01)
    prune: bool = setting("Drop distant constraints.", False)
    guided: bool = setting("Start from the exact sampler's mass matrix.", True)
    prior: PriorSpec = setting("θ's prior, such as `Laplace(0, 0.3)`.", None)

    def __post_init__(self) -> None:
        check_draws("nuts", self.chains, self.draws)
        check_integer("nuts.warmup", self.warmup, 20, 10**6)
        check_between("nuts.width", self.width, 0)
        check_flag("nuts.prune", self.prune)
        check_flag("nuts.guided", self.guided)

    @property
    def assumptions(self) -> Assumptions:
        """What the model check is to assume too."""
        return Assumptions(self.prior)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.core.computing import draw_key, timed
        from irlbench.estimators import softened
        from irlbench.inference.estimates import approximate_estimate

        def sample() -> Estimate:
            start = softened.pose(demonstration, rng, self.chains, self.prior)
            log, factor = (
                softened.soft_log(start, self.width, self.prune),
                softened.unconstrained_factor(start),
            )
            first = start.starts, factor if self.guided else np.eye(len(factor))
            draws = softened.run_nuts(
                draw_key(rng), log, *first, start.prior, self.warmup, self.draws
            )
            detail = f"approximate: constraints softened over {self.width:g} ε"
            return approximate_estimate(draws, start.prior, rng, detail)

        return timed(sample)
