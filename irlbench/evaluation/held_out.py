"""A check of an audit that needs no truth: does a fit foretell choices that it has not seen?"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from irlbench.core import Demonstration, Estimate

HELD_OUT, LEAST_ROUNDS = 0.2, 50


def held_out_scores(
    demonstration: Demonstration, estimate: Callable[[Demonstration], Estimate]
) -> dict[str, float]:
    """Fit the log without its end, and predict that each choice there is the offer of the highest mean.

    `predicts_chance` names the arm that was chosen most before the end, of those on offer.
    """
    if not demonstration.learner.maximises or demonstration.log.rounds < LEAST_ROUNDS:
        return {}
    log, vectors = demonstration.step_log, demonstration.arms.vectors
    count = round((1 - HELD_OUT) * log.rounds)
    start, end = log.take(slice(count)), log.take(slice(count, None))
    # The shared settings must not see the end either.
    is_own = [np.array_equal(x.log.pulled, log.pulled) for x in demonstration.sessions]
    sessions = tuple(
        x._replace(log=x.log.take(slice(count))) if own else x
        for x, own in zip(demonstration.sessions, is_own, strict=True)
    )
    found = estimate(replace(demonstration, log=start, peers=(), sessions=sessions))
    if found.status != "ok" or found.theta is None:
        return {}
    if end.offers is None:
        scores = np.array([vectors @ found.theta, start.counts])
    else:
        own = end.offers.vectors @ found.theta, start.counts[end.offers.arms]
        scores = np.where(end.offers.arms >= 0, own, -np.inf)
    shares = (float(np.mean(np.argmax(x, axis=-1) == end.slots)) for x in scores)
    return dict(zip(("predicts", "predicts_chance"), shares, strict=True))
