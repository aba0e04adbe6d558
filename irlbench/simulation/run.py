"""A demonstration, beside what only the simulator knows of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from irlbench.core import Demonstration, PhaseLog, StepLog
from irlbench.core.arrays import Floats
from irlbench.learners.least_squares import least_squares, logistic_regression
from irlbench.simulation.instances import Instance


@dataclass(frozen=True, eq=False)
class Run:
    """`forward` is the learner's own last estimate. `outcome` becomes columns of the results.

    `rewards` has each round's, if the offers change. `settings` has the true value of each unknown one.
    If the demonstration lacks rounds, `whole_log` has them all, and the rewards and `pooled` follow it.
    """

    demonstration: Demonstration
    instance: Instance
    forward: Floats | None
    reward_totals: Floats
    outcome: Mapping[str, object] = field(default_factory=dict)
    rewards: Floats | None = None
    settings: Mapping[str, float] = field(default_factory=dict)
    whole_log: PhaseLog | StepLog | None = None

    @property
    def design(self) -> tuple[Floats, Floats]:
        """The features that were pulled, one a row, and how often each was."""
        log = self._played
        if isinstance(log, PhaseLog) or log.offers is None:
            return self.instance.arms.vectors, log.counts
        return log.offers.vectors[np.arange(log.rounds), log.slots], np.ones(log.rounds)

    @property
    def _played(self) -> PhaseLog | StepLog:
        return self.whole_log or self.demonstration.log

    @cached_property
    def gram(self) -> Floats:
        """The Gram matrix of all the pulls."""
        vectors, counts = self.design
        return (vectors.T * counts) @ vectors

    @property
    def pooled(self) -> Floats:
        """Least squares on all the rewards, or logistic regression if they are logistic."""
        totals = self.reward_totals if self.demonstration.offers is None else self.rewards
        if getattr(learner := self.demonstration.learner, "rewards", None) == "logistic":
            baseline = self.settings.get("baseline", getattr(learner, "baseline", 0.0)) or 0.0
            vectors, counts = self.design
            clicks = np.asarray(totals) + baseline * counts
            return logistic_regression(vectors, counts, clicks, baseline)
        return least_squares(*self.design, np.asarray(totals))

    @property
    def regret(self) -> float:
        """The expected reward lost, beside always pulling the best arm. NaN for a drift or log odds."""
        learner = self.demonstration.learner
        if getattr(learner, "drift", 0) or getattr(learner, "rewards", None) == "logistic":
            return np.nan
        (vectors, counts), offers = self.design, getattr(self._played, "offers", None)
        means = vectors @ self.instance.theta
        if offers is None:
            return float(counts @ (means.max() - means))
        best = np.where(offers.arms >= 0, offers.vectors @ self.instance.theta, -np.inf).max(axis=1)
        return float((best - means).sum())
