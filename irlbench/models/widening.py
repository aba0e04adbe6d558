"""Other readings of a log than the stated one, each with the odds that the log gives it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from irlbench.core import Demonstration, Gaussian, Mismatch, Unsupported, progress
from irlbench.core.arrays import Floats
from irlbench.core.estimate import LogDraws
from irlbench.core.likelihood import Loose
from irlbench.models.abc import distances
from irlbench.models.hidden import WalledLikelihood
from irlbench.models.rough_fits import STRETCHES, RoughFit, Spread, Task, rough_fit, to_real_line
from irlbench.models.wide_chains import wide_chains

# The spread of a doubted setting around its stated value, on the real line.
DOUBT = 1.2
# Where a learner is said never to explore, a wider model expects about this much exploration.
SLIGHT = 0.02
# An alternative this far behind the stated model, in log evidence, is not looked at closely.
BEHIND = 2.0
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
    """A log under its posterior's medians, the priors of what was `sampled`, and θ's mean and prior."""

    demonstration: Demonstration
    sampled: dict[str, Spread]
    theta: Floats
    prior: Spread

    @classmethod
    def of(cls, log: LogDraws) -> "Stated":
        """Without draws of the prior, a rough one around the posterior stands in."""
        draws = {key: x.reshape(-1, *x.shape[2:]) for key, x in log.posterior.items()}
        theta = draws.pop("theta")
        medians = {key: float(np.median(x)) for key, x in draws.items()}
        demonstration = log.demonstration.with_settings(medians)
        if log.prior:
            sampled = {key: Spread.of(to_real_line(key, log.prior[key].ravel())) for key in draws}
            prior = Spread.of(log.prior["theta"].reshape(-1, theta.shape[1]))
        else:
            sampled = {key: around(key, x) for key, x in medians.items()}
            prior = Spread(0 * theta[0], np.sqrt((theta**2).mean(axis=0)))
        return cls(demonstration, sampled, theta.mean(axis=0), prior)

    def stretch(self, theta: Floats) -> float:
        """How many of the prior's spreads lie between its centre and these draws, on average."""
        return float(np.sqrt(np.mean(((theta - self.prior.centre) / self.prior.spread) ** 2)))

    def loosened(self, demonstration: Demonstration) -> Loose:
        """Sought around a Gaussian that is wide enough for the posterior."""
        spread = self.prior.spread * max(1.0, self.stretch(self.theta) ** 2)
        near = Gaussian(self.prior.centre, np.diag(spread))
        return demonstration.learner.loosened(demonstration, near)


def around(key: str, value: float) -> Spread:
    """The prior of a doubted setting."""
    return Spread(to_real_line(key, value or SLIGHT), np.array(DOUBT))


def alternatives(
    stated: Stated, loose: Loose, neighbours: Sequence[Demonstration], rng: np.random.Generator
) -> list[Alternative]:
    """A wide prior alone; with it each doubted setting, and all at once; and each neighbour."""
    if isinstance(loose.likelihood, WalledLikelihood):
        return _among_walls(stated, loose.likelihood, rng)
    others = []
    for neighbour in neighbours:
        with suppress(Mismatch, Unsupported):
            others.append((neighbour, stated.loosened(neighbour)))
    # Each likelihood may have been cut to what it can afford, and all must see the same rounds.
    terms = min(
        each.likelihood.terms(stated.theta[None], {}).shape[1]
        for each in (loose, *(other for _, other in others))
    )
    sampled = _sampled(stated, loose)
    task = Task(loose.likelihood, stated.prior, sampled, terms=terms)
    wide = rough_fit(task, stated.theta, rng)
    guess = np.median(wide.theta, axis=0)
    gain = wide.log_odds(rough_fit(task._replace(wide=False), stated.theta, rng))
    found = [Alternative(gain, wide.theta, {}, stretch=stated.stretch(wide.theta))]

    def attempt(task: Task, name: str) -> tuple[float, RoughFit]:
        progress.report(f"doubting {name}")
        fit = rough_fit(task, guess, rng, wide.log_evidence - BEHIND)
        return fit.log_odds(wide) + max(gain, 0.0), fit

    doubted = {key: around(key, x) for key, x in loose.settings.items() if key not in sampled}
    choices = [{key: prior} for key, prior in doubted.items()]
    for free in [*choices, doubted] if len(doubted) > 1 else choices:
        log_odds, fit = attempt(task._replace(free=free | sampled), " and ".join(free))
        preferred = {key: float(np.median(fit.settings[key])) for key in free}
        found.append(Alternative(log_odds, fit.theta, preferred))
    for neighbour, other in others:
        free = {
            key: around(key, x) for key, x in other.settings.items() if key in neighbour.unknown
        }
        if "baseline" in sampled:
            free["baseline"] = sampled["baseline"]
        own = task._replace(likelihood=other.likelihood, free=free)
        found.append(_neighbour(stated, neighbour, other, *attempt(own, "the learner")))
    return [x._replace(log_odds=min(x.log_odds, loose.trust * x.log_odds)) for x in found]


def by_simulation(stated: Stated, rng: np.random.Generator) -> list[Alternative]:
    """For a log with no likelihood: a wide prior, by how often each prior's runs come near the log."""
    d = len(stated.theta)
    stretches = np.append(np.ones(SIMULATIONS), rng.choice(STRETCHES, SIMULATIONS))
    theta = stated.prior.centre + stated.prior.spread * stretches[:, None] * rng.normal(
        size=(len(stretches), d)
    )
    misses = np.concatenate(
        [distances(stated.demonstration, part, rng) for part in np.split(theta, 2)]
    )
    nearest = np.argsort(misses)[: SIMULATIONS // 10]
    wide = nearest[nearest >= SIMULATIONS]
    draws = theta[wide if len(wide) else nearest]
    log_odds = float(np.log((len(wide) + 0.5) / (len(nearest) - len(wide) + 0.5)))
    return [Alternative(log_odds, draws, {}, stretch=stated.stretch(draws))]


def _sampled(stated: Stated, loose: Loose) -> dict[str, Spread]:
    """An unknown anchor leaves the noise free in its place."""
    sampled = {key: around(key, 0.0) for key in loose.forgiving} | stated.sampled
    if loose.anchor is not None and loose.anchor[0] in sampled:
        del sampled[loose.anchor[0]]
        if "noise_sd" in loose.settings:
            sampled["noise_sd"] = around("noise_sd", loose.settings["noise_sd"])
    return sampled


def _neighbour(
    stated: Stated, neighbour: Demonstration, loose: Loose, log_odds: float, fit: RoughFit
) -> Alternative:
    """It was fitted in the unit of its anchor, and is told in that of the stated noise."""
    theta, settings = fit.theta, dict(fit.settings)
    if loose.anchor is not None and "noise_sd" in settings:
        unit = stated.demonstration.noise_sd / settings.pop("noise_sd")
        theta, settings[loose.anchor[0]] = theta * unit[:, None], loose.anchor[1] * unit
    preferred: dict[str, object] = {key: float(np.median(x)) for key, x in settings.items()}
    if type(neighbour.learner) is type(stated.demonstration.learner):
        own = vars(stated.demonstration.learner)
        changed = {key: x for key, x in vars(neighbour.learner).items() if x != own[key]}
        return Alternative(log_odds, theta, changed | preferred)
    return Alternative(log_odds, theta, preferred, neighbour.learner.name)


def _among_walls(
    stated: Stated, likelihood: WalledLikelihood, rng: np.random.Generator
) -> list[Alternative]:
    """One run of the exact sampler weighs both the noise and the prior."""
    progress.report("doubting the noise and the prior")
    found = wide_chains(stated.demonstration, likelihood, stated.prior, rng)
    of_prior = Alternative(found.prior_odds, found.theta, {}, stretch=stated.stretch(found.theta))
    if "noise_sd" in stated.sampled:
        return [of_prior]
    noise = {"noise_sd": float(np.median(found.noise_sd))}
    return [
        of_prior,
        Alternative(found.noise_odds + max(found.prior_odds, 0.0), found.theta, noise),
    ]
