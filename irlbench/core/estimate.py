"""What an estimator is, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from irlbench.core.arrays import Floats
from irlbench.core.demonstration import Demonstration, Oracle
from irlbench.core.errors import Mismatch, Unsupported

Status = Literal["ok", "unconverged", "unsupported", "mismatch", "failed"]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws by name. Every array starts with the axes (chain, draw), and `theta` is required."""

    draws: Mapping[str, Floats]
    prior: Mapping[str, Floats] = field(default_factory=dict)
    sample_stats: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    # The prior's log density at each draw of θ, from which the information gain follows.
    log_prior: Floats | None = None

    @property
    def theta(self) -> Floats:
        """All chains' draws of θ, one a row."""
        return self.draws["theta"].reshape(-1, self.draws["theta"].shape[-1])


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point estimate of θ, with draws if the method has them. `theta` is None if it gave up."""

    theta: Floats | None
    posterior: Posterior | None = None
    status: Status = "ok"
    detail: str = ""
    approximate: bool = False
    diagnostics: Mapping[str, float] = field(default_factory=dict)

    def interval(self, level: float = 0.9) -> Floats | None:
        """The lower and the upper ends of each feature's equal-tailed interval."""
        if self.posterior is None:
            return None
        return np.quantile(self.posterior.theta, [(1 - level) / 2, (1 + level) / 2], axis=0)


class Estimator(Protocol):
    """A frozen dataclass whose fields are its settings."""

    @property
    def sees(self) -> str:
        """`behaviour`, or `oracle` to be told the best arm and its mean as well."""

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        """May raise `Unsupported` or `Mismatch`, with the reason."""


def apply_estimator(
    estimator: Estimator,
    demonstration: Demonstration,
    oracle: Oracle | None,
    rng: np.random.Generator,
) -> Estimate:
    """Show the estimator only what it declares, and turn its refusals into a status."""
    shown = (oracle or demonstration.oracle) if estimator.sees == "oracle" else None
    try:
        estimate = estimator.estimate(replace(demonstration, oracle=shown), rng)
    except Unsupported as reason:
        return Estimate(None, status="unsupported", detail=str(reason))
    except Mismatch as reason:
        return Estimate(None, status="mismatch", detail=str(reason))
    if estimate.status == "ok" or estimate.theta is not None:
        theta = np.asarray(estimate.theta, dtype=np.float64)
        if theta.shape != (demonstration.arms.d,) or not np.isfinite(theta).all():
            raise ValueError(f"θ must be {demonstration.arms.d} finite numbers; got {theta}")
    return estimate
