"""The model check for a learner that has none of its own: the log against replays."""

from typing import cast

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Mismatch, StepLog, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.core.caveats import Caveat
from irlbench.inference.estimates import Budget
from irlbench.inference.fit import fit

MOST_ROUNDS = 200_000
REPLAYS = 200
SPANS = 4
WEAK = Caveat(
    "weak_check", "the log was checked by replays alone, which many a wrong log passes too"
)


def check_replays(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> tuple[str, ...]:
    """The log must be no stranger among replays from its own posterior than the strangest of them."""
    log, vectors = demonstration.step_log, demonstration.arms.vectors
    if log.rounds > MOST_ROUNDS:
        raise Unsupported("it is too long to replay")
    if unknown := (*assumed.sampled, *demonstration.unknown):
        raise Unsupported(f"replays need a known {unknown[0]}")
    found = fit(demonstration, assumed, Budget(), Effort(exact_rounds=0), rng)
    if found.posterior is None:
        raise Unsupported(found.detail)
    learner = demonstration.learner.lasting_as(log)
    ends = np.geomspace(1, log.rounds, SPANS + 2)[2:].round().astype(int)
    guesses = found.posterior.theta[rng.choice(len(found.posterior.theta), REPLAYS)]
    logs = [
        log,
        *(learner.play(vectors, theta, demonstration.noise_sd, rng).log for theta in guesses),
    ]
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
