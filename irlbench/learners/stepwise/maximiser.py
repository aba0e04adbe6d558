"""Learners that maximise their reward. Each is a flat dataclass of settings that picks its parts."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, cast

import jax
import numpy as np

from irlbench.core import Arms, Demonstration, InputError, Learner, Mismatch, Offers, Play, StepLog
from irlbench.core.arrays import Floats, Ints, Scalar, padded
from irlbench.core.demonstration import Session
from irlbench.core.offers import default_prior, with_intercept
from irlbench.core.settings import UNKNOWN, Value
from irlbench.learners.parts import Parts
from irlbench.learners.parts.bonuses import Radius
from irlbench.learners.parts.features import Features
from irlbench.learners.parts.memory import Memory, Ridge
from irlbench.learners.parts.policy import Policy
from irlbench.learners.parts.reward import Reward
from irlbench.learners.parts.schedule import History, Schedule
from irlbench.learners.stepwise.base import StepLearner
from irlbench.learners.stepwise.play import play_rounds
from irlbench.learners.stepwise.propensities import exploration
from irlbench.learners.stepwise.rounds import Rounds, make_rounds
from irlbench.learners.stepwise.rule import HighestScore

CLICK_RATE, CLICK_LOG_ODDS = "Beta(1, 1)", "Normal(-1.5, 2)"
# The prior spread of x · θ for clicks: a chance must stay between 0 and 1, and log odds are of size 1.
CLICK_REACH = {"binary": 0.15, "logistic": 1.0}
SIMULATED = ("slate", "versions", "sessions")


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
    forced: int | None = 0
    ties: str = "first"
    drift: Value = 0.0
    slate: int = 1
    sessions: int = 1
    # With no annotation, these are no fields.
    regularization, discount, rewards, intercept = 1.0, 1.0, "gaussian", False
    delta, norm_bound, batch, versions, baseline = 0.05, 2.0, 1, 0, cast(Value, None)
    rounds_before, sample_rate, warm_start = 0.0, 1.0, False

    @property
    def schedule(self) -> Schedule:
        """When it chooses, and when it learns."""
        return Schedule(**{each.name: getattr(self, each.name) for each in fields(Schedule)})

    @property
    def has_clicks(self) -> bool:
        """Whether its rewards are 0 or 1, and so bring their own noise."""
        return self.rewards != "gaussian"

    @property
    def fits_any_click_rate(self) -> bool:
        """Whether it is meant for clicks of any rate. If not, even odds are the likely `baseline`."""
        return True

    def drifting_by(self, spread: Floats) -> Self:
        """Give the same learner, for a simulation in which θ's prior has these spreads."""
        return self.with_values({"_spread": tuple(spread)})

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
        reward = Reward(self.rewards, baseline, values.get("noise_sd", noise_sd), own.drift)
        parts = Parts(own.make_memory(), own.make_policy(), reward)
        # A whole number would be compiled as another type.
        return jax.tree.map(lambda x: x * 1.0 if isinstance(x, int) else x, parts)

    def make_rule(self, demonstration: Demonstration | None = None) -> HighestScore | None:
        parts = self.parts(1.0, False, {})
        if not (isinstance(parts.memory, Ridge) and parts.confines_estimate and self.is_whole):
            return None
        if demonstration is not None and demonstration.step_log.weights is not None:
            return None
        was_forced = None if demonstration is None else self.rounds_of(demonstration).was_forced
        radius = jax.tree.map(float, self.make_radius())
        return HighestScore(parts.memory.regularization, parts.policy, radius, was_forced)

    @property
    def is_whole(self) -> bool:
        """Whether its settings say that the log holds every round."""
        return (self.rounds_before, self.sample_rate) == (0, 1)

    def lacks_rounds(self, demonstration: Demonstration) -> bool:
        """Whether it learnt from rounds that this log does not hold."""
        log = demonstration.step_log
        is_thinned = log.weights is not None and log.weights.max() > 1
        return not self.is_whole or log.numbers is not None or is_thinned

    def rounds_of(self, demonstration: Demonstration) -> Rounds:
        """Lay out the rounds of a log."""
        log, spare = demonstration.step_log, self.spare_entries(demonstration)
        vectors = demonstration.arms.vectors
        return make_rounds(self.schedule, History.of(log), vectors, log.offers, spare, log.slots)

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        if not self.is_whole or self.slate > 1:
            raise InputError(
                "rounds_before, sample_rate and slate need offers that change, or a context"
            )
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
        log, spare = demonstration.step_log, self.spare_entries(demonstration)
        offers = log.offers
        is_plain = offers is None and not spare and all(x is None for x in log.history)
        if self._plays_by_rule and is_plain:
            return super().replay(demonstration, theta, rng)
        history = History.of(log)
        if offers is not None and log.positions is not None:
            offers = offers.of_whole_slates(log.slots, log.positions)
        vectors, path = demonstration.arms.vectors, self._path(theta, history.remaining(), rng)
        rounds = make_rounds(self.schedule, history, vectors, offers, spare, log.slots)
        return self._play(rounds, history, offers, log.n_arms, path, demonstration.noise_sd, rng)

    @property
    def _plays_by_rule(self) -> bool:
        """A rule's simulator is the faster, and stored trials of textbook learners rest on its draws."""
        plain = (self.batch, self.versions, self.forced, self.ties) == (1, 0, 0, "first")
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
        schedule, before = self.schedule, round(self.rounds_before)
        if self.warm_start and before:
            schedule = replace(schedule, forced=before + (self.forced or 0))
        history = schedule.history(length, rng)
        if offers is not None and self.slate > 1:
            if self.slate > (offers.arms >= 0).sum(axis=1).min():
                raise InputError(f"demonstrator.slate={self.slate} is more than a round's offers")
            offers = offers.take(history.numbers - 1)
        rounds = make_rounds(schedule, history, vectors, offers, spare)
        path = self._path(theta, history.remaining(before), rng)
        play = self._play(rounds, history, offers, n_arms, path, noise_sd, rng)
        return play._replace(forward=np.asarray(play.forward)[: vectors.shape[1]])

    def _path(self, theta: Floats, remaining: Floats, rng: np.random.Generator) -> Floats:
        """Draw θ for each round, backward from the last. If it stays, there is one row."""
        if not self.drift:
            return np.asarray(theta)[None]
        spread = np.array(vars(self).get("_spread", [len(theta) ** -0.5] * len(theta)))
        spans = np.sqrt(-np.diff(remaining, append=0))[:, None]
        moves = spans * rng.spawn(1)[0].normal(size=(len(spans), len(theta)))
        return theta + self.drift * padded(spread, theta.shape) * moves[::-1].cumsum(axis=0)[::-1]

    def _play(
        self,
        rounds: Rounds,
        history: History,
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
        if offers is not None and history.positions is not None:
            offers = offers.left_to(pulled, history.positions)
        log = StepLog(pulled, n_arms, None, False, offers, None, None, *history[1:])
        return Play(log, estimate, totals, rewards=rewards)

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
        stated = [] if self.lacks_rounds(demonstration) else super().fixing_scale(demonstration)
        return [x for x in stated if not (self.has_clicks and x.startswith("noise_sd="))]

    def length_needs(self, demonstration: Demonstration) -> str:
        if self.lacks_rounds(demonstration):
            return (
                "θ's length is unreliable once the log lacks rounds, and after a late start θ takes in "
                "any mean reward that neither an intercept nor a stated baseline does"
            )
        if self.has_clicks:
            return "θ's length needs the baseline, or a setting in the rewards' unit such as alpha"
        return super().length_needs(demonstration)

    def with_log_defaults(self, demonstration: Demonstration) -> Demonstration:
        """Add its intercept, a prior in the features' units, the click rate, lapses and a logged ε."""
        for key in SIMULATED:
            if demonstration.recorded and getattr(self, key) != getattr(Maximiser, key):
                raise InputError(f"demonstrator.{key} is for a simulation; a log's columns say it")
        runs = [Session(demonstration.arms, demonstration.step_log), *demonstration.sessions]
        if self.intercept and self.names_intercept:
            runs = [_with_intercept(*each) for each in runs]
        (arms, log), *sessions = runs
        found = replace(demonstration, arms=arms, log=log, sessions=tuple(sessions))
        settings: dict[str, object] = {"noise_sd": 0.5} if self.has_clicks else {}
        prior, is_linear_chance = found.prior, self.rewards == "binary"
        if offers := [x.log.offers for x in sessions or runs if x.log.offers is not None]:
            prior = default_prior(offers, CLICK_REACH.get(self.rewards))
        if is_linear_chance and found.has_plain_arms:
            prior = CLICK_RATE
        elif is_linear_chance and offers and self.baseline is None:
            settings["baseline"] = CLICK_RATE
        elif self.rewards == "logistic" and self.baseline is None and self.fits_any_click_rate:
            settings["baseline"] = CLICK_LOG_ODDS
        if sessions and "explore" in found.unstated and self.explore == 0:
            settings["explore"] = UNKNOWN
        if log.propensities is not None and not self.make_policy().has_random_scores:
            with suppress(Mismatch):
                chose = np.asarray(self.rounds_of(found).forced) < 0
                if (explore := exploration(log, chose)) is not None and explore < 1:
                    settings["explore"] = explore
        return replace(found, prior=prior).with_settings(settings)


def _with_intercept(arms: Arms, log: StepLog) -> Session:
    arms, offers = with_intercept(arms, log.offers)
    return Session(arms, replace(log, offers=offers))


@dataclass(frozen=True, kw_only=True)
class RewardLearner(Maximiser):
    """One that learns from its rewards by a rule, so that it matters which of them it has had."""

    batch: int = 1
    versions: int = 0
    baseline: Value = None
    rounds_before: Value = 0.0
    warm_start: bool = False
    sample_rate: Value = 1.0


@dataclass(frozen=True, kw_only=True)
class FeatureMaximiser(RewardLearner):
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
