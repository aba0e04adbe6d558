"""What every built-in learner that decides round by round has."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from irlbench.core import Demonstration, Play, StepLog
from irlbench.core.arrays import Floats, Ints
from irlbench.core.settings import Setting, declarations
from irlbench.learners.parts import SETTINGS
from irlbench.learners.simulated import SimulatedLearner
from irlbench.learners.stepwise.rule import Rule
from irlbench.learners.stepwise.rule_play import count_pulls, play_rule


@dataclass(frozen=True)
class StepLearner(SimulatedLearner):
    """A field that is named like a setting of a part has that part's declaration."""

    most_simulated_rounds: ClassVar[float] = 5e8

    horizon: int = 1000

    @property
    def declared_settings(self) -> dict[str, Setting]:
        known = SETTINGS | declarations(type(self))
        return {field.name: known[field.name] for field in fields(self) if field.name in known}

    @property
    def last_round(self) -> int:
        """The horizon, unless this is a replay of a log of another length."""
        return int(vars(self).get("_last_round", self.horizon))

    def lasting_as(self, log: StepLog) -> Self:
        """It is told the same horizon, which its choices may depend on."""
        return self.with_values({"_last_round": log.rounds})

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Put these values, which may be traced by JAX, in the place of its settings, unchecked."""
        twin = copy(self)
        vars(twin).update({key: x for key, x in values.items() if key != "noise_sd"})
        return twin

    def make_rule(self, demonstration: Demonstration | None = None) -> Rule | None:
        """Make its rule on fixed arms, or None if its decisions there follow from no such rule."""
        raise NotImplementedError

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        rule = self.make_rule()
        assert rule is not None
        setup = rule.setup(vectors, noise_sd)
        return play_rule(
            self.name, rule, setup, vectors @ theta, self.last_round, self.reward_law, rng
        )

    def play_many(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Ints:
        rule = self.make_rule()
        assert rule is not None
        # Only estimators ask for many runs, and they take every noise for Gaussian.
        return count_pulls(rule, rule.setup(vectors, noise_sd), theta, self.last_round, rng)
