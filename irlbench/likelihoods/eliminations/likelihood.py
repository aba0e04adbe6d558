"""What the eliminations say of θ: each phase's fit lay in the region that gives its decision."""

from dataclasses import dataclass

import numpy as np

from irlbench.core import Demonstration, Effort, Gaussian
from irlbench.core.arrays import Floats
from irlbench.likelihoods.eliminations.approximation import Guide, approximate, inner_state
from irlbench.likelihoods.eliminations.facets import likely_pieces
from irlbench.likelihoods.eliminations.phases import Eliminations, gather_eliminations
from irlbench.likelihoods.hidden import WalledLikelihood, within_reach
from irlbench.samplers.leaders import Regions
from irlbench.samplers.polytope import Polytope


@dataclass(frozen=True, eq=False, kw_only=True)
class PhaseLikelihood(WalledLikelihood):
    """With a guide for each phase."""

    hidden: Eliminations
    enclosure: Regions
    guides: list[Guide]

    def start(self, shift: Floats) -> Floats:
        mean, factor = self.approximation
        return inner_state(
            Gaussian(mean + factor @ shift, factor), self.enclosure.regions, self.guides
        )

    def polytopes(self) -> list[list[Polytope]]:
        return likely_pieces(self.approximation, self.enclosure.regions, self.guides)


def phase_likelihood(
    demonstration: Demonstration, prior: Gaussian, effort: Effort
) -> PhaseLikelihood:
    """Exact, unless the log has pulls alone and a design that is not the only optimal one."""
    eliminations, ambiguous = gather_eliminations(demonstration)
    notes = []
    if demonstration.log.cut_short:
        notes.append(f"phase {demonstration.phase_log.phases} is unfinished, so it is no evidence")
    if ambiguous:
        phases = ", ".join(map(str, ambiguous))
        notes.append(
            f"approximate: ignores the choice among equally good designs in phase {phases}"
        )
    return likelihood_of(eliminations, prior, "; ".join(notes), bool(ambiguous))


def likelihood_of(
    eliminations: Eliminations, prior: Gaussian, detail: str, is_approximate: bool
) -> PhaseLikelihood:
    """Raises `Mismatch` if no θ could have made the eliminations."""
    regions, size = eliminations.regions(), eliminations.error.size
    prior = within_reach(prior, eliminations.arms.T * eliminations.units, eliminations.noise_sd)
    approximation, guides = approximate(eliminations.unconstrained(prior), regions)
    return PhaseLikelihood(
        hidden=eliminations,
        enclosure=Regions(regions),
        loadings=np.eye(size).reshape(len(regions), -1, size),
        approximation=approximation,
        guides=guides,
        trajectories=3,
        exact_walls=True,
        free=("noise_sd",),
        fixed_because="the schedule's settings show in the counts alone",
        detail=detail,
        approximate=is_approximate,
        unit="phase",
    )
