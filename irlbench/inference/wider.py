"""Other models of a log than the stated one, each with the odds that the log gives it."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from irlbench.core import Assumptions, Demonstration, Effort, Gaussian, Unsupported, progress
from irlbench.core.arrays import Floats
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LogDraws
from irlbench.core.settings import NOISE, UNKNOWN
from irlbench.inference.abc import distances
from irlbench.inference.compare import Candidate, Fitted, affordable_rounds, choices_alone, compare
from irlbench.inference.local import PRIOR_SCALE
from irlbench.inference.plan import first_likelihood
from irlbench.inference.priors import Spread, gaussian_summary, prior_of
from irlbench.inference.setting_priors import ScorePrior
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.inference.wide_chains import wide_chains
from irlbench.learners.auto import FAMILIES
from irlbench.learners.stepwise.learner import RidgeLearner
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.likelihoods.hidden import WalledLikelihood

# The spread of a doubted setting around its stated value, on the real line.
DOUBT = 1.2
# Where a learner is said never to explore, a wider model expects about this much exploration.
SLIGHT = 0.02
# An explanation with one more culprit needs this much more log evidence.
SIMPLER = 1.5
# An alternative this far behind the best, in log evidence, is not looked at closely.
BEHIND = 3.0
# The candidates are fitted to this many rounds, or to this share of the log if that is more.
LEAST_ROUNDS, SHARE = 2000, 0.2
# The logarithm of a wide prior's scale has the mean and the spread of a uniform one from ½ to 64.
WIDE = (1.7, 1.4)
# These describe the circumstances of a log, and hold for its learner's neighbours too.
KEPT = ("batch", "forced", "intercept", "rewards", "baseline")
BATCH_FACTORS = (0.2, 0.5, 2, 5)
# Under each prior, for a log with no likelihood.
SIMULATIONS = 500


class Alternative(NamedTuple):
    """Its evidence over the stated model's, its draws of θ, and the values that it prefers.

    It may have another `learner`, or a prior that is `stretch` times as wide.
    """

    log_odds: float
    theta: Floats
    settings: Mapping[str, object]
    learner: str = ""
    stretch: float | None = None


class Stated(NamedTuple):
    """A log under its posterior's medians, the priors of what was `sampled`, and θ's draws and prior.

    If the prior's scale was inferred, `prior` has the fitted scale, and is not in doubt.
    """

    demonstration: Demonstration
    sampled: dict[str, ScorePrior]
    draws: Floats
    prior: Spread
    has_prior: bool
    # The user named the learner, and did not leave it to `auto`.
    has_learner: bool

    @classmethod
    def of(cls, log: LogDraws, assumed: Assumptions, given: Demonstration | None) -> "Stated":
        """Without draws of the prior, a rough one around the posterior stands in."""
        draws = {key: x.reshape(-1, *x.shape[2:]) for key, x in log.posterior.items()}
        d, declared = log.demonstration.arms.d, settings_of(log.demonstration.learner)
        theta = draws.pop("theta")[:, :d]
        medians = {key: float(np.median(x)) for key, x in draws.items()}
        if log.prior.keys() >= log.posterior.keys():
            ends = {key: (declared[key].low, declared[key].high) for key in draws}
            sampled = {key: ScorePrior.like(log.prior[key], *ends[key]) for key in draws}
            prior = Spread.of(log.prior["theta"][..., :d].reshape(-1, d))
        else:
            sampled = {
                key: ScorePrior.around(x, DOUBT, declared[key]) for key, x in medians.items()
            }
            prior = Spread(0 * theta[0], np.sqrt((theta**2).mean(axis=0)))
        has_prior = given is None or assumed.prior is not None or assumed.model is not None
        if not has_prior and isinstance(own := prior_of(log.demonstration, assumed), UnknownScale):
            spread = np.linalg.norm(gaussian_summary(own).factor, axis=1)
            scale = np.median(np.sqrt(((theta / spread) ** 2).mean(axis=1)))
            prior = Spread(0 * spread, scale * spread)
        held = replace(
            log.demonstration.with_settings(medians), unstated=log.demonstration.unstated
        )
        return cls(held, sampled, theta, prior, has_prior, not (given and given.learner.is_a_list))

    def stretch(self, theta: Floats) -> float:
        """Count the prior's spreads between its centre and these draws, on average."""
        return float(np.sqrt(np.mean(((theta - self.prior.centre) / self.prior.spread) ** 2)))

    @property
    def anchor(self) -> tuple[str, float] | None:
        """The stated setting that is not doubted, because to multiply it is to divide θ and the noise."""
        learner = self.demonstration.learner
        if not isinstance(learner, Maximiser) or learner.rewards == "binary":
            return None
        values = learner.values_in_use()
        if values.get("baseline") or learner.make_memory().adapts:
            return None
        scaling = (key for key, x in values.items() if x and learner.declared_settings[key].scales)
        return next(((key, values[key]) for key in scaling if self.states(key)), None)

    def states(self, key: str) -> bool:
        """Whether the user gave this setting its value."""
        return self.demonstration.states(key) and key not in self.sampled


def alternatives(
    stated: Stated, has_likelihood: bool, rng: np.random.Generator
) -> list[Alternative]:
    """Weigh another prior, other settings and other learners, as far as they were stated.

    With no prior in doubt, the stated model itself is the first.
    """
    own = [] if stated.has_prior else [Alternative(0.0, stated.draws, {})]
    if has_likelihood and isinstance(stated.demonstration.learner, Maximiser):
        return own + _of_maximiser(stated, rng)
    if has_likelihood and stated.demonstration.learner.shows_pairs:
        seen = replace(stated.demonstration, oracle=None, unknown=stated.sampled)
        return own + _by_evidence(stated, seen, _with_doubted_radius(stated, seen), rng)
    if not (stated.has_prior or (has_likelihood and stated.states("noise_sd"))):
        return own
    if has_likelihood:
        stretch = max(1.0, stated.stretch(stated.draws.mean(axis=0)) ** 2)
        near = Gaussian(stated.prior.centre, np.diag(stated.prior.spread * stretch))
        seen = replace(stated.demonstration, oracle=None)
        likelihood = first_likelihood(seen, near, Effort(exact_rounds=0, cautious=True))[1]
        if isinstance(likelihood, WalledLikelihood):
            return own + _among_walls(stated, likelihood, rng)
    return own or _by_simulation(stated, rng)


def _of_maximiser(stated: Stated, rng: np.random.Generator) -> list[Alternative]:
    own: Any = stated.demonstration.learner
    if not (most_rounds := affordable_rounds(stated.demonstration)):
        raise Unsupported(f"with {len(stated.prior.spread)} entries of θ, it would take too long")
    forced = own.forced or 0
    rounds = forced + max(LEAST_ROUNDS, int(SHARE * (stated.demonstration.log.rounds - forced)))
    seen = choices_alone(stated.demonstration, min(rounds, most_rounds))
    seen = replace(seen, unknown=stated.sampled)
    others = [*_doubted(stated, seen), *_rearranged(stated, seen)]
    others += _neighbours(seen) if stated.has_learner else []
    return _by_evidence(stated, seen, others, rng)


def _by_evidence(
    stated: Stated, seen: Demonstration, others: list[Demonstration], rng: np.random.Generator
) -> list[Alternative]:
    if not (others or stated.has_prior):
        return []
    gaussian = dist.Normal(*stated.prior).to_event(1)
    priors = [gaussian, *[UnknownScale(gaussian, WIDE)] * stated.has_prior]
    guesses = {key: seen.value_of(key) for key in stated.sampled} | {PRIOR_SCALE: 1.0}
    first = compare([Candidate(seen, Assumptions(x), 0.0, guesses) for x in priors], rng)
    if len(first) < len(priors):
        raise Unsupported("expectation propagation broke down")
    base, best, found = first[0], first[0], []
    for wide in first[1:]:
        theta, log_odds = wide.draws["theta"], wide.log_weight - base.log_weight
        found.append(Alternative(log_odds, theta, {}, stretch=stated.stretch(theta)))
        # The others have the wide prior too only if it is worth a second culprit.
        best = wide if log_odds > SIMPLER else base
    candidates = [Candidate(x, best.candidate.assumed, 0.0, _guesses(x, best)) for x in others]
    progress.report("doubting the settings and the learner")
    for each in compare(candidates, rng, BEHIND, best):
        log_odds = each.log_weight - base.log_weight
        if each.candidate.demonstration.learner.name == seen.learner.name:
            log_odds = each.log_weight_by_sweeps - base.log_weight_by_sweeps
        found.append(_alternative(stated, each, log_odds))
    return found


def _guesses(other: Demonstration, best: Fitted) -> dict[str, float]:
    return {key: x for key, x in best.medians.items() if key in (*other.unknown, PRIOR_SCALE)}


def _with_doubted_radius(stated: Stated, seen: Demonstration) -> list[Demonstration]:
    """Free each stated setting of a search's radius. The values stay, so that all keep the same decisions."""
    declared, keys = settings_of(seen.learner), filter(stated.states, ("noise_sd", "norm_bound"))
    free = {key: ScorePrior.around(seen.value_of(key), DOUBT, declared[key]) for key in keys}
    return [replace(seen, unknown={**seen.unknown, key: prior}) for key, prior in free.items()]


def _doubted(stated: Stated, seen: Demonstration) -> list[Demonstration]:
    """Free each stated setting, and then all at once."""
    learner: Any = seen.learner
    declared, anchor = settings_of(learner), stated.anchor
    values = learner.values_in_use() | {"explore": float(learner.make_policy().explore) or SLIGHT}
    # Alone, the noise level would only rescale θ, and no log could reject it.
    has_unit = anchor or learner.make_memory().adapts or isinstance(learner, RidgeLearner)
    if learner.rewards != "binary" and has_unit:
        values["noise_sd"] = seen.noise_sd
    if learner.make_policy().floors:
        del values["explore"]
    # To name a rule that never explores is to state that.
    of_rule = "explore" if stated.has_learner and "explore" not in stated.sampled else None
    free = {
        key: ScorePrior.around(x, DOUBT, declared[key])
        for key, x in values.items()
        if declared[key].prior and declared[key].low == 0 and 0 < x < declared[key].high
        if (stated.states(key) or key == of_rule) and (key, x) != anchor
    }
    choices = [{key: prior} for key, prior in free.items()] + [free] * (len(free) > 1)
    return [seen.with_settings(each) for each in choices]


def _neighbours(seen: Demonstration) -> list[Demonstration]:
    """List the learners that could be mistaken for the stated one."""
    learner: Any = seen.learner
    kept = {key: getattr(learner, key) for key in KEPT} | {"ties": "random"}
    shared = {key: x for key, x in seen.unknown.items() if key in ("noise_sd", "baseline")}
    found = []
    for kind, settings in FAMILIES:
        if not isinstance(learner, kind):
            declared, free = kind().declared_settings, {}
            for key in {"explore": UNKNOWN, **settings}:
                # The typical settings suit rewards of unit size.
                unit = seen.noise_sd / NOISE.typical if declared[key].scales else 1.0
                free[key] = ScorePrior.around(declared[key].typical * unit, DOUBT, declared[key])
            found.append(replace(seen, learner=kind(**kept, **free), unknown=shared))
    return found


def _rearranged(stated: Stated, seen: Demonstration) -> list[Demonstration]:
    """List the stated learner with other batches, and with or without a shared draw."""
    learner: Any = seen.learner
    changes: list[dict[str, object]] = []
    if learner.batch > 1 and stated.states("batch"):
        changes += [{"batch": max(round(learner.batch * x), 1)} for x in BATCH_FACTORS]
    per_arm = seen.offers is not None and bool(seen.offers.context)
    has_draw = "shared_draw" in {field.name for field in fields(learner)}
    if has_draw and stated.states("shared_draw") and per_arm and not learner.spare_entries(seen):
        changes.append({"shared_draw": not learner.shared_draw})
    return [seen.with_settings(change) for change in changes]


def _alternative(stated: Stated, fitted: Fitted, log_odds: float) -> Alternative:
    other, own = fitted.candidate.demonstration, stated.demonstration.learner
    theta, medians = fitted.draws["theta"], fitted.medians
    if type(other.learner) is not type(own):
        preferred = {key: x for key, x in medians.items() if key in vars(other.learner)}
        return Alternative(log_odds, theta, preferred, other.learner.name)
    changed = {
        k: x for k, x in vars(other.learner).items() if x != vars(own)[k] and k not in medians
    }
    doubted = {key: medians[key] for key in other.unknown if key not in stated.sampled}
    return Alternative(log_odds, theta, changed | doubted)


def _by_simulation(stated: Stated, rng: np.random.Generator) -> list[Alternative]:
    """Weigh a wide prior by how often each prior's runs come near the log."""
    scales = np.append(np.ones(SIMULATIONS), rng.lognormal(*WIDE, SIMULATIONS))
    scores = scales[:, None] * rng.normal(size=(len(scales), len(stated.prior.centre)))
    theta = stated.prior.centre + stated.prior.spread * scores
    misses = np.concatenate(
        [distances(stated.demonstration, part, {}, rng) for part in np.split(theta, 2)]
    )
    nearest = np.argsort(misses)[: SIMULATIONS // 10]
    wide = nearest[nearest >= SIMULATIONS]
    draws = theta[wide if len(wide) else nearest]
    log_odds = float(np.log((len(wide) + 0.5) / (len(nearest) - len(wide) + 0.5)))
    return [Alternative(log_odds, draws, {}, stretch=stated.stretch(draws))]


def _among_walls(
    stated: Stated, likelihood: WalledLikelihood, rng: np.random.Generator
) -> list[Alternative]:
    """Weigh both the noise and the prior by one run of the exact sampler."""
    progress.report("doubting the noise and the prior")
    found = wide_chains(stated.demonstration, likelihood, stated.prior, rng)
    others = []
    if stated.has_prior:
        stretch = stated.stretch(found.theta)
        others.append(Alternative(found.prior_odds, found.theta, {}, stretch=stretch))
    if stated.states("noise_sd"):
        log_odds = found.noise_odds + max(found.prior_odds, 0.0) * stated.has_prior
        noise = {"noise_sd": float(np.median(found.noise_sd))}
        others.append(Alternative(log_odds, found.theta, noise))
    return others
