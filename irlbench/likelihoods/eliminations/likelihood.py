"""What the eliminations say of θ: each phase's fit lay in the set that gives its decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from irlbench.core import Demonstration, Effort, Gaussian
from irlbench.core.arrays import Array, Floats
from irlbench.core.likelihood import Settings
from irlbench.likelihoods.eliminations.approximation import Guide, approximate, inner_state
from irlbench.likelihoods.eliminations.facets import likely_pieces
from irlbench.likelihoods.eliminations.geometry import ByLeader, decisions, enclose
from irlbench.likelihoods.eliminations.phases import USUAL_VALUE, Eliminations, gather_eliminations
from irlbench.likelihoods.hidden import WalledLikelihood, within_reach
from irlbench.samplers.polytope import Polytope

MOST_MODES, LEAST_CHANCE = 6, 0.02
ONE_MODE = "the log leaves several leaders likely, and only `bayes` with no `model` weighs them all"
BY_MODES = "approximate: chains for the likeliest leaders of the phases, mixed by rough weights"


@dataclass(frozen=True, eq=False, kw_only=True)
class PhaseLikelihood(WalledLikelihood):
    """With a guide for each phase."""

    hidden: Eliminations
    guides: Sequence[Guide]

    def start(self, shift: Floats) -> Floats:
        mean, factor = self.approximation
        return inner_state(Gaussian(mean + factor @ shift, factor), self.guides)

    def polytopes(self) -> list[list[Polytope]]:
        """Phases that share rewards are one part, with the likeliest piece of each."""
        size, parts = self.hidden.error.shape[1], []
        for guide, own in zip(self.guides, self.hidden.loadings, strict=True):
            pieces = likely_pieces(guide, self.approximation)
            parts.append([Polytope(normals @ own, offsets) for normals, offsets in pieces])
        if _shares_rewards(self.hidden):
            return [[Polytope.stacked(piece for part in parts for piece in part[:1])]]
        return [
            [Polytope(normals[:, phase * size :][:, :size], offsets) for normals, offsets in part]
            for phase, part in enumerate(parts)
        ]

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        return super().smooth(theta, settings) + self._tilts(theta)

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        return np.asarray(super().terms(theta, settings) + self._tilts(theta))

    def _tilts(self, theta: Array) -> Array:
        """The chances take an unknown threshold as Gaussian. It is about proportional to θ's length."""
        hidden, (mean, _) = self.hidden, self.approximation
        if hidden.has_thresholds:
            return np.zeros(1)
        d = len(hidden.units)
        lengths = (
            jnp.linalg.norm(x * hidden.units, axis=-1, keepdims=True) for x in (theta, mean[:d])
        )
        stretch = next(lengths) / (next(lengths) + 1e-300)
        tilts = hidden.tilts(stretch * mean[d:].reshape(hidden.error.shape)[:, -1])
        return tilts.sum(axis=-1, keepdims=True) if _shares_rewards(hidden) else tilts


def phase_likelihood(
    demonstration: Demonstration, prior: Gaussian, effort: Effort
) -> PhaseLikelihood:
    """Exact, unless the log has pulls alone and a design that is not the only optimal one."""
    eliminations, doubts = gather_eliminations(demonstration)
    notes = [f"approximate: {doubt}" for doubt in doubts]
    if demonstration.log.cut_short:
        notes.insert(
            0, f"phase {demonstration.phase_log.phases} is unfinished, so it is no evidence"
        )
    return likelihood_of(eliminations, prior, "; ".join(notes), bool(doubts))


def likelihood_of(
    eliminations: Eliminations, prior: Gaussian, detail: str, is_approximate: bool
) -> PhaseLikelihood:
    """Raises `Mismatch` if no θ could have made the eliminations."""
    prior = within_reach(prior, eliminations.arms.T * eliminations.units, eliminations.noise_sd)
    found = decisions(eliminations)
    modes = approximate(eliminations.unconstrained(prior), found, eliminations.loadings)
    if eliminations.threshold_units.any():
        values = modes[0].near.mean[len(prior.mean) :].reshape(eliminations.error.shape)[:, -1]
        units = eliminations.threshold_units * np.maximum(abs(values), 1e-9) / USUAL_VALUE
        eliminations = eliminations._replace(threshold_units=units)
        found = decisions(eliminations)
        modes = approximate(eliminations.unconstrained(prior), found, eliminations.loadings)
    enclosure, loadings = enclose(found, eliminations.loadings)
    if any(isinstance(each, ByLeader) and len(each.pieces) > 1 for each in found):
        detail, is_approximate = "; ".join(filter(None, [detail, BY_MODES])), True
    heaviest = PhaseLikelihood(
        hidden=eliminations,
        enclosure=enclosure,
        loadings=loadings,
        approximation=modes[0].near,
        guides=modes[0].guides,
        # Where the density is no quadratic, each step calls JAX, and is too dear for three.
        trajectories=3 if eliminations.has_thresholds else 2,
        exact_walls=True,
        has_scale=eliminations.has_thresholds,
        free=("noise_sd",),
        fixed_because="the schedule's settings show in the counts alone",
        detail=detail,
        approximate=is_approximate,
        unit="run" if _shares_rewards(eliminations) else "phase",
    )
    chances = softmax([mode.log_mass for mode in modes[:MOST_MODES]])
    rivals = [
        (float(chance), replace(heaviest, approximation=mode.near, guides=mode.guides))
        for chance, mode in zip(chances[1:], modes[1:], strict=False)
        if chance > LEAST_CHANCE
    ]
    return replace(heaviest, rivals=rivals, failure=ONE_MODE) if rivals else heaviest


def _shares_rewards(eliminations: Eliminations) -> bool:
    return bool(eliminations.loadings[-1, :, : -eliminations.error.shape[1]].any())
