"""Learners that maximise their reward. Each is a flat dataclass of settings that picks its parts."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, Mismatch, Offers, Play, StepLog
from irlbench.core.arrays import Floats, Ints, Scalar
from irlbench.core.offers import with_intercept
from irlbench.core.settings import Value
from irlbench.learners.parts import Parts
from irlbench.learners.parts.bonuses import Radius
from irlbench.learners.parts.features import Features
from irlbench.learners.parts.memory import Memory, Ridge
from irlbench.learners.parts.policy import Policy
from irlbench.learners.parts.reward import Reward
from irlbench.learners.parts.schedule import Schedule
from irlbench.learners.stepwise.base import StepLearner
from irlbench.learners.stepwise.play import play_rounds
from irlbench.learners.stepwise.propensities import exploration
from irlbench.learners.stepwise.rounds import Rounds, make_rounds
from irlbench.learners.stepwise.rule import HighestScore

CLICK_RATE = "Beta(1, 1)"
# The prior spread of x · θ for clicks, whose chance must stay between 0 and 1.
CLICK_REACH = 0.15


@dataclass(frozen=True, kw_only=True)
class Maximiser(StepLearner):
    """By default it pulls the offer of the highest ridge estimate.

    A subclass picks other parts in `make_memory` and `make_policy`. It turns a class variable below
    into a field if that is a setting of its own. Unless it is stated, the `baseline` is 0, or a
    half for clicks on offers.
    """

    takes_offers: ClassVar[bool] = True
    maximises: ClassVar[bool] = True
    # Its intercept becomes a feature of θ. If not, it is a site of its own in the posterior.
    names_intercept: ClassVar[bool] = True

    explore: Value = 0.0
    batch: int = 1
    forced: int | None = 0
    ties: str = "first"
    baseline: Value = None
    rounds_before: Value = 0.0
    sample_rate: Value = 1.0
    # With no annotation, these are no fields.
    regularization, discount, rewards, intercept = 1.0, 1.0, "gaussian", False
    delta, norm_bound = 0.05, 2.0

    @property
    def schedule(self) -> Schedule:
        """When it chooses, and when it learns."""
        return Schedule(self.horizon, self.batch, self.forced, self.rounds_before, self.sample_rate)

    def make_memory(self) -> Memory:
        """Make the part that learns."""
        return Ridge(self.forgetting(), self.regularization)

    def make_policy(self) -> Policy:
        """Make the part that chooses."""
        return Policy(self.explore, self.ties)

    def make_radius(self) -> Radius:
        """Make the textbook's confidence radius."""
        return Radius(self.delta, self.norm_bound, self.regularization)

    def forgetting(self) -> "Scalar | None":
        """Give the discount, or None if nothing is forgotten."""
        return self.discount if isinstance(self.discount, jax.Array) or self.discount != 1 else None

    def parts(self, noise_sd: Scalar, has_offers: bool, values: Mapping[str, Scalar]) -> Parts:
        """Make its parts, with these `values` in the place of its unknown settings."""
        own = self.with_values(values)
        usual = 0.5 if self.rewards == "binary" and has_offers else 0.0
        baseline = usual if own.baseline is None else own.baseline
        reward = Reward(self.rewards, baseline, values.get("noise_sd", noise_sd))
        parts = Parts(own.make_memory(), own.make_policy(), reward)
        # A whole number would be compiled as another type.
        return jax.tree.map(lambda x: x * 1.0 if isinstance(x, int) else x, parts)

    def make_rule(self, demonstration: Demonstration | None = None) -> HighestScore | None:
        parts = self.parts(1.0, False, {})
        if not (isinstance(parts.memory, Ridge) and parts.confines_estimate and self._is_whole):
            return None
        was_forced = None if demonstration is None else self.rounds_of(demonstration).was_forced
        radius = jax.tree.map(float, self.make_radius())
        return HighestScore(parts.memory.regularization, parts.policy, radius, was_forced)

    @property
    def _is_whole(self) -> bool:
        return (self.rounds_before, self.sample_rate) == (0, 1)

    def lacks_rounds(self, demonstration: Demonstration) -> bool:
        """Whether it learnt from rounds that this log does not hold."""
        return not self._is_whole or demonstration.step_log.numbers is not None

    def rounds_of(self, demonstration: Demonstration) -> Rounds:
        """Lay out the rounds of a log."""
        log, spare = demonstration.step_log, self.spare_entries(demonstration)
        vectors = demonstration.arms.vectors
        return make_rounds(self.schedule, log.rounds, vectors, log.offers, log, spare)

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        if not self._is_whole:
            raise InputError("rounds_before and sample_rate need offers that change, or a context")
        if self._plays_by_rule:
            return super().play(vectors, theta, noise_sd, rng)
        return self._play_anew(vectors, None, theta, noise_sd, rng)

    def play_offers(
        self, offers: Offers, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        return self._play_anew(offers.vectors[0], offers, theta, noise_sd, rng)

    def play_many(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Ints:
        play_many = StepLearner.play_many if self._plays_by_rule else Learner.play_many
        return play_many(self, vectors, theta, noise_sd, rng)

    def replay(self, demonstration: Demonstration, theta: Floats, rng: np.random.Generator) -> Play:
        offers, is_retrained = demonstration.offers, demonstration.step_log.versions is not None
        is_plain = offers is None and not (is_retrained or self.spare_entries(demonstration))
        if self._plays_by_rule and is_plain:
            return super().replay(demonstration, theta, rng)
        rounds, n_arms = self.rounds_of(demonstration), len(demonstration.arms)
        return self._play(rounds, offers, n_arms, theta, demonstration.noise_sd, rng)

    @property
    def _plays_by_rule(self) -> bool:
        """A rule's simulator is the faster, and stored trials of textbook learners rest on its draws."""
        plain = (self.batch, self.forced, self.ties) == (1, 0, "first")
        return plain and self.make_rule() is not None

    def _play_anew(
        self,
        vectors: Floats,
        offers: Offers | None,
        theta: Floats,
        noise_sd: float,
        rng: np.random.Generator,
    ) -> Play:
        length = self.last_round if offers is None else len(offers.arms)
        n_arms = len(vectors) if offers is None else int(offers.arms.max()) + 1
        spare = Features(self.intercept and not self.names_intercept).spare_entries((), offers)
        rounds = make_rounds(self.schedule, length, vectors, offers, spare=spare)
        play = self._play(rounds, offers, n_arms, theta, noise_sd, rng)
        return play._replace(forward=np.asarray(play.forward)[: vectors.shape[1]])

    def _play(
        self,
        rounds: Rounds,
        offers: Offers | None,
        n_arms: int,
        theta: Floats,
        noise_sd: float,
        rng: np.random.Generator,
    ) -> Play:
        parts = self.parts(noise_sd, offers is not None, {})
        slots, rewards, estimate = play_rounds(self.name, parts, rounds, theta, self.noise, rng)
        pulled = slots if offers is None else offers.arms[np.arange(len(slots)), slots]
        rewards = rewards - parts.reward.baseline
        totals = np.bincount(pulled, rewards, n_arms)
        return Play(StepLog(pulled, n_arms, offers=offers), estimate, totals, rewards=rewards)

    def as_recorded(
        self, log: StepLog, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, StepLog, dict[str, float]]:
        return self, replace(log, cut_short=False), {}

    def spare_entries(self, demonstration: Demonstration) -> int:
        return Features(self.intercept).spare_entries(demonstration.features, demonstration.offers)

    def values_in_use(self) -> dict[str, Any]:
        values, policy = super().values_in_use(), self.make_policy()
        if any(getattr(x, "radius", None) for x in (policy.bonus, policy.perturbation)):
            return values
        return {key: x for key, x in values.items() if key not in ("delta", "norm_bound")}

    def fixing_scale(self, demonstration: Demonstration) -> list[str]:
        if self.rewards == "binary":
            return ["rewards=binary"] * demonstration.states("rewards")
        return [] if self.lacks_rounds(demonstration) else super().fixing_scale(demonstration)

    def length_needs(self, demonstration: Demonstration) -> str:
        if self.lacks_rounds(demonstration):
            return "θ's length is unreliable once the log lacks rounds"
        return super().length_needs(demonstration)

    def with_log_defaults(self, demonstration: Demonstration) -> Demonstration:
        """Add its intercept, a prior in the features' units, the click rate and its propensities' ε."""
        log, prior = demonstration.step_log, demonstration.prior
        arms, offers = demonstration.arms, log.offers
        if self.intercept and self.names_intercept:
            arms, offers = with_intercept(arms, offers)
            log = replace(log, offers=offers)
        found = replace(demonstration, arms=arms, log=log)
        settings: dict[str, object] = {}
        if offers is not None:
            prior = offers.default_prior(CLICK_REACH if self.rewards == "binary" else None)
        if self.rewards == "binary":
            settings["noise_sd"] = 0.5
            if found.has_plain_arms:
                prior = CLICK_RATE
            elif offers is not None and self.baseline is None:
                settings["baseline"] = CLICK_RATE
        if log.propensities is not None and not self.make_policy().has_random_scores:
            with suppress(Mismatch):
                chose = np.asarray(self.rounds_of(found).forced) < 0
                if (explore := exploration(log, chose)) is not None and explore < 1:
                    settings["explore"] = explore
        return replace(found, prior=prior).with_settings(settings)


@dataclass(frozen=True, kw_only=True)
class FeatureMaximiser(Maximiser):
    """One that has every setting of a ridge learner on features."""

    regularization: Value = 1.0
    intercept: bool = False
    discount: Value = 1.0
    rewards: str = "gaussian"


@dataclass(frozen=True, kw_only=True)
class ConfidentMaximiser(FeatureMaximiser):
    """One that has the settings of the textbook's confidence radius too."""

    delta: float = 0.05
    norm_bound: float = 2.0

    def with_radius_default(self, demonstration: Demonstration, key: str) -> Demonstration:
        """Few real systems use the textbook's radius. Unless that is stated, the multiplier is unknown."""
        unstated = demonstration.unstated
        if getattr(self, key) is not None or not unstated >= {key, "delta", "norm_bound"}:
            return demonstration
        # An estimator that takes no unknown settings gets about the textbook's radius.
        guess = demonstration.with_settings({key: self.norm_bound + 4 * demonstration.noise_sd})
        unknown = {**guess.unknown, key: self.declared_settings[key].prior}
        return replace(guess, unknown=unknown, unstated=unstated)
