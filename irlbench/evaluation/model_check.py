"""Could the stated learner have made this log?"""

from collections.abc import Sequence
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
WRONG_ORACLE = (
    "the log contradicts the stated best arm or its mean; correct them, or leave them out"
)
# What a sampler finds only strained in a simulated trial refutes the statements of a recorded log.
REFUTING = ("prior_conflict", "unlikely_noise")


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
    """Check each recorded log of a model under a prior as wide as the model's. Returns the remarks.

    Raises `Mismatch`, with the name of the site.
    """
    from irlbench.core.computing import computing
    from irlbench.inference.outline import outline

    remarks: list[str] = []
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
                found = _remarks(log.observation.with_settings(log.typical), assumed)
            except Mismatch as reason:
                raise Mismatch(f"at the site {name!r}, {reason}") from reason
            label = f"{name}: " if len(logs) > 1 else ""
            remarks += [Caveat.of(x, label) if isinstance(x, Caveat) else label + x for x in found]
    return tuple(remarks)


def _check(demonstration: Demonstration, assumed: Assumptions) -> tuple[str, ...]:
    """Raises `Mismatch` or `Unsupported`, or returns the remarks of a check that passed."""
    from irlbench.core.computing import computing
    from irlbench.inference.averaging import likeliest
    from irlbench.inference.checks import check

    if assumed.model is not None:
        return check_model(partial(assumed.model, demonstration))
    gaps = [each for each in demonstration.caveats if Caveat.of(each).code == "lost_rounds"]
    # A tolerant estimator judges the log itself.
    if assumed.ignores_learner or assumed.tolerates_errors:
        return tuple(each for each in demonstration.caveats if each not in gaps)
    if gaps:
        raise Mismatch(gaps[0])
    rng = stream(0, "model check")
    with computing():
        demonstration = likeliest(demonstration, assumed.prior)
        return (*demonstration.caveats, *check(demonstration, assumed, rng))


def _remarks(demonstration: Demonstration, assumed: Assumptions) -> tuple[str, ...]:
    try:
        return _check(replace(demonstration, oracle=None), assumed)
    except Unsupported as reason:
        return (
            Caveat("unchecked", f"the log could not be checked against its learner ({reason})"),
        )


def judged(estimate: Estimate, remarks: tuple[str, ...]) -> Estimate:
    """Give an estimate from recorded logs the status that its caveats and the check's remarks earn."""
    for warning in estimate.warnings:
        if Caveat.of(warning).code in REFUTING:
            return estimate.rejected(warning)
    for remark in remarks:
        if not isinstance(remark, Caveat):
            estimate = estimate.noting(remark)
        elif remark.code == "unchecked":
            estimate = estimate.unconverged(remark)
        else:
            estimate = estimate.warning(remark)
    return estimate


def _wide_prior(demonstration: Demonstration) -> str:
    spreads = WIDE * max(demonstration.noise_sd, 1.0) / np.minimum(demonstration.arms.units, 1)
    return f"Normal(0, {spreads.tolist()})"


def next_steps(learner: Learner, tolerant: bool, retry: Sequence[str] = ()) -> dict[str, str]:
    """After a mismatch: the keys that are worth a try, and when."""
    steps = {" ".join(retry): "that statement was a guess"} if retry else {}
    if not (tolerant or retry):
        steps["estimator=tolerant"] = "rows may be wrong or missing, at the start too"
    if learner.in_phases:
        steps.setdefault("noise_sd=unknown", "the noise may be larger")
        if learner.family not in ("", learner.name):
            steps[f"demonstrator={learner.family}"] = "its schedule, rule or thresholds may differ"
    elif not learner.is_a_list:
        steps["demonstrator=auto"] = "the learner or its settings may differ"
    return steps


def _advice(demonstration: Demonstration, assumed: Assumptions, retry: Sequence[str] = ()) -> str:
    learner = demonstration.learner
    steps = next_steps(learner, assumed.tolerates_errors, retry)
    if not demonstration.states("noise_sd"):
        steps.pop("noise_sd=unknown", None)
    free = "softmax" if learner.in_phases else "logit"
    tries = [f"{key}, if {when}" for key, when in steps.items()]
    return "Try " + "; or ".join([*tries, f"estimator={free}, which assumes no learner"])


def _cautioned(
    reason: str, demonstration: Demonstration, assumed: Assumptions, retry: Sequence[str] = ()
) -> str:
    return (
        f"{reason}. This does not mean that nothing leaks: only that this model (demonstrator="
        f"{demonstration.learner.name}) cannot say what does. {_advice(demonstration, assumed, retry)}"
    )


class Checked:
    """Applies estimators to one demonstration. A user's log is checked first, once for each model."""

    def __init__(self, demonstration: Demonstration, oracle: Oracle | None):
        self._demonstration, self._oracle = demonstration, oracle
        self._verdicts: dict[Assumptions, Mismatch | tuple[str, ...]] = {}

    def estimate(self, estimator: Estimator, rng: np.random.Generator) -> Estimate:
        """A recorded log is refused if it contradicts anything that was stated."""
        demonstration = self._demonstration
        assumed = Assumptions.of(estimator)
        verdict = self._verdict(assumed._replace(doubts=False)) if demonstration.recorded else ()
        if isinstance(verdict, Mismatch) and not hasattr(estimator, "assumptions"):
            # It has no prior, so only what no θ of any size explains can count against it.
            wider = self._verdict(Assumptions(_wide_prior(demonstration)))
            verdict = verdict if isinstance(wider, Mismatch) else wider
        if isinstance(verdict, Mismatch) and assumed.doubts and assumed.model is None:
            from irlbench.evaluation.doubt import blamed

            found = blamed(str(verdict), demonstration, assumed)
        elif isinstance(verdict, Mismatch):
            found = Estimate(None).rejected(str(verdict))
        elif getattr(estimator, "sees", None) == "oracle" and self._contradicts_oracle:
            return Estimate(None).rejected(WRONG_ORACLE)
        else:
            found = apply_estimator(estimator, demonstration, self._oracle, rng)
            if demonstration.recorded and found.theta is not None:
                found = self._judged(found, assumed, verdict)
        if found.status == "mismatch":
            return replace(
                found, detail=_cautioned(found.detail, demonstration, assumed, found.retry)
            )
        return found

    def _judged(self, found: Estimate, assumed: Assumptions, remarks: tuple[str, ...]) -> Estimate:
        if found.status == "unconverged" and not assumed.ignores_learner:
            advice = _advice(self._demonstration, assumed)
            found = found.noting(f"the log may not be as it is stated. {advice}")
        if assumed.doubts:
            from irlbench.evaluation.doubt import doubted, doubted_of_sessions

            judge = doubted_of_sessions if self._demonstration.sessions else doubted
            found = judge(found, assumed, self._demonstration)
        if found.theta is None:
            return found
        if assumed.ignores_learner:  # It rests on no statement that the log could refute.
            return found.warning(*remarks)
        learner = self._demonstration.learner
        if not (found.rests_on or learner.fixing_scale(self._demonstration)):
            found = found.noting(learner.length_needs(self._demonstration))
        return judged(found, remarks)

    @cached_property
    def _contradicts_oracle(self) -> bool:
        oracle, seen = self._oracle or self._demonstration.oracle, self._demonstration
        if oracle is None or not (seen.recorded and seen.learner.in_phases):
            return False
        try:
            with suppress(Unsupported):
                _check(replace(seen, oracle=oracle), Assumptions())
        except Mismatch:
            return True
        return False

    def _verdict(self, assumed: Assumptions) -> Mismatch | tuple[str, ...]:
        if assumed not in self._verdicts:
            try:
                self._verdicts[assumed] = _remarks(self._demonstration, assumed)
            except Mismatch as reason:
                self._verdicts[assumed] = reason
        return self._verdicts[assumed]
