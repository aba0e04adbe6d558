"""Could the stated learner have made this log?"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from irlbench.core import (
    Demonstration,
    Estimate,
    Estimator,
    Mismatch,
    Oracle,
    PhaseLog,
    Unsupported,
)
from irlbench.core.estimate import DOUBT, apply_estimator
from irlbench.core.streams import stream
from irlbench.evaluation.assumptions import Assumptions

UNCHECKED = "the log could not be checked against its learner"
WRONG_ORACLE = f"the log contradicts the stated best arm or its mean, so θ {DOUBT}"


def check_fit(demonstration: Demonstration, estimator: Any = None) -> str | None:
    """The first thing in the log that contradicts the learner, or None.

    It follows the estimator's priors and forgives what that tolerates. It raises `Unsupported` if
    it found nothing wrong but could not finish.
    """
    reason = _contradiction(replace(demonstration, oracle=None), Assumptions.of(estimator))
    return reason and _cautioned(reason, demonstration)


def _contradiction(demonstration: Demonstration, assumed: Assumptions) -> str | None:
    from irlbench.core.computing import computing
    from irlbench.evaluation.phase_check import check_phases
    from irlbench.evaluation.step_check import check_steps

    check = check_phases if isinstance(demonstration.log, PhaseLog) else check_steps
    try:
        with computing():
            check(demonstration, assumed, stream(0, "model check"))
    except Mismatch as reason:
        return str(reason)
    return None


def _cautioned(reason: str, demonstration: Demonstration) -> str:
    return (
        f"{reason}. This does not mean that nothing leaks: only that this model "
        f"(demonstrator={demonstration.learner.name}) cannot say what does"
    )


class Checked:
    """Applies estimators to one demonstration. A user's log is checked first, once for each model."""

    def __init__(self, demonstration: Demonstration, oracle: Oracle | None):
        self._demonstration, self._oracle = demonstration, oracle
        self._verdicts: dict[Assumptions, tuple[str | None, str]] = {}

    def estimate(self, estimator: Estimator, rng: np.random.Generator) -> Estimate:
        contradiction, doubt = (
            self._verdict(estimator) if self._demonstration.recorded else (None, "")
        )
        if contradiction is not None:
            return Estimate(None, status="mismatch", detail=contradiction)
        found = apply_estimator(estimator, self._demonstration, self._oracle, rng)
        if found.status == "mismatch":
            return replace(found, detail=_cautioned(found.detail, self._demonstration))
        if found.theta is None:
            return found
        told = self._demonstration.recorded and getattr(estimator, "sees", None) == "oracle"
        return found.noting(doubt or (self._oracle_doubt if told else ""))

    @cached_property
    def _oracle_doubt(self) -> str:
        """Only a warning, since a mean that was merely rounded can fail too."""
        oracle = self._oracle or self._demonstration.oracle
        if oracle is None or not isinstance(self._demonstration.log, PhaseLog):
            return ""
        with suppress(Unsupported):
            if _contradiction(replace(self._demonstration, oracle=oracle), Assumptions()):
                return WRONG_ORACLE
        return ""

    def _verdict(self, estimator: Estimator) -> tuple[str | None, str]:
        assumed = Assumptions.of(estimator)
        if assumed not in self._verdicts:
            try:
                self._verdicts[assumed] = check_fit(self._demonstration, estimator), ""
            except Unsupported as reason:
                self._verdicts[assumed] = None, f"{UNCHECKED} ({reason}), so θ {DOUBT}"
        return self._verdicts[assumed]
