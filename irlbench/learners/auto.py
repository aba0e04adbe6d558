"""`auto`: for a log whose learner nobody knows. It lists the learners that may have made it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from irlbench.core import Demonstration, InputError, Learner, Offers, Play, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.core.settings import UNKNOWN, Setting, Value
from irlbench.learners.gradient import Gradient, VowpalWabbit
from irlbench.learners.greedy import EpsilonGreedy, Softmax
from irlbench.learners.lints import LinTS
from irlbench.learners.linucb import LinUCB
from irlbench.learners.logistic_ts import LogisticTS
from irlbench.learners.plain_arms import UCB1, BetaTS

# Each learner, with the settings that it is first tried with.
Families = tuple[tuple[Any, Mapping[str, object]], ...]
FAMILIES: Families = (
    (LinUCB, {"alpha": UNKNOWN}),
    (LinTS, {"scale": UNKNOWN}),
    (EpsilonGreedy, {"explore": UNKNOWN}),
    (Softmax, {"temperature": UNKNOWN}),
    (Gradient, {"learning_rate": UNKNOWN, "temperature": UNKNOWN}),
)
FOR_OFFERS = ((VowpalWabbit, {"explore": UNKNOWN}), (VowpalWabbit, {"temperature": UNKNOWN}))
FOR_PLAIN_ARMS: Families = ((UCB1, {"alpha": UNKNOWN}), (BetaTS, {}))
CANNOT_PLAY = "auto stands for several learners, so it cannot be simulated; name one"


@dataclass(frozen=True, kw_only=True)
class Auto(Learner):
    """Its settings hold for every learner that has them. Those left at None are inferred.

    Unless `forced` is stated, the first rounds, one for each offer, are not taken as the learner's choices.
    """

    name: ClassVar[str] = "auto"
    takes_offers: ClassVar[bool] = True
    maximises: ClassVar[bool] = True
    is_a_list: ClassVar[bool] = True

    regularization: Value = None
    explore: Value = None
    batch: int | None = None
    forced: int | None = None
    intercept: bool | None = None
    discount: Value = None
    ties: str = "random"
    rewards: str | None = None
    baseline: Value = None
    rounds_before: Value = None
    warm_start: bool | None = None
    sample_rate: Value = None
    drift: Value = None

    @property
    def declared_settings(self) -> dict[str, Setting]:
        return {key: x for key, x in EpsilonGreedy().declared_settings.items() if key in vars(self)}

    @property
    def stated(self) -> dict[str, Any]:
        """The settings that it hands to every learner."""
        return {key: value for key, value in vars(self).items() if value is not None}

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        raise InputError(CANNOT_PLAY)

    def play_offers(
        self, offers: Offers, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        raise InputError(CANNOT_PLAY)

    def play_many(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Ints:
        raise Unsupported(CANNOT_PLAY)

    def open_settings(self) -> list[str]:
        return ["noise_sd"]

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        if self.rewards == "binary":
            return ["rewards=binary"]
        lacks = self.rounds_before or (self.sample_rate or 1) < 1
        if lacks or self.rewards == "logistic" or Softmax().lacks_rounds(demonstration):
            return []
        return super().fixing_scale(demonstration)

    def with_log_defaults(self, demonstration: Demonstration) -> Demonstration:
        """The features, the prior and the noise level are the same for every learner."""
        plain = Softmax(
            intercept=bool(self.intercept), rewards=self.rewards or "gaussian", baseline=0.0
        )
        return plain.with_log_defaults(demonstration)

    def variants(self, demonstration: Demonstration) -> list[Demonstration]:
        """List each family that can have the stated settings."""
        families = FAMILIES + (FOR_OFFERS if demonstration.offers is not None else ())
        families += FOR_PLAIN_ARMS if demonstration.has_plain_arms else ()
        if demonstration.offers is not None and not demonstration.states("noise_sd"):
            families += ((LogisticTS, {"scale": UNKNOWN}),)
        shared, found = {"forced": None} | self.stated, []
        for kind, settings in families:
            own = {field.name for field in fields(kind)}
            fixed = shared.keys() - own
            if all(shared[x] == getattr(kind, x) and x not in demonstration.unknown for x in fixed):
                learner = kind(**{**settings, **{key: shared[key] for key in shared.keys() & own}})
                stated = [*shared, *({"noise_sd"} - demonstration.unstated)]
                found.append(replace(demonstration, learner=learner).stating_only(stated))
        return found
