"""One posterior to be computed: its evidence, its priors and its geometry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpyro.distributions import biject_to
from scipy.linalg import block_diag

from irlbench.core import Demonstration
from irlbench.core.arrays import Floats
from irlbench.inference import priors
from irlbench.inference.evidence import Evidence, gather_evidence
from irlbench.inference.guide import Gaussian, dispersed_start, fit_guide, joint_prior
from irlbench.inference.regions import Region, phase_regions, theta_region

# The first guess at the posterior spread of the unconstrained noise level.
NOISE_SPREAD = 0.2


@dataclass(frozen=True, eq=False)
class Problem:
    """Positions stack θ, the fits, and the unconstrained noise level if it has a prior."""

    evidence: Evidence
    prior: Any
    noise_sd: float
    noise_prior: Any
    regions: list[Region]
    guide: Gaussian
    starts: Floats
    note: str
    approximate: bool

    @property
    def model_args(self) -> tuple[Any, ...]:
        noise = self.noise_sd if self.noise_prior is None else self.noise_prior
        return self.evidence, self.prior, noise


def pose(
    demonstration: Demonstration,
    rng: np.random.Generator,
    chains: int = 4,
    prior: priors.PriorSpec = None,
    noise_prior: priors.PriorSpec = None,
    evidence: Evidence | None = None,
) -> Problem:
    """Raises `Mismatch` if no θ could have made the log."""
    evidence, ambiguous = gather_evidence(demonstration) if evidence is None else (evidence, [])
    prior = priors.theta_prior(prior, demonstration.arms.d)
    noise_sd = float(demonstration.noise_sd)
    if noise_prior is not None:
        noise_prior = priors.noise_prior(noise_prior)
        noise_sd = float(np.median(priors.sample_prior(noise_prior, rng, 1001)))
    regions = [theta_region(evidence, *priors.support_bounds(prior)), *phase_regions(evidence)]
    unconstrained = joint_prior(evidence, Gaussian(*priors.gaussian_summary(prior)), noise_sd)
    guide, leaders = fit_guide(unconstrained, regions)
    starts = np.array([dispersed_start(guide, regions, leaders, rng) for _ in range(chains)])
    if noise_prior is not None:
        level = float(biject_to(noise_prior.support).inv(noise_sd))
        guide = Gaussian(np.append(guide.mean, level), block_diag(guide.factor, NOISE_SPREAD))
        starts = np.column_stack([starts, rng.normal(level, 2 * NOISE_SPREAD, size=chains)])
    note = _note(demonstration, ambiguous)
    return Problem(
        evidence, prior, noise_sd, noise_prior, regions, guide, starts, note, bool(ambiguous)
    )


def _note(demonstration: Demonstration, ambiguous: list[int]) -> str:
    notes = []
    if demonstration.log.cut_short:
        notes.append(f"phase {demonstration.phase_log.phases} is unfinished, so it is no evidence")
    if ambiguous:
        phases = ", ".join(map(str, ambiguous))
        notes.append(
            f"approximate: ignores the choice among equally good designs in phase {phases}"
        )
    return "; ".join(notes)
