"""The model check for a log of an elimination learner."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from irlbench.core import Assumptions, Demonstration, Mismatch, Unsupported
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.inference.plain_model import needs_more_noise, too_unlikely
from irlbench.learners.phased_elimination.rule import EliminationRule
from irlbench.learners.phased_elimination.schedule import design_excess, first_off_schedule

# A common stopping rule for the design allows twice the optimal leverage.
MOST_EXCESS = 2.0


def check_phases(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> None:
    """Raises `Mismatch`, for the first phase that contradicts the learner."""
    if "repaired" in demonstration.notes:
        place = demonstration.notes["repaired"].split(", ")[0]
        raise Mismatch(f"an arm is seen again after its elimination on {place}")
    learner, first, reason = demonstration.learner, 0, None
    # The posterior needs no schedule. But pulls that are off the named one show another learner.
    if isinstance(learner, EliminationRule):
        first, reason = _wrong_pulls(demonstration, learner)
    if reason is None:
        _check_eliminations(demonstration, assumed, rng)
        return
    # An earlier phase's eliminations may contradict the model before these pulls do.
    if first > 1:
        with suppress(Unsupported):
            _check_eliminations(_first_phases(demonstration, first - 1), assumed, rng)
    raise Mismatch(reason)


def wrong_total(demonstration: Demonstration, learner: EliminationRule, phase: int) -> str:
    """Say how the pulls of this phase differ in number from the schedule's."""
    total, arms = demonstration.phase_log.pulls[phase - 1].sum(), demonstration.arms
    return (
        f"phase {phase} has {total:,} pulls, where the schedule with ι = {learner.iota:.3g} "
        f"and δ = {learner.delta:.3g} asks for {learner.budget(phase, len(arms), arms.d):,.0f}"
    )


def _wrong_pulls(demonstration: Demonstration, learner: EliminationRule) -> tuple[int, str | None]:
    """Give the first phase whose pulls are not this learner's, and the reason, or None for it."""
    log, arms = demonstration.phase_log, demonstration.arms
    off_schedule = first_off_schedule(log, arms, learner)
    if log.has_decisions and (fallen := ((log.pulls > 0) & ~log.active).any(axis=1)).any():
        return int(fallen.argmax()) + 1, f"phase {fallen.argmax() + 1} pulls an eliminated arm"
    # Only a list of eliminations, or later phases on fewer arms, tell a dense design from chance.
    supports = np.count_nonzero(log.pulls[: max(log.finished_phases, 1)], axis=1)
    may_be_dense = log.has_decisions or 2 * supports[-1] <= supports.max()
    for phase, pulls in enumerate(log.pulls, 1):
        if phase == off_schedule:
            return phase, wrong_total(demonstration, learner, phase)
        # With no sure list of survivors, those that are pulled later stand for them.
        active = (
            log.active[phase - 1]
            if log.has_decisions
            else (log.pulls[phase - 1 :].sum(axis=0) > 0) | (phase == 1)
        )
        if phase <= log.finished_phases and _is_poor(learner, phase, arms.ordinary, active, pulls):
            return phase, f"the pulls of phase {phase} are far from a G-optimal design on its arms"
        if (
            not may_be_dense
            and np.count_nonzero(pulls) > arms.d * (arms.d + 1)
            and np.count_nonzero(learner.pulls(phase, arms.vectors, active))
            <= arms.d * (arms.d + 1)
        ):
            return (
                phase,
                f"phase {phase} pulls {np.count_nonzero(pulls)} arms, more than a design needs; "
                "if the designs were dense, supply the eliminations",
            )
    if log.finished_phases == 0 and not log.has_decisions:
        scheduled = learner.pulls(1, arms.vectors, np.ones(len(arms), dtype=bool))
        if log.pulls[0].max() > MOST_EXCESS * scheduled.max():
            return 1, "the pulls are not the start of phase 1"
    return log.phases + 1, None


def _is_poor(
    learner: EliminationRule, phase: int, vectors: Floats, active: Bools, pulls: Ints
) -> bool:
    """Whether these pulls are a much worse design than the learner's own."""
    excess = design_excess(vectors[active], pulls[active])
    if excess <= MOST_EXCESS:
        return False
    own = learner.pulls(phase, vectors, active)
    return excess > MOST_EXCESS * design_excess(vectors[active], own[active])


def _first_phases(demonstration: Demonstration, phases: int) -> Demonstration:
    return replace(demonstration, log=demonstration.phase_log.first(phases))


def _check_eliminations(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> None:
    """The likelihood refuses eliminations that no θ gives. What is left is how likely they are."""
    if not needs_more_noise(demonstration, assumed, rng):
        return
    phases = demonstration.phase_log.phases
    shorter = (
        n
        for n in range(2, phases)
        if needs_more_noise(_first_phases(demonstration, n), assumed, rng)
    )
    raise Mismatch(
        f"the eliminations up to phase {next(shorter, phases)} need {too_unlikely(demonstration.noise_sd)}"
    )
