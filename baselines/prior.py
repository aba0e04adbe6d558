"""Ignore the log. An estimator that does no better has learnt nothing."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irlbench.core import Assumptions, Demonstration, Estimate, Posterior


@dataclass(frozen=True)
class Prior:
    """The default prior. Where its mean is zero, its relative error is 1."""

    sees: ClassVar[str] = "behaviour"
    handles: ClassVar[tuple[str, ...]] = ("offers", "unknowns")
    assumptions: ClassVar[Assumptions] = Assumptions(ignores_learner=True)

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        d = demonstration.arms.d
        if demonstration.prior is not None:
            from irlbench.inference.priors import sample_prior, theta_prior

            prior = theta_prior(demonstration.prior, d)
            posterior = Posterior({"theta": sample_prior(prior, rng, 4, 250)}, independent=True)
            return Estimate(np.asarray(prior.mean), posterior)
        draws = rng.normal(scale=d**-0.5, size=(4, 250, d))
        return Estimate(np.zeros(d), Posterior({"theta": draws}, independent=True))
