"""The level of θ, for a learner on plain arms whose choices it cannot change.

A prior of unknown scale learns that scale from how the arms differ, and would then hold their common
level as near to zero. So the level gets an unknown scale of its own. The log says nothing of it, which
makes its posterior its prior.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from irlbench.core import Estimate
from irlbench.core.arrays import Floats
from irlbench.inference.unknown_scale import LOG_SCALE


def with_unknown_level(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """Add a level to each draw of θ. The levels come in mirrored pairs, so the mean stays."""
    if (posterior := estimate.posterior) is None:
        return estimate
    levels: dict[tuple[int, ...], Floats] = {}

    def shifted(draws: Mapping[str, Floats]) -> Mapping[str, Floats]:
        if "theta" not in draws:
            return draws
        shape = draws["theta"].shape[:2]
        if shape not in levels:
            count = shape[0] * shape[1]
            half = rng.lognormal(*LOG_SCALE, count // 2) * rng.normal(size=count // 2)
            levels[shape] = rng.permutation([*half, *-half, *[0.0] * (count % 2)]).reshape(
                *shape, 1
            )
        return {**draws, "theta": draws["theta"] + levels[shape]}

    logs = {
        name: log._replace(posterior=shifted(log.posterior), prior=shifted(log.prior))
        for name, log in posterior.logs.items()
    }
    draws, prior = shifted(posterior.draws), shifted(posterior.prior)
    return replace(
        estimate, posterior=replace(posterior, draws=draws, prior=prior, logs=logs, log_prior=None)
    )
