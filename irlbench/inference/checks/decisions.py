"""The model check for decisions on fixed arms that follow from a rule."""

from dataclasses import replace
from typing import Any

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Mismatch, StepLog
from irlbench.inference.compare import Candidate, compare
from irlbench.inference.plain_model import PlainModel, needs_more_noise, too_unlikely
from irlbench.learners.stepwise.base import StepLearner
from irlbench.learners.xy_static import StaticDesign
from irlbench.likelihoods.checkpoints.selection import checkpoints, checkpoints_at

# Checks that look at every round end here.
ROUNDS_CHECKED = 200_000
# Pulls are held to their leaders and challengers this many at a time.
STRETCH = 5000


def check_decisions(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> tuple[str, ...]:
    """Each pull must be that of its pair, and the decisions must need no more noise than is stated."""
    log, has_pairs = demonstration.step_log, demonstration.step_log.pairs is not None
    end = min(log.rounds, ROUNDS_CHECKED) if has_pairs else 0
    for start in range(len(demonstration.arms), end, STRETCH):
        checkpoints_at(demonstration, np.arange(start, min(start + STRETCH, end))).possible_pairs()
    if demonstration.learner.shows_pairs and demonstration.unknown:
        _check_fitted_walls(demonstration, assumed, rng)
    elif needs_more_noise(demonstration, assumed, rng):
        reason = too_unlikely(demonstration.noise_sd)
        raise Mismatch(f"the decisions up to round {log.rounds} need {reason}")
    return unchecked_rounds(log, ROUNDS_CHECKED) if has_pairs else ()


def _check_fitted_walls(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> None:
    """Some rewards must explain a search whose radius is unknown, with that radius as it is fitted."""
    # The stop is left out, since it would pin the radius more closely than the fit does.
    seen = replace(demonstration, unstated=demonstration.unstated | {"epsilon"})
    checkpoints(seen, Effort().checkpoints)  # It must open with each arm in turn.
    for fitted in compare([Candidate(seen, assumed)], rng):
        held = seen.with_settings({key: fitted.medians[key] for key in seen.unknown})
        PlainModel.of(held, assumed).likelihood(Effort(cautious=True, checking=True))


def has_fixed_pulls(demonstration: Demonstration) -> bool:
    """Whether no reward can change the learner's pulls."""
    learner = demonstration.learner
    return isinstance(learner, StepLearner) and isinstance(learner.make_rule(), StaticDesign)


def check_fixed_pulls(demonstration: Demonstration, rng: np.random.Generator) -> tuple[str, ...]:
    """Compare the pulls with those of any run, and their number with the most that any θ allows."""
    log, vectors = demonstration.step_log, demonstration.arms.vectors
    learner: Any = demonstration.learner
    # With ε = 0 and equal arms it would all but never stop, and its pulls depend on neither.
    endless = replace(learner, epsilon=0, horizon=min(log.rounds, ROUNDS_CHECKED))
    expected = endless.play(vectors, np.zeros(vectors.shape[1]), 1.0, rng).log
    wrong = np.flatnonzero(expected.pulled != log.pulled[: expected.rounds])
    if len(wrong):
        raise Mismatch(f"{learner.name} would not make the pull of round {wrong[0] + 1}")
    if not demonstration.unknown and log.rounds > len(vectors):
        rule, counts = learner.make_rule(), log.first(log.rounds - 1).counts
        setup = rule.setup(vectors, demonstration.noise_sd)
        if rule.widths(setup, rule.gram(vectors, counts)).max() <= learner.epsilon:
            raise Mismatch(
                f"with noise_sd={demonstration.noise_sd:g} and epsilon={learner.epsilon:g}, "
                f"{learner.name} would have stopped before round {log.rounds}, whatever θ is"
            )
    return unchecked_rounds(log, ROUNDS_CHECKED)


def unchecked_rounds(log: StepLog, checked: int) -> tuple[str, ...]:
    """Give the remark of a check that ended before the log did."""
    if log.rounds <= checked:
        return ()
    return (f"only the first {checked:,} of {log.rounds:,} pulls were checked one by one",)
