"""Could the stated learner have made this log?"""

from dataclasses import replace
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

CAUTION = "This does not mean that nothing leaks: only that this model cannot say what does"
UNCHECKED = "the log could not be checked against its learner"


def check_fit(demonstration: Demonstration, estimator: Any = None) -> str | None:
    """The first thing in the log that contradicts the learner, or None.

    It follows the estimator's priors and forgives what that tolerates. It raises `Unsupported` if
    it found nothing wrong but could not finish.
    """
    from irlbench.core.computing import computing
    from irlbench.evaluation.phase_check import check_phases
    from irlbench.evaluation.step_check import check_steps

    rng, seen = stream(0, "model check"), replace(demonstration, oracle=None)
    check = check_phases if isinstance(seen.log, PhaseLog) else check_steps
    try:
        with computing():
            check(seen, Assumptions.of(estimator), rng)
    except Mismatch as reason:
        return f"{reason}. {CAUTION}"
    return None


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
            return replace(found, detail=f"{found.detail}. {CAUTION}")
        return found if found.theta is None else found.noting(doubt)

    def _verdict(self, estimator: Estimator) -> tuple[str | None, str]:
        assumed = Assumptions.of(estimator)
        if assumed not in self._verdicts:
            try:
                self._verdicts[assumed] = check_fit(self._demonstration, estimator), ""
            except Unsupported as reason:
                self._verdicts[assumed] = None, f"{UNCHECKED} ({reason}), so θ {DOUBT}"
        return self._verdicts[assumed]
