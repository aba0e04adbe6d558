"""The posterior under a likelihood that is cheap at many points at once: a mode, then importance sampling."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution

from irlbench.core import Demonstration, Estimate, Likelihood, Posterior, progress
from irlbench.core.arrays import Floats, padded
from irlbench.core.estimate import LogDraws
from irlbench.core.likelihood import PriorSpec
from irlbench.core.unknowns import SPARE, SPARE_PRIOR, UNKNOWNS
from irlbench.models import estimates, priors
from irlbench.models.coordinates import Coordinates
from irlbench.models.estimates import Budget
from irlbench.models.logit import fit_logit
from irlbench.samplers.importance import adaptive_importance, resample
from irlbench.samplers.modes import Mode, Parts, find_mode

LOG = "log"
# The share of the draws that should be effective, and the fewest effective ones that will do.
EFFECTIVE_SHARE, LEAST_EFFECTIVE = 0.4, 100
# θ's direction is clear if a logit gains this much log likelihood for each feature.
CLEAR = 10.0
GUESS_SPREAD = 3.0
# The first guesses lie this far along the logit's direction, over a typical draw of the prior.
DISTANCES = np.geomspace(0.02, 4, 15)


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchedLikelihood(Likelihood):
    """Those with one `key` are the same function. It can afford so many `evaluations`."""

    key: Hashable
    evaluations: int

    def affords(self, count: int) -> bool:
        return 8 * count < self.evaluations


class Fit(NamedTuple):
    """A log's likelihood, and the mode of its posterior."""

    likelihood: BatchedLikelihood
    coordinates: Coordinates
    mode: Mode

    @property
    def sites(self) -> dict[str, Floats]:
        """θ and the unknown settings at the mode, each with one row."""
        return self.coordinates.values(self.mode.gaussian.mean[None]).sites

    def log_density(self, points: Floats) -> Floats:
        """A few points at a time, since each has a term for every round."""
        totals = []
        for start in range(0, len(points), 64):
            totals.append(
                _parts(self.likelihood, self.coordinates, points[start : start + 64]).total
            )
        return np.concatenate(totals)


def arguments(sites: Mapping[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
    """θ with its spare entries, and the settings."""
    theta = np.concatenate([sites[name] for name in ("theta", SPARE) if name in sites], axis=-1)
    return theta, {name: x for name, x in sites.items() if name not in ("theta", SPARE)}


def site_priors(demonstration: Demonstration, prior: PriorSpec) -> dict[str, Distribution]:
    """Of θ, and of all else that is unknown."""
    spec = demonstration.prior if prior is None else prior
    named = {"theta": priors.theta_prior(spec, demonstration.arms.d)}
    if spare := demonstration.learner.spare_entries(demonstration):
        named[SPARE] = priors.theta_prior(SPARE_PRIOR, spare)
    return named | {key: priors.setting_prior(key, x) for key, x in demonstration.unknown.items()}


def fit(
    demonstration: Demonstration,
    likelihood: BatchedLikelihood,
    named: Mapping[str, Distribution],
    near: Fit | None = None,
) -> Fit:
    """The search may start `near` another fit. Modes are remembered, since the check needs them too."""
    known = _remembered(likelihood.key, *named.items())
    if not known:
        guess, gain = fit_logit(demonstration, demonstration.log.rounds // 4, GUESS_SPREAD)
        in_doubt = any(UNKNOWNS[key].scales for key in named if key in UNKNOWNS)
        clear = gain > CLEAR * len(guess)
        coordinates = Coordinates(named, guess if in_doubt and clear else None)
        starts = _starts(coordinates, guess, near)

        def parts(points: Floats) -> Parts:
            progress.report(f"{demonstration.learner.name}: seeking the mode")
            return _parts(likelihood, coordinates, points)

        known.append((coordinates, find_mode(parts, starts)))
    return Fit(likelihood, *known[0])


@lru_cache(maxsize=256)
def _remembered(*key: object) -> list[tuple[Coordinates, Mode]]:
    return []


def _starts(coordinates: Coordinates, guess: Floats, near: Fit | None) -> Floats:
    centre, own = coordinates.centre, coordinates.columns["theta"]
    heading = np.zeros(len(centre))
    heading[own] = padded(guess[: own.stop], (own.stop,))
    length = np.linalg.norm(heading / coordinates.spread) / own.stop**0.5
    last = centre.copy()
    if near is not None:
        known = np.asarray(near.coordinates.free({k: x[0] for k, x in near.sites.items()}))
        for name in coordinates.columns.keys() & near.coordinates.columns.keys():
            last[coordinates.columns[name]] = known[near.coordinates.columns[name]]
    free = np.vstack([centre + np.outer(DISTANCES, heading / (length or 1.0)), last])
    return np.array([coordinates.point(row) for row in free])


def _parts(likelihood: BatchedLikelihood, coordinates: Coordinates, points: Floats) -> Parts:
    values = coordinates.values(points)
    return Parts(likelihood.terms(*arguments(values.sites)), values.log_density, values.scores)


def batched_posterior(
    demonstration: Demonstration, found: Fit, budget: Budget, rng: np.random.Generator
) -> Estimate:
    """Independent draws. At most `max_draws` points are tried."""
    likelihood, coordinates, mode = found
    most = min(likelihood.evaluations, max(budget.max_draws, budget.chains * budget.draws))
    wanted = min(EFFECTIVE_SHARE * budget.chains * budget.draws, most / 3)
    tried = 0

    def log_density(points: Floats) -> Floats:
        nonlocal tried
        tried += len(points)
        progress.report(f"{demonstration.learner.name}: weighing {tried:,} values of θ")
        return found.log_density(points)

    weighted = adaptive_importance(log_density, mode.gaussian, wanted, most, rng)
    if weighted.effective == 0:
        return Estimate(None).unconverged("the likelihood could not be computed at any θ")
    points, effective = resample(*weighted, (budget.chains * budget.draws,), rng)
    values = coordinates.values(points)
    draws, log_priors = (
        {name: x.reshape(*budget[:2], *x.shape[1:]) for name, x in arrays.items()}
        for arrays in (values.sites, values.log_priors)
    )
    prior = {
        name: priors.sample_prior(each, rng, 1, priors.PRIOR_DRAWS)
        for name, each in coordinates.priors.items()
    }
    log = LogDraws(demonstration, likelihood, _joined(draws), _joined(prior))
    posterior = Posterior(
        draws, prior, {}, log_priors["theta"], True, log_priors=log_priors, logs={LOG: log}
    )
    of_prior_draws = coordinates.priors["theta"].log_prob(prior["theta"])
    estimate = Estimate(
        posterior.theta.mean(axis=0),
        posterior,
        diagnostics={
            "ess_bulk": min(effective, len(points)),
            "log_evidence": weighted.log_evidence,
        },
        warnings=estimates.conflict(log_priors["theta"], of_prior_draws),
    )
    estimate = estimates.resting_on(estimate, likelihood)
    if effective < min(LEAST_EFFECTIVE, wanted):
        return estimate.unconverged(
            f"importance sampling left only {effective:.0f} effective draws of {tried:,}; "
            "state more of the settings, or raise max_draws"
        )
    return replace(estimate, approximate=True)


def _joined(sites: Mapping[str, Floats]) -> dict[str, Floats]:
    theta, settings = arguments(sites)
    return {"theta": theta, **settings}
