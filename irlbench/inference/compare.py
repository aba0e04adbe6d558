"""`compare`: fit a list of candidate models of one log, and weigh them by their evidence."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Mismatch,
    StepLog,
    Unsupported,
)
from irlbench.core.arrays import Floats
from irlbench.inference.estimates import Budget
from irlbench.inference.fit import fit
from irlbench.inference.integration import Hint
from irlbench.likelihoods.chain.limits import round_work

BUDGET = Budget(chains=1, draws=400)
# The multiplications that each of a comparison's hundreds of sweeps may cost, and the rounds that it
# needs for each entry of θ.
MOST_WORK, ROUNDS_PER_ENTRY = 2e9, 10


class Candidate(NamedTuple):
    """A model of the log, with its log prior weight. The search for its settings starts at `guesses`.

    If those are `held`, there is no search, and the evidence compares only with others held alike.
    """

    demonstration: Demonstration
    assumed: Assumptions
    log_prior: float = 0.0
    guesses: Mapping[str, float] = {}
    held: bool = False


class Fitted(NamedTuple):
    """A candidate, with an estimate that has draws and an evidence."""

    candidate: Candidate
    estimate: Estimate

    @property
    def log_weight(self) -> float:
        """The log evidence plus the log prior weight."""
        assert self.estimate.evidence is not None
        return self.estimate.evidence.log + self.candidate.log_prior

    @property
    def log_weight_by_sweeps(self) -> float:
        """The same with no help from particles, which a model that never explores cannot have."""
        assert self.estimate.evidence is not None
        return self.log_weight - self.estimate.evidence.of_particles

    @property
    def draws(self) -> dict[str, Floats]:
        """Those of every site, one a row."""
        assert self.estimate.posterior is not None
        return {key: x[0] for key, x in self.estimate.posterior.draws.items()}

    @property
    def medians(self) -> dict[str, float]:
        """Those of the unknown settings."""
        return {key: float(np.median(x)) for key, x in self.draws.items() if x.ndim == 1}


def compare(
    candidates: Iterable[Candidate],
    rng: np.random.Generator,
    behind: float = np.inf,
    rival: Fitted | None = None,
    rough: bool = True,
) -> list[Fitted]:
    """Fit each candidate, and leave out those that cannot have made the log.

    One that falls so far `behind` the best, or behind the `rival`, is not fitted to the end. The
    evidences must all be of the same choices, since a model gains by each one that it skips. A
    `rough` fit's draws may be too narrow.
    """
    found = [] if rival is None else [rival]
    for candidate in candidates:
        best = max((each.log_weight for each in found), default=-np.inf)
        hint = Hint(candidate.guesses, best - behind - candidate.log_prior, rough, candidate.held)
        with suppress(Mismatch, Unsupported):
            estimate = fit(*candidate[:2], BUDGET, Effort(route="ep"), rng, hint)
            if estimate.evidence is not None:
                found.append(Fitted(candidate, estimate))
    counts = {each.estimate.evidence.rounds for each in found if each.estimate.evidence}
    if len(counts) > 1:
        raise Unsupported(
            f"evidences over {min(counts)} and {max(counts)} rounds cannot be compared"
        )
    return found[rival is not None :]


def probabilities(found: list[Fitted]) -> Floats:
    """Give each candidate's posterior probability."""
    return softmax([each.log_weight for each in found])


def mixture(draws: list[Floats], chances: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw rows from several sets of draws, each with its chance."""
    picks = rng.choice(len(draws), count, p=chances)
    return np.array([draws[pick][rng.integers(len(draws[pick]))] for pick in picks])


def affordable_rounds(demonstration: Demonstration) -> int:
    """Count the rounds on which many candidates can be fitted, or give 0 if they are too few."""
    offers, d, rounds = demonstration.offers, demonstration.arms.d, demonstration.log.rounds
    rounds = max([rounds, *(x.log.rounds for x in demonstration.sessions)])
    slots = len(demonstration.arms) if offers is None else offers.arms.shape[1]
    most = min(int(MOST_WORK / round_work(d, slots, False)), rounds)
    return most if most >= min(rounds, ROUNDS_PER_ENTRY * d) else 0


def choices_alone(demonstration: Demonstration, rounds: int) -> Demonstration:
    """Keep the log's first rounds, without their propensities, to which each model gives its own measure."""

    def start(log: StepLog) -> StepLog:
        return replace(log.first(rounds), propensities=None)

    sessions = tuple(x._replace(log=start(x.log)) for x in demonstration.sessions)
    log = start(demonstration.step_log)
    return replace(demonstration, log=log, oracle=None, peers=(), sessions=sessions)
