"""The model check: could this learner have made this log? Each route has its own."""

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, NoLikelihood
from irlbench.inference.checks.choices import check_choices
from irlbench.inference.checks.decisions import check_decisions, check_fixed_pulls, has_fixed_pulls
from irlbench.inference.checks.phases import check_phases
from irlbench.inference.checks.replays import check_replays
from irlbench.inference.plan import plan
from irlbench.learners.stepwise.maximiser import Maximiser, RewardLearner
from irlbench.likelihoods.own import own_likelihood


def check(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> tuple[str, ...]:
    """Raise `Mismatch`, or `Unsupported` if it cannot tell. Return remarks on its reach."""
    if isinstance(learner := demonstration.learner, Maximiser) and not isinstance(
        learner, RewardLearner
    ):
        return ("it describes the choices by a softmax, and assumes no rule that could be checked",)
    route = plan(demonstration, Effort(exact_rounds=0, checking=True))[0].route
    try:
        if has_fixed_pulls(demonstration):
            remarks = check_fixed_pulls(demonstration, rng)
            # Only its stop is left, which unknown settings could put anywhere.
            if demonstration.shows_stop and not (demonstration.unknown or remarks):
                check_replays(demonstration, assumed, rng)
            return remarks
        if route == "ep" and isinstance(demonstration.learner, Maximiser):
            return check_choices(demonstration, assumed, rng)
        if route != "abc" and own_likelihood(demonstration) is None:
            own = check_phases if demonstration.learner.in_phases else check_decisions
            return own(demonstration, assumed, rng) or ()
    except NoLikelihood:
        pass
    return check_replays(demonstration, assumed, rng)
