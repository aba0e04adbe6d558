"""The route `ep`: from a log's chain and its priors to independent draws."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution
from scipy.linalg import block_diag

from irlbench.core import Demonstration, Estimate, Gaussian, Posterior, Unsupported
from irlbench.core.arrays import Floats
from irlbench.core.estimate import LOG, Evidence, LogDraws
from irlbench.core.settings import SPARE, SPARE_SPREAD
from irlbench.inference import estimates, priors
from irlbench.inference.estimates import Budget
from irlbench.inference.integration import Hint, Integration
from irlbench.inference.local import LocalLikelihood
from irlbench.inference.reweighting import Draws, spare_log_prior, under_prior
from irlbench.inference.setting_priors import ScorePrior, unknown_priors
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.likelihoods.chain.explorations import with_drawn_explorations
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.chain.propagation import Propagation, SharedPropagation
from irlbench.likelihoods.chain.rounds_chain import RoundsChain
from irlbench.likelihoods.chain.source import BONUS_FACTOR, PRIOR_SCALE

LEAST_EFFECTIVE = 100
# Hidden explorations are drawn once for so many draws of θ, and at most so often.
DRAWS_PER_IMPUTATION, IMPUTATIONS = 150, 6
# The sweeps lose evidence on each pull that may have explored. A fit is given up only if it could
# not catch up with this much more for each.
MOST_LOST = 0.2
ANY_FACTOR = ScorePrior(0.0, 1.0)


class ChainModel(NamedTuple):
    """A log with its chain, θ's prior, and the priors of unknowns that are no settings of the learner."""

    demonstration: Demonstration
    likelihood: ChainLikelihood
    prior: Distribution
    extra: Mapping[str, ScorePrior]

    def unknown(self) -> dict[str, ScorePrior]:
        """Give the prior of all that is unknown beside θ."""
        found = unknown_priors(self.demonstration)
        if isinstance(self.prior, UnknownScale):
            found[PRIOR_SCALE] = ScorePrior(*self.prior.log_scale)
        if self.likelihood.source.has_rough_bonus and "alpha" not in found:
            found[BONUS_FACTOR] = ANY_FACTOR
        return found | dict(self.extra)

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
        own = Integration(Propagation(self.likelihood.source), prior, self.unknown())
        return own.given(self._shared(hint), hint) if self.demonstration.sessions else own.run(hint)

    def _shared(self, hint: Hint) -> LocalLikelihood:
        """Fit the settings to all the sessions, once for them all."""
        key = self.demonstration.first_session.content, self.prior, hint.floor, *self.extra.items()
        if not (known := _remembered_of_sessions(*key)):
            learner, prior = self.demonstration.learner, self.gaussian_prior()
            assert isinstance(learner, Maximiser)
            spread = priors.gaussian_summary(self.prior).spreads
            chains = [RoundsChain(x, learner, spread) for x in self.demonstration.each_session()]
            joint = Integration(SharedPropagation(chains), prior, self.unknown())
            known.append(joint.run(hint._replace(rough=True)))
        return known[0]

    def posterior(self, budget: Budget, hint: Hint | None, rng: np.random.Generator) -> Estimate:
        """Draw from the local likelihood times the prior. Hidden explorations are drawn several times."""
        count, is_rough = budget.chains * budget.draws, bool(hint and hint.rough)
        hint = hint and hint._replace(floor=hint.floor - MOST_LOST * self._lone_pulls)
        local = self.integrated(hint)
        if not np.isfinite(local.log_evidence):
            return Estimate(None).unconverged("expectation propagation broke down on this log")
        if self._lone_pulls and not is_rough:
            draws, failure = self._imputed(local, count, rng), ""
        else:
            draws, failure = self._draws(local, count, is_rough, rng), local.failure
        if draws.effective == 0:
            return Estimate(None).unconverged("no draw lay where the prior and the log both allow")
        if draws.effective < min(LEAST_EFFECTIVE, count / 4):
            failure = f"weighing by the prior left only {draws.effective:.0f} effective draws"
        gain = 0.0
        needs_evidence = hint is None or (is_rough and draws.log_evidence > hint.floor)
        if self._lone_pulls and needs_evidence and not self.demonstration.sessions:
            # Both lose evidence: the sweeps on lone pulls, and the particles where leaders alternate.
            gain = max(self._explorations(local, rng)[1] - local.log_evidence_at_mode, 0.0)
        evidence = Evidence(draws.log_evidence + gain, self.likelihood.source.choice_count, gain)
        found = replace(
            self._estimate(local, draws, budget[:2], is_rough, rng),
            diagnostics={"ess_bulk": min(draws.effective, count), "log_evidence": evidence.log},
            evidence=evidence,
        )
        return found.unconverged(failure) if failure else found

    @property
    def _lone_pulls(self) -> int:
        source = self.likelihood.source
        return int(source.lone_pulls.sum()) if isinstance(source, RoundsChain) else 0

    def _imputed(self, local: LocalLikelihood, count: int, rng: np.random.Generator) -> Draws:
        """Draw which rounds explored and fit the settings, in turn, as a Gibbs sampler would."""
        parts, latest, wanted = [], local, min(-(-count // DRAWS_PER_IMPUTATION), IMPUTATIONS)
        for _ in range(2 * wanted):
            known = replace(self.likelihood, source=self._explorations(latest, rng)[0])
            model = self._replace(likelihood=known)
            found = model.integrated(Hint(latest.settings.at_mode()))
            if np.isfinite(found.log_evidence) and not found.failure:
                parts.append(model._draws(latest := found, -(-count // wanted), False, rng))
            if len(parts) == wanted:
                return Draws.shuffled(parts, count, local.log_evidence, rng)
        raise Unsupported("too few fits settled once it was drawn which rounds explored")

    def _explorations(
        self, local: LocalLikelihood, rng: np.random.Generator
    ) -> tuple[RoundsChain, float]:
        source, values = self.likelihood.source, local.settings.at_mode()
        assert isinstance(source, RoundsChain)
        prior = local.prior._replace(factor=values.pop(PRIOR_SCALE, 1.0) * local.prior.factor)
        return with_drawn_explorations(source, values, prior, local.at, rng)

    def _draws(
        self, local: LocalLikelihood, count: int, is_rough: bool, rng: np.random.Generator
    ) -> Draws:
        if is_rough or priors.exact_gaussian(priors.unscaled(self.prior)) is not None:
            return Draws(*local.sample(count, rng)[:2], count, local.log_evidence)
        return under_prior(local, self._refitted, self.prior, count, rng)

    def _refitted(self, prior: Gaussian, local: LocalLikelihood) -> LocalLikelihood:
        return self.integrated_under(prior, Hint(local.settings.at_mode()))

    def _estimate(
        self,
        local: LocalLikelihood,
        drawn: Draws,
        shape: tuple[int, ...],
        is_rough: bool,
        rng: np.random.Generator,
    ) -> Estimate:
        theta, values = drawn[:2]
        d, unknown, prior_shape = self.demonstration.arms.d, self.unknown(), (1, priors.PRIOR_DRAWS)
        whole = {"theta": theta.reshape(*shape, -1)} | {
            k: x.reshape(shape) for k, x in values.items()
        }
        if is_rough:
            return Estimate(
                theta[:, :d].mean(axis=0), Posterior(_apart(whole, d), independent=True)
            )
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
            {k: x for k, x in each.items() if k not in (*self.extra, PRIOR_SCALE, BONUS_FACTOR)}
            for each in (whole, whole_prior)
        )
        likelihood = None if self.extra else replace(self.likelihood, at=local.at)
        log = LogDraws(self.demonstration, likelihood, *logged)
        posterior = Posterior(
            draws, prior, {}, log_priors["theta"], True, log_priors=log_priors, logs={LOG: log}
        )
        warnings = estimates.conflict_with(self.prior, log_priors["theta"], prior["theta"])
        found = Estimate(posterior.theta.mean(axis=0), posterior, warnings=warnings)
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


@lru_cache(maxsize=32)
def _remembered_of_sessions(*key: Hashable) -> list[LocalLikelihood]:
    return []
