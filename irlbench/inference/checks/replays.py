"""The model check for a learner that has none of its own: the log against replays."""

from typing import cast

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Mismatch, StepLog, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.core.demonstration import settings_of
from irlbench.inference.abc import replays
from irlbench.inference.estimates import Budget
from irlbench.inference.fit import fit

MOST_ROUNDS = 200_000
REPLAYS = 200
SPANS = 4
WEAK = "the log was checked by replays alone"


def check_replays(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> tuple[str, ...]:
    """The log must be no stranger among replays from its own posterior than the strangest of them."""
    log, learner = demonstration.step_log, demonstration.learner
    if log.rounds > MOST_ROUNDS:
        raise Unsupported("it is too long to replay")
    if assumed.sampled and assumed.noise_prior is None:
        raise Unsupported(f"replays need a known {assumed.sampled[0]}")
    found = fit(demonstration, assumed, Budget(), Effort(exact_rounds=0), rng)
    if found.posterior is None:
        raise Unsupported(found.detail)
    ends = np.geomspace(1, log.rounds, SPANS + 2)[2:].round().astype(int)
    rows = rng.choice(len(found.posterior.theta), REPLAYS)
    drawn = found.posterior.draws.keys() & settings_of(learner).keys()
    settings = {key: found.posterior.draws[key].ravel()[rows] for key in drawn}
    logs = [log, *replays(demonstration, found.posterior.theta[rows], settings, rng)]
    summaries = np.array([_summaries(cast(StepLog, each), ends) for each in logs])
    squares = (summaries - summaries.mean(axis=0)) ** 2
    strangeness = squares.sum(axis=2)
    # Every log is scored alike, so a true one comes out strangest once in REPLAYS + 1 at most.
    excess = np.stack([strangeness, squares[..., -1]], axis=2)
    excess = (excess - excess.mean(axis=0)) / (excess.std(axis=0) + 1e-12)
    strange = np.flatnonzero(excess[0].max(axis=1) > excess[1:].max())
    if len(strange):
        raise Mismatch(
            f"the pulls up to round {ends[strange[0]]} are unlike all {REPLAYS} replays of {learner.name}"
        )
    return (WEAK,)


def _summaries(log: StepLog, ends: Ints) -> Floats:
    """For each span: the root shares of the pulls, the span's length, and how often the arm changed."""
    rows = []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        part = log.pulled[start:end]
        shares = np.bincount(part, minlength=log.n_arms) / max(len(part), 1)
        changes = np.count_nonzero(np.diff(part)) / max(len(part), 1)
        rows.append([*np.sqrt(shares), len(part) / max(end - start, 1), changes])
    return np.array(rows)
