"""Does the log reject something that was stated, in favour of a wider model?"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import logsumexp, softmax

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Mismatch,
    Posterior,
    Unsupported,
)
from irlbench.core.arrays import Floats
from irlbench.core.computing import computing
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LOG, LogDraws, log_scale_statements
from irlbench.core.likelihood import ANY_ROUTE
from irlbench.core.streams import stream
from irlbench.evaluation.directions import contrast, unit
from irlbench.inference.averaging import likeliest
from irlbench.inference.compare import mixture
from irlbench.inference.estimates import Budget
from irlbench.inference.fit import fit
from irlbench.inference.statements import Stated
from irlbench.inference.wider import SIMPLER, Alternative, alternatives

# θ is far off if it lies this many of the stated posterior's standard deviations from its mean.
FAR = 4.0
# A statement is rejected at these odds for a model under which θ is far off, or these for any model.
ODDS_IF_FAR, ODDS_ANYWAY = 2.5, 300.0
DRAWS = 1000
WIDER = "approximate: rough fits with the statements in doubt, weighted by their evidence"


def doubted(
    estimate: Estimate, assumed: Assumptions, demonstration: Demonstration | None = None
) -> Estimate:
    """Give a `mismatch` if a recorded log rejects a statement. Of a single log, add `wider`."""
    if (posterior := estimate.posterior) is None:
        return estimate
    logs = posterior.logs
    if not logs and demonstration is not None and posterior.prior:  # from simulation
        logs = {LOG: LogDraws(demonstration, None, posterior.draws, posterior.prior)}
    for name, log in logs.items():
        if not log.demonstration.recorded:
            continue
        label = f"{name}: " if len(logs) > 1 else ""
        stated, rng = Stated.of(log, assumed, demonstration), stream(0, "doubt")
        try:
            with computing():
                found = alternatives(stated, log.likelihood is not None, rng)
        except (Mismatch, Unsupported) as fault:
            estimate = estimate.noting(f"{label}no wider model could be fitted ({fault})")
            continue
        draws = posterior.theta if demonstration is not None else stated.draws
        has_scale = bool(log_scale_statements(log))
        alarm, best, wider = _weighed(found, stated, draws, has_scale, rng)
        # Among many logs, one would pass the usual odds by chance.
        alarm -= np.log(len(logs))
        highest = max(alarm, estimate.diagnostics.get("doubt", -np.inf))
        estimate = replace(
            estimate,
            diagnostics={**estimate.diagnostics, "doubt": highest},
            wider=replace(wider, rests_on=", ".join(log_scale_statements(log)))
            if len(logs) == 1
            else None,
        )
        if alarm > 0:
            reason = f"{label}the log is {_likelier(best.log_odds)} with {_culprit(best, stated)}"
            return replace(estimate.rejected(reason), retry=_retry(best, stated.demonstration))
    return estimate


def doubted_of_sessions(
    estimate: Estimate, assumed: Assumptions, demonstration: Demonstration
) -> Estimate:
    """The statements are of all a group's sessions, so the first answers for all."""
    first = demonstration.first_session
    if not (known := _verdict_of_sessions(first.content, assumed)):
        try:
            with computing():
                own = likeliest(first, assumed.prior)
                found = fit(own, assumed, Budget(), Effort(), stream(0, "doubt"))
            known.append(replace(doubted(found, assumed, first), wider=None))
        except (Mismatch, Unsupported):
            known.append(estimate)
    return known[0] if known[0].status == "mismatch" else estimate


@lru_cache(maxsize=4)
def _verdict_of_sessions(*key: Hashable) -> list[Estimate]:
    return []


def blamed(reason: str, demonstration: Demonstration, assumed: Assumptions) -> Estimate:
    """Give the mismatch of a log that failed its check, with the statement that a wider model blames."""
    refusal, learner = Estimate(None).rejected(reason), demonstration.learner
    has_walls = learner.in_phases or learner.shows_pairs
    if not (learner.maximises or (has_walls and demonstration.states("noise_sd"))):
        return refusal
    effort = Effort(exact_rounds=0, cautious=True, route="ep" if learner.maximises else ANY_ROUTE)
    try:
        with computing():
            own = likeliest(replace(demonstration, oracle=None), assumed.prior)
            found = fit(own, assumed, Budget(2, 50, 50), effort, stream(0, "blame"))
    except (Mismatch, Unsupported):
        return refusal
    found = doubted(found, assumed, demonstration)
    return replace(found, detail=f"{reason}; {found.detail}") if found.retry else refusal


def _weighed(
    found: list[Alternative],
    stated: Stated,
    draws: Floats,
    has_scale: bool,
    rng: np.random.Generator,
) -> tuple[float, Alternative, Estimate]:
    """Give the log odds beyond those that a rejection needs, the culprit, and the wider answer."""
    projector = contrast(stated.demonstration)

    def shown(theta: Floats) -> Floats:
        return theta if has_scale else unit(theta @ projector)

    # Beforehand, the prior, a setting and the learner are each as likely to be wrong.
    kinds = [(bool(each.learner), bool(each.learner or each.settings)) for each in found]
    shares = -np.log([kinds.count(kind) for kind in kinds])
    alarms = shares + [_alarm(each.log_odds, shown(each.theta), shown(draws)) for each in found]
    best = found[int(np.argmax(alarms - shares - SIMPLER * np.array(list(map(_culprits, found)))))]
    chances = softmax(shares + [each.log_odds for each in found])
    theta = mixture([each.theta for each in found], chances, DRAWS, rng)
    posterior = Posterior({"theta": theta[None]}, independent=True)
    wider = Estimate(theta.mean(axis=0), posterior, detail=WIDER, approximate=True)
    return float(logsumexp(alarms)), best, wider


def _alarm(log_odds: float, other: Floats, own: Floats) -> float:
    far = np.mean((abs(other - own.mean(axis=0)) > FAR * own.std(axis=0) + 1e-9).any(axis=1))
    return float(log_odds + np.log(max(far / ODDS_IF_FAR, 1 / ODDS_ANYWAY)))


def _culprits(alternative: Alternative) -> int:
    """The alternative that changes the prior alone is the simplest."""
    if alternative.learner:
        return 3
    return min(len(alternative.settings), 2) or (0 if alternative.stretch else 100)


def _culprit(alternative: Alternative, stated: Stated) -> str:
    own, settings = stated.demonstration, " ".join(_keys(alternative.settings))
    if alternative.learner:
        other = f"demonstrator={alternative.learner} {settings}".strip()
        return f"{other} than with {own.learner.name}"
    if not settings:
        return f"a prior about {alternative.stretch:.2g} times as wide as the stated one"
    values = {key: own.value_of(key) for key in alternative.settings}
    culprit = f"{settings} than with the stated {' '.join(_keys(values))}"
    noise = alternative.settings.get("noise_sd")
    if stated.anchor is None or len(alternative.settings) > 1 or not isinstance(noise, float):
        return culprit
    key, value = stated.anchor
    (twin,) = _keys({key: value * own.noise_sd / noise})
    return f"{culprit}, or just as well with {twin} and θ rescaled alike"


def _retry(alternative: Alternative, stated: Demonstration) -> tuple[str, ...]:
    """A value that the log prefers is only an estimate, so the setting is better left unknown."""
    if alternative.learner:
        return (f"demonstrator={alternative.learner}",)
    declared = settings_of(stated.learner)
    values = {k: "unknown" if declared[k].prior else x for k, x in alternative.settings.items()}
    return tuple(_keys(values)) or ("estimator.prior=null",)


def _keys(settings: Mapping[str, object]) -> list[str]:
    """As they are written on the command line."""
    words = []
    for key, value in settings.items():
        text = f"{value:.2g}" if isinstance(value, float) else str(value).lower()
        words.append(f"{key}={text}" if key == "noise_sd" else f"demonstrator.{key}={text}")
    return words


def _likelier(log_odds: float) -> str:
    if log_odds > np.log(1e6):
        return "over a million times likelier"
    if log_odds < np.log(1.5):
        return "about as likely"
    return f"about {float(f'{np.exp(log_odds):.1g}'):,.0f} times likelier"
