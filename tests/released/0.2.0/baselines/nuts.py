"""NUTS on a softened likelihood. Approximate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Demonstration, Estimate
from irlbench.core.checks import check_between, check_draws, check_flag, check_integer


@dataclass(frozen=True)
class Nuts:
    """Each constraint is a sigmoid whose `width` is a share of ε. `prune` drops distant ones.

    It is given the exact sampler's starting points and, if `guided`, its first mass matrix.
    """

    sees: ClassVar[str] = "behaviour"

    chains: int = 4
    warmup: int = 500
    draws: int = 1000
    width: float = 0.01
    prune: bool = False
    guided: bool = True
    prior: Any = None

    def __post_init__(self) -> None:
        check_draws("nuts", self.chains, self.draws)
        check_integer("nuts.warmup", self.warmup, 20, 10**6)
        check_between("nuts.width", self.width, 0)
        check_flag("nuts.prune", self.prune)
        check_flag("nuts.guided", self.guided)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        from irlbench.inference.gradient_methods import run_nuts
        from irlbench.inference.problem import pose
        from irlbench.inference.runtime import draw_key, timed
        from irlbench.inference.sampling import posterior_estimate
        from irlbench.inference.softened import soft_phases, unconstrained_factor

        def sample() -> Estimate:
            problem = pose(demonstration, rng, self.chains, self.prior)
            data = problem.evidence, soft_phases(problem, self.width, self.prune), problem.noise_sd
            factor = unconstrained_factor(problem)
            start = problem.starts, factor if self.guided else np.eye(len(factor))
            found = run_nuts(draw_key(rng), data, *start, problem.prior, self.warmup, self.draws)
            draws = {name: np.asarray(values) for name, values in found.items()}
            note = f"approximate: constraints softened over {self.width:g} ε"
            return posterior_estimate(draws, problem.prior, None, rng, note, approximate=True)

        return timed(sample)
