"""Could the stated learner have made this log?"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from irlbench.core import (
    Assumptions,
    Demonstration,
    Estimate,
    Estimator,
    Learner,
    Mismatch,
    Oracle,
    Unsupported,
)
from irlbench.core.caveats import Caveat
from irlbench.core.estimate import apply_estimator
from irlbench.core.streams import stream

if TYPE_CHECKING:
    from irlbench.inference.outline import Model

# The spread of a prior that stands in for none.
WIDE = 30.0
WRONG_ORACLE = Caveat(
    "wrong_oracle", "the log contradicts the stated best arm or its mean, so θ may be wrong"
)


def check_fit(demonstration: Demonstration, estimator: Estimator | None = None) -> str | None:
    """The first thing in the log that contradicts the learner, or None.

    It follows the estimator's priors and forgives what that tolerates. It raises `Unsupported` if
    it found nothing wrong but could not finish.
    """
    try:
        _check(replace(demonstration, oracle=None, recorded=True), Assumptions.of(estimator))
    except Mismatch as reason:
        return _cautioned(str(reason), demonstration, Assumptions.of(estimator))
    return None


def check_model(model: "Model") -> tuple[str, ...]:
    """Check each recorded log of a model under a prior as wide as the model's. Returns the caveats.

    Raises `Mismatch`, with the name of the site.
    """
    from irlbench.core.computing import computing
    from irlbench.inference.outline import outline

    caveats: list[str] = []
    with computing():
        logs = outline(model, stream(0, "model check")).logs
        for name, log in logs.items():
            if not log.observation.demonstration.recorded:
                continue
            # Rounded scales let the logs of a population share one compilation.
            mean, factor = log.summary()
            scales = 2 ** np.ceil(np.log2(np.hypot(mean, np.linalg.norm(factor, axis=1))))
            scales = scales[: log.observation.demonstration.arms.d]
            assumed = Assumptions(
                f"Normal(0, {scales.tolist()})", sampled=tuple(log.observation.sampled)
            )
            try:
                found = _caveats(log.observation.with_settings(log.typical), assumed)
            except Mismatch as reason:
                raise Mismatch(f"at the site {name!r}, {reason}") from reason
            caveats += [Caveat.of(each, f"{name}: " if len(logs) > 1 else "") for each in found]
    return tuple(caveats)


def _check(demonstration: Demonstration, assumed: Assumptions) -> tuple[str, ...]:
    """Raises `Mismatch` or `Unsupported`, or returns the caveats of a check that passed."""
    from irlbench.core.computing import computing
    from irlbench.inference.checks import check
    from irlbench.inference.identify import identified

    if assumed.model is not None:
        return check_model(partial(assumed.model, demonstration))
    # A tolerant estimator judges the log itself.
    if assumed.ignores_learner or assumed.tolerates_errors:
        return demonstration.caveats
    rng = stream(0, "model check")
    with computing():
        demonstration = identified(demonstration, assumed.prior)
        return (*demonstration.caveats, *check(demonstration, assumed, rng))


def _caveats(demonstration: Demonstration, assumed: Assumptions) -> tuple[str, ...]:
    try:
        return _check(replace(demonstration, oracle=None), assumed)
    except Unsupported as reason:
        text = f"the log could not be checked against its learner ({reason}), so θ may be wrong"
        return (Caveat("unchecked", text),)


def _wide_prior(demonstration: Demonstration) -> str:
    spreads = WIDE * max(demonstration.noise_sd, 1.0) / np.minimum(demonstration.arms.units, 1)
    return f"Normal(0, {spreads.tolist()})"


def next_steps(learner: Learner, tolerant: bool) -> dict[str, str]:
    """After a mismatch: each key that is worth a try, and when."""
    steps = {}
    if not tolerant:
        steps["estimator=tolerant"] = "rows may be wrong or missing, at the start too"
    if learner.in_phases:
        steps["noise_sd=unknown"] = "the noise may be larger"
    elif not learner.is_a_list:
        steps["demonstrator=auto"] = "the learner or its settings may differ"
    return steps


def _advice(demonstration: Demonstration, assumed: Assumptions) -> str:
    steps = next_steps(demonstration.learner, assumed.tolerates_errors)
    tries = [f"{key}, if {when}" for key, when in steps.items()]
    return "Try " + "; or ".join([*tries, "estimator=logit, which assumes no learner"])


def _cautioned(reason: str, demonstration: Demonstration, assumed: Assumptions) -> str:
    return (
        f"{reason}. This does not mean that nothing leaks: only that this model "
        f"(demonstrator={demonstration.learner.name}) cannot say what does. {_advice(demonstration, assumed)}"
    )


class Checked:
    """Applies estimators to one demonstration. A user's log is checked first, once for each model."""

    def __init__(self, demonstration: Demonstration, oracle: Oracle | None):
        self._demonstration, self._oracle = demonstration, oracle
        self._verdicts: dict[Assumptions, Mismatch | tuple[str, ...]] = {}

    def estimate(self, estimator: Estimator, rng: np.random.Generator) -> Estimate:
        """With the check's caveats among its warnings."""
        demonstration = self._demonstration
        assumed = Assumptions.of(estimator)
        verdict = self._verdict(assumed._replace(doubts=False)) if demonstration.recorded else ()
        if isinstance(verdict, Mismatch) and not hasattr(estimator, "assumptions"):
            # It has no prior, so only what no θ of any size explains can count against it.
            wider = self._verdict(Assumptions(_wide_prior(demonstration)))
            verdict = verdict if isinstance(wider, Mismatch) else wider
        if isinstance(verdict, Mismatch):
            found = Estimate(None, status="mismatch", detail=str(verdict))
        else:
            found = apply_estimator(estimator, demonstration, self._oracle, rng)
        if isinstance(verdict, Mismatch) or found.status == "mismatch":
            return replace(found, detail=_cautioned(found.detail, demonstration, assumed))
        if demonstration.recorded and found.status == "unconverged" and not assumed.ignores_learner:
            found = found.noting(
                f"the log may not be as it is stated. {_advice(demonstration, assumed)}"
            )
        if found.theta is None:
            return found
        if assumed.doubts and demonstration.recorded:
            from irlbench.evaluation.doubt import doubted

            found = doubted(found, demonstration)
        told = demonstration.recorded and getattr(estimator, "sees", None) == "oracle"
        return found.warning(*verdict, *(self._oracle_doubt if told else ()))

    @cached_property
    def _oracle_doubt(self) -> tuple[str, ...]:
        """Only a warning, since a mean that was merely rounded can fail too."""
        oracle, seen = self._oracle or self._demonstration.oracle, self._demonstration
        if oracle is None or not seen.learner.in_phases:
            return ()
        try:
            with suppress(Unsupported):
                _check(replace(seen, oracle=oracle), Assumptions())
        except Mismatch:
            return (WRONG_ORACLE,)
        return ()

    def _verdict(self, assumed: Assumptions) -> Mismatch | tuple[str, ...]:
        if assumed not in self._verdicts:
            try:
                self._verdicts[assumed] = _caveats(self._demonstration, assumed)
            except Mismatch as reason:
                self._verdicts[assumed] = reason
        return self._verdicts[assumed]
