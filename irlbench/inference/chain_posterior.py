"""The routes `ep` and `filter`: from a log's chain and its priors to independent draws."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution
from scipy.linalg import block_diag

from irlbench.core import Demonstration, Estimate, Gaussian, Posterior
from irlbench.core.arrays import Floats
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LOG, Evidence, LogDraws
from irlbench.core.settings import SPARE, SPARE_SPREAD
from irlbench.inference import estimates, priors
from irlbench.inference.estimates import Budget
from irlbench.inference.integration import Hint, Integration
from irlbench.inference.local import PRIOR_SCALE, LocalLikelihood
from irlbench.inference.reweighting import spare_log_prior, under_filter, under_prior
from irlbench.inference.setting_priors import ScorePrior, score_prior
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.samplers.importance import Weighted, resample

LEAST_EFFECTIVE = 100


class ChainModel(NamedTuple):
    """A log with its chain, θ's prior, and the priors of unknowns that are no settings of the learner."""

    demonstration: Demonstration
    likelihood: ChainLikelihood
    prior: Distribution
    extra: Mapping[str, ScorePrior]

    def unknown(self) -> dict[str, ScorePrior]:
        """Give the prior of all that is unknown beside θ."""
        declared, own = settings_of(self.demonstration.learner), self.demonstration.unknown
        return {key: score_prior(key, x, declared[key]) for key, x in own.items()} | dict(
            self.extra
        )

    def gaussian_prior(self) -> Gaussian:
        """Give θ's prior, or a Gaussian like it, with the spare intercepts' after it."""
        mean, factor = priors.gaussian_summary(self.prior)
        spare = self.likelihood.source.d - len(mean)
        return Gaussian(
            np.append(mean, np.zeros(spare)), block_diag(factor, SPARE_SPREAD * np.eye(spare))
        )

    def integrated(self, hint: Hint | None = None) -> LocalLikelihood:
        """The latest result with no hint is remembered, since the model check needs it too."""
        if hint is not None:
            return self.integrated_under(self.gaussian_prior(), hint)
        source = self.likelihood.source
        known = _remembered(
            self.demonstration.content, source.rounds, self.prior, *self.extra.items()
        )
        if not known:
            known.append(self.integrated_under(self.gaussian_prior(), Hint()))
        return known[0]

    def integrated_under(self, prior: Gaussian, hint: Hint) -> LocalLikelihood:
        """Run expectation propagation with this Gaussian for θ's prior."""
        return Integration(self.likelihood.source, prior, self.unknown()).run(hint)

    def posterior(
        self, budget: Budget, by_filter: bool, hint: Hint | None, rng: np.random.Generator
    ) -> Estimate:
        """Draw from the local likelihood times the prior, and correct the draws where that is needed."""
        local, count = self.integrated(hint), budget.chains * budget.draws
        if not np.isfinite(local.log_evidence):
            return Estimate(None).unconverged("expectation propagation broke down on this log")
        weighted, failure = None, local.failure
        if by_filter:
            likelihood, most = replace(self.likelihood, at=local.at), max(budget.max_draws, count)
            weighted, failure = under_filter(local, likelihood, self.prior, count, most, rng), ""
        elif priors.exact_gaussian(self.prior) is None:
            local, weighted = under_prior(local, self._refitted, self.prior, count, rng)
        if weighted is None:
            (theta, values, _), effective, log_evidence = (
                local.sample(count, rng),
                float(count),
                local.log_evidence,
            )
        else:
            rows, effective = resample(
                np.arange(len(weighted.theta)), weighted.log_weights, (count,), rng
            )
            if effective == 0:
                return Estimate(None).unconverged(
                    "no draw lay where the prior and the log both allow"
                )
            theta, values = (
                weighted.theta[rows],
                {key: x[rows] for key, x in weighted.values.items()},
            )
            log_evidence = Weighted(weighted.theta, weighted.log_weights).log_evidence
        found = replace(
            self._estimate(local, theta, values, budget[:2], rng),
            diagnostics={"ess_bulk": min(effective, count), "log_evidence": log_evidence},
            evidence=Evidence(log_evidence, self.likelihood.source.choice_count),
        )
        if effective < min(LEAST_EFFECTIVE, count / 4):
            failure = (
                f"importance sampling left only {effective:.0f} effective draws; state more of the "
                "settings, or raise max_draws"
            )
        return found.unconverged(failure) if failure else found

    def _refitted(self, prior: Gaussian, local: LocalLikelihood) -> LocalLikelihood:
        return self.integrated_under(prior, Hint(local.settings.at_mode()))

    def _estimate(
        self,
        local: LocalLikelihood,
        theta: Floats,
        values: Mapping[str, Floats],
        shape: tuple[int, ...],
        rng: np.random.Generator,
    ) -> Estimate:
        d, unknown, prior_shape = self.demonstration.arms.d, self.unknown(), (1, priors.PRIOR_DRAWS)
        whole = {"theta": theta.reshape(*shape, -1)} | {
            k: x.reshape(shape) for k, x in values.items()
        }
        spare = SPARE_SPREAD * rng.normal(size=(*prior_shape, theta.shape[1] - d))
        whole_prior = {
            "theta": np.dstack([priors.sample_prior(self.prior, rng, *prior_shape), spare])
        }
        whole_prior |= {key: x.sample(rng, prior_shape) for key, x in unknown.items()}
        draws, prior = (_apart(x, d) for x in (whole, whole_prior))
        log_priors = {"theta": priors.log_density(self.prior, draws["theta"])}
        if SPARE in draws:
            log_priors[SPARE] = spare_log_prior(draws[SPARE])
        log_priors |= {key: x.log_prob(draws[key]) for key, x in unknown.items()}
        logged = (
            {k: x for k, x in each.items() if k not in self.extra} for each in (whole, whole_prior)
        )
        likelihood = None if self.extra else replace(self.likelihood, at=local.at)
        log = LogDraws(self.demonstration, likelihood, *logged)
        posterior = Posterior(
            draws, prior, {}, log_priors["theta"], True, log_priors=log_priors, logs={LOG: log}
        )
        warnings = estimates.conflict(
            log_priors["theta"], priors.log_density(self.prior, prior["theta"])
        )
        found = Estimate(
            posterior.theta.mean(axis=0),
            posterior,
            warnings=() if PRIOR_SCALE in values else warnings,
        )
        return estimates.resting_on(found, self.likelihood)


def _apart(draws: Mapping[str, Floats], d: int) -> dict[str, Floats]:
    """Give the spare intercepts a site of their own."""
    theta = draws["theta"]
    return {**draws, "theta": theta[..., :d]} | (
        {SPARE: theta[..., d:]} if theta.shape[2] > d else {}
    )


@lru_cache(maxsize=1)
def _remembered(*key: Hashable) -> list[LocalLikelihood]:
    return []
