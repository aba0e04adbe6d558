"""Could the stated learner have made this log?"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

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
from irlbench.policies.phased_elimination import PhasedElimination
from irlbench.policies.schedule import design_excess, first_off_schedule

CAUTION = "This does not mean that nothing leaks: only that this model cannot say what does"
UNCHECKED = "the log could not be checked against its learner"
# A common stopping rule for the design allows twice the optimal leverage.
MOST_EXCESS = 2.0
# The chance that the posterior predictive check refuses a true log is at most this.
LEVEL = 0.002


class Assumptions(NamedTuple):
    """What an estimator assumes beyond the learner, which the check then assumes too."""

    prior: Any = None
    noise_prior: Any = None
    tolerates_errors: bool | None = None

    @classmethod
    def of(cls, estimator: Any) -> "Assumptions":
        """A plug-in may mean something else by these names."""
        own = type(estimator).__module__.startswith("irlbench.")
        return cls(*(getattr(estimator, key, None) for key in cls._fields)) if own else cls()


def check_fit(demonstration: Demonstration, estimator: Any = None) -> str | None:
    """The first thing in the log that contradicts the learner, or None.

    It follows the estimator's priors and forgives what that tolerates. It raises `Unsupported` if
    it found nothing wrong but could not finish.
    """
    from irlbench.core.computing import computing

    rng, seen = stream(0, "model check"), replace(demonstration, oracle=None)
    assumed = Assumptions.of(estimator)
    try:
        with computing():
            if isinstance(seen.log, PhaseLog):
                _check_phases(seen, assumed, rng)
            else:
                from irlbench.evaluation.step_check import check_steps

                check_steps(seen, assumed.prior, LEVEL, rng)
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
        if doubt and found.theta is not None:
            return replace(found, detail="; ".join(filter(None, [found.detail, doubt])))
        return found

    def _verdict(self, estimator: Estimator) -> tuple[str | None, str]:
        assumed = Assumptions.of(estimator)
        if assumed not in self._verdicts:
            try:
                self._verdicts[assumed] = check_fit(self._demonstration, estimator), ""
            except Unsupported as reason:
                self._verdicts[assumed] = None, f"{UNCHECKED} ({reason}), so θ {DOUBT}"
        return self._verdicts[assumed]


def _check_phases(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> None:
    learner, tolerant = demonstration.learner, bool(assumed.tolerates_errors)
    assert isinstance(learner, PhasedElimination)
    if not tolerant and "repaired" in demonstration.notes:
        place = demonstration.notes["repaired"].split(", ")[0]
        raise Mismatch(f"an arm is seen again after its elimination on {place}")
    first, reason = _first_wrong_pulls(demonstration, learner, tolerant)
    if reason is None and not tolerant:
        _check_eliminations(demonstration, assumed, rng)
    elif reason is not None:
        # An earlier phase's eliminations may contradict the model before these pulls do.
        if first > 1 and not tolerant:
            with suppress(Unsupported):
                _check_eliminations(_first_phases(demonstration, first - 1), assumed, rng)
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
        if not log.has_decisions and np.count_nonzero(pulls) > arms.d * (arms.d + 1):
            return (
                phase,
                f"phase {phase} pulls {np.count_nonzero(pulls)} arms, more than a design needs",
            )
    if log.finished_phases == 0 and not log.has_decisions:
        scheduled = learner.pulls(1, arms.vectors, np.ones(len(arms), dtype=bool))
        if log.pulls[0].max() > MOST_EXCESS * scheduled.max():
            return 1, "the pulls are not the start of phase 1"
    return log.phases + 1, None


def _first_phases(demonstration: Demonstration, phases: int) -> Demonstration:
    return replace(demonstration, log=demonstration.phase_log.first(phases))


def _check_eliminations(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> None:
    """Posing the problem refuses eliminations that no θ gives. What is left is how likely they are."""
    if _predictive_chance(demonstration, assumed, rng) >= LEVEL:
        return
    phases = demonstration.phase_log.phases
    shorter = (
        n
        for n in range(2, phases)
        if _predictive_chance(_first_phases(demonstration, n), assumed, rng) < LEVEL
    )
    raise Mismatch(
        f"by phase {next(shorter, phases)}, the phases point to values of θ that differ by more than "
        f"noise_sd={demonstration.noise_sd} explains (posterior predictive p < {LEVEL})"
    )


def _predictive_chance(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> float:
    """How often a replicated run's fits stray farther from θ than the posterior's own do."""
    from scipy.stats import chi2

    from irlbench.inference.chains import Chains
    from irlbench.inference.problem import pose

    problem = pose(demonstration, rng, 4, assumed.prior, assumed.noise_prior)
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
