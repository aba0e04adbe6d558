"""Does a wider model fit a user's log better, and would it put θ elsewhere?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from irlbench.core import Demonstration, Estimate, Mismatch, Posterior, Unsupported
from irlbench.core.arrays import Floats
from irlbench.core.caveats import Caveat
from irlbench.core.computing import computing
from irlbench.core.estimate import LogDraws
from irlbench.core.streams import stream
from irlbench.inference.compare import mixture
from irlbench.inference.wider import SIMPLER, Alternative, Stated, alternatives

# θ is far off if it lies this many of the stated posterior's standard deviations from its mean.
FAR = 4.0
# A warning needs these odds for a model under which θ is far off, or these for any model.
ODDS_IF_FAR, ODDS_ANYWAY = 2.5, 300.0
DRAWS = 1000
WIDER = "approximate: rough fits with the settings, the prior or the learner free, weighted by their evidence"
FEATURES_TOLD = 6


def doubted(estimate: Estimate, demonstration: Demonstration | None = None) -> Estimate:
    """With a warning for each of its recorded logs that calls for one and, of a single log, `wider`."""
    if (posterior := estimate.posterior) is None:
        return estimate
    logs = posterior.logs
    if not logs and demonstration is not None and posterior.prior:  # from simulation
        logs = {"log": LogDraws(demonstration, None, posterior.draws, posterior.prior)}
    for name, log in logs.items():
        if not log.demonstration.recorded:
            continue
        label = f"{name}: " if len(logs) > 1 else ""
        try:
            alarm, reason, wider = _doubt(log)
        except (Mismatch, Unsupported) as fault:
            text = f"{label}no wider model could be fitted ({fault})"
            estimate = estimate.warning(Caveat("no_wider_fit", text))
            continue
        highest = max(alarm, estimate.diagnostics.get("doubt", -np.inf))
        estimate = replace(
            estimate.warning(Caveat("wider_fit", label + reason)) if alarm > 0 else estimate,
            diagnostics={**estimate.diagnostics, "doubt": highest},
            wider=wider if len(logs) == 1 else None,
        )
    return estimate


def _doubt(log: LogDraws) -> tuple[float, str, Estimate]:
    """By how much the log odds exceed those that a warning needs, the warning, and the wider answer."""
    stated, d, rng = Stated.of(log), log.demonstration.arms.d, stream(0, "doubt")
    with computing():
        found = alternatives(stated, log.likelihood is not None, rng)
    draws = log.posterior["theta"][..., :d].reshape(-1, d)
    # Beforehand, the prior, a setting and the learner are each as likely to be wrong.
    kinds = [(bool(each.learner), bool(each.learner or each.settings)) for each in found]
    shares = -np.log([kinds.count(kind) for kind in kinds])
    alarms = shares + [_alarm(each, draws) for each in found]
    best = found[int(np.argmax(alarms - shares - SIMPLER * np.array(list(map(_culprits, found)))))]
    chances = softmax(shares + [each.log_odds for each in found])
    theta = mixture([each.theta for each in found], chances, DRAWS, rng)
    reason = (
        f"the log is {_likelier(best.log_odds)} with {_culprit(best, stated.demonstration, stated.anchor)}. "
        f"That puts θ at {_told(best.theta)}, and not at {_told(draws)}"
    )
    posterior = Posterior({"theta": theta[None]}, independent=True)
    wider = Estimate(theta.mean(axis=0), posterior, detail=WIDER, approximate=True)
    return float(logsumexp(alarms)), reason, wider


def _alarm(alternative: Alternative, draws: Floats) -> float:
    distances = abs(alternative.theta - draws.mean(axis=0))
    far = np.mean((distances > FAR * draws.std(axis=0) + 1e-12).any(axis=1))
    return float(alternative.log_odds + np.log(max(far / ODDS_IF_FAR, 1 / ODDS_ANYWAY)))


def _culprits(alternative: Alternative) -> int:
    """The alternative that changes the prior alone is the simplest."""
    return 3 if alternative.learner else min(len(alternative.settings), 2)


def _culprit(
    alternative: Alternative, stated: Demonstration, anchor: tuple[str, float] | None
) -> str:
    settings = _keys(alternative.settings)
    if alternative.learner:
        return (
            f"demonstrator={alternative.learner} {settings}".strip()
            + f" than with {stated.learner.name}"
        )
    if not settings:
        return f"a prior about {alternative.stretch:.2g} times as wide as the stated one"
    values = {"noise_sd": stated.noise_sd} | vars(stated.learner)
    culprit = (
        f"{settings} than with the stated {_keys({k: values[k] for k in alternative.settings})}"
    )
    noise = alternative.settings.get("noise_sd")
    if anchor is None or len(alternative.settings) > 1 or not isinstance(noise, float):
        return culprit
    key, value = anchor
    twin = _keys({key: value * stated.noise_sd / noise})
    return f"{culprit}, or just as well with {twin} and θ rescaled alike"


def _keys(settings: Mapping[str, object]) -> str:
    """As they are written on the command line."""
    words = []
    for key, value in settings.items():
        text = f"{value:.2g}" if isinstance(value, float) else str(value).lower()
        words.append(f"{key}={text}" if key == "noise_sd" else f"demonstrator.{key}={text}")
    return " ".join(words)


def _likelier(log_odds: float) -> str:
    if log_odds > np.log(1e6):
        return "over a million times likelier"
    if log_odds < np.log(1.5):
        return "about as likely"
    return f"about {float(f'{np.exp(log_odds):.1g}'):,.0f} times likelier"


def _told(draws: Floats) -> str:
    entries = [f"{x.mean():.3g} ± {x.std():.2g}" for x in draws.T[:FEATURES_TOLD]]
    return f"({', '.join(entries)}{', …' if draws.shape[1] > FEATURES_TOLD else ''})"
