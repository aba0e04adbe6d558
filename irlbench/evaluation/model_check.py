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
from irlbench.core.estimate import apply_estimator
from irlbench.core.streams import stream
from irlbench.policies.phased_elimination import PhasedElimination
from irlbench.policies.schedule import design_excess, first_off_schedule

CAUTION = "This does not mean that nothing leaks: only that this model cannot say what does"
# A common stopping rule for the design allows twice the optimal leverage.
MOST_EXCESS = 2.0
# The chance that the posterior predictive check refuses a true log is at most this.
LEVEL = 0.002


def check_fit(demonstration: Demonstration, estimator: Any = None) -> str | None:
    """The first thing in the log that contradicts the learner, or None.

    The check follows the estimator's priors, and forgives what the estimator tolerates.
    """
    from irlbench.core.computing import computing

    rng, seen = stream(0, "model check"), replace(demonstration, oracle=None)
    try:
        with computing():
            if isinstance(seen.log, PhaseLog):
                _check_phases(seen, estimator, rng)
            else:
                from irlbench.evaluation.step_check import check_steps

                check_steps(seen, getattr(estimator, "prior", None), LEVEL, rng)
    except Mismatch as reason:
        return f"{reason}. {CAUTION}"
    return None


class Checked:
    """Applies estimators to one demonstration. A user's log is checked first, once for each model."""

    def __init__(self, demonstration: Demonstration, oracle: Oracle | None):
        self._demonstration, self._oracle = demonstration, oracle
        self._verdicts: dict[Any, str | None] = {}

    def estimate(self, estimator: Estimator, rng: np.random.Generator) -> Estimate:
        if self._demonstration.recorded:
            model = tuple(
                getattr(estimator, key, None)
                for key in ("prior", "noise_prior", "tolerates_errors")
            )
            if model not in self._verdicts:
                self._verdicts[model] = check_fit(self._demonstration, estimator)
            if (reason := self._verdicts[model]) is not None:
                return Estimate(None, status="mismatch", detail=reason)
        found = apply_estimator(estimator, self._demonstration, self._oracle, rng)
        return (
            replace(found, detail=f"{found.detail}. {CAUTION}")
            if found.status == "mismatch"
            else found
        )


def _check_phases(demonstration: Demonstration, estimator: Any, rng: np.random.Generator) -> None:
    log, learner, tolerant = (
        demonstration.phase_log,
        demonstration.learner,
        getattr(estimator, "tolerates_errors", False),
    )
    assert isinstance(learner, PhasedElimination)
    if not tolerant and "repaired" in demonstration.notes:
        raise Mismatch(
            f"an arm is seen again after its elimination on {demonstration.notes['repaired'].split(', ')[0]}"
        )
    first, reason = _first_wrong_pulls(demonstration, learner, tolerant)
    if not tolerant and first > 1:
        # An earlier phase's eliminations may contradict the model before these pulls do.
        try:
            _check_eliminations(
                demonstration if reason is None else _first_phases(demonstration, first - 1),
                estimator,
                rng,
            )
        except Unsupported:
            if log.has_decisions:
                raise
    if reason is not None:
        raise Mismatch(reason)


def _first_wrong_pulls(
    demonstration: Demonstration, learner: PhasedElimination, tolerant: bool
) -> tuple[int, str | None]:
    log, arms = demonstration.phase_log, demonstration.arms
    off_schedule = first_off_schedule(log, arms, learner)
    for phase, pulls in enumerate(log.pulls, 1):
        if phase == off_schedule:
            budget = learner.budget(phase, len(arms), arms.d)
            return phase, (
                f"phase {phase} has {pulls.sum():,} pulls, where the schedule with ι = {learner.iota:.3g} "
                f"and δ = {learner.delta:.3g} asks for {budget:,.0f}"
            )
        # With no sure list of survivors, those that are pulled later stand for them.
        active = (
            log.active[phase - 1]
            if log.has_decisions and not tolerant
            else log.pulls[phase - 1 :].any(axis=0) | (phase == 1)
        )
        if (
            phase <= log.finished_phases
            and design_excess(arms.vectors[active], pulls[active]) > MOST_EXCESS
        ):
            return phase, f"the pulls of phase {phase} are far from a G-optimal design on its arms"
    if log.finished_phases == 0 and not log.has_decisions:
        scheduled = learner.pulls(1, arms.vectors, np.ones(len(arms), dtype=bool))
        if (
            np.count_nonzero(log.pulls[0]) > arms.d * (arms.d + 1)
            or log.pulls[0].max() > MOST_EXCESS * scheduled.max()
        ):
            return 1, "the pulls are not the start of phase 1"
    return log.phases + 1, None


def _first_phases(demonstration: Demonstration, phases: int) -> Demonstration:
    return replace(demonstration, log=demonstration.phase_log.first(phases))


def _check_eliminations(
    demonstration: Demonstration, estimator: Any, rng: np.random.Generator
) -> None:
    """Posing the problem refuses eliminations that no θ gives. What is left is how likely they are."""
    if _predictive_chance(demonstration, estimator, rng) >= LEVEL:
        return
    phases = demonstration.phase_log.phases
    shorter = (
        n
        for n in range(2, phases)
        if _predictive_chance(_first_phases(demonstration, n), estimator, rng) < LEVEL
    )
    raise Mismatch(
        f"by phase {next(shorter, phases)}, the phases point to values of θ that differ by more than "
        f"noise_sd={demonstration.noise_sd} explains (posterior predictive p < {LEVEL})"
    )


def _predictive_chance(
    demonstration: Demonstration, estimator: Any, rng: np.random.Generator
) -> float:
    """How often a replicated run's fits stray farther from θ than the posterior's own do."""
    from scipy.stats import chi2

    from irlbench.inference.chains import Chains
    from irlbench.inference.problem import pose

    problem = pose(
        demonstration,
        rng,
        4,
        getattr(estimator, "prior", None),
        getattr(estimator, "noise_prior", None),
    )
    chains = Chains(problem, rng)
    chains.warm_up()
    draws, error = chains.run(25), problem.evidence.error
    residuals = draws["z"] - np.einsum("cni,lij->cnlj", draws["theta"], problem.evidence.axes)
    strain = ((residuals[..., error > 0] / error[error > 0]) ** 2).sum(axis=-1)
    return float(
        chi2.sf(
            strain / draws.get("noise_sd", problem.noise_sd) ** 2, max((error > 0).sum(), 1)
        ).mean()
    )
