"""A learner with both routes: walls, which are exact, where its settings allow, and else the filter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Gaussian,
    Learner,
    Likelihood,
    Mismatch,
    NoLikelihood,
    Play,
    StepLog,
)
from irlbench.core.arrays import Floats, Ints, Scalar
from irlbench.core.checks import check_between
from irlbench.core.likelihood import Loose
from irlbench.core.unknowns import UNKNOWN
from irlbench.learners.online.lanes import each_lane
from irlbench.learners.online.learner import OnlineLearner
from irlbench.learners.online.rounds import make_rounds
from irlbench.learners.online.rule import Mind
from irlbench.learners.stepwise.learner import RidgeLearner
from irlbench.learners.stepwise.rule import Gram, Setup

TEXTBOOK = (
    "demonstrator.{0} was not stated, so θ's scale rests on the textbook confidence radius, which "
    "few real systems use; state it, or write demonstrator.{0}=unknown"
)


@dataclass(frozen=True)
class WalledLearner(OnlineLearner, RidgeLearner):
    """Its `bonus` and `perturbation` serve both routes."""

    infers_noise: ClassVar[bool] = False

    def __post_init__(self) -> None:
        OnlineLearner.__post_init__(self)
        check_between("demonstrator.delta", self.delta, 0, 1)
        check_between("demonstrator.norm_bound", self.norm_bound, 0)

    @property
    def ridge(self) -> Any:
        return self.regularization * 1.0

    @property
    def length(self) -> int:
        return self.last_round

    @property
    def has_walls(self) -> bool:
        """Whether each decision on fixed arms follows from a plain ridge estimate."""
        gaussian = self.rewards == "gaussian" and not self.baseline
        return gaussian and self.explore == 0 and not self.forgets

    @property
    def adds_bonus(self) -> bool:
        return type(self).bonus is not RidgeLearner.bonus

    @property
    def forgives_ties(self) -> bool:
        return self._scores_plainly and type(self).walls is RidgeLearner.walls

    @property
    def _is_textbook(self) -> bool:
        return self.has_walls and (self.batch, self.forced, self.ties) == (1, 0, "first")

    def _by_walls(self, demonstration: Demonstration, effort: Effort) -> bool:
        inferred = demonstration.unknown.keys() <= set(self.free_settings)
        fixed = demonstration.offers is None and not self.spare_entries(demonstration)
        if not (fixed and inferred and self.has_walls):
            return False
        # Each round hides a perturbation of d numbers beside its reward.
        short = demonstration.log.rounds * (demonstration.arms.d + 1) <= effort.exact_rounds
        return not self.perturbs or (short and self.batch == 1) or not self._scores_plainly

    @property
    def _scores_plainly(self) -> bool:
        return type(self).decide is RidgeLearner.decide

    def decisions(self, log: StepLog) -> Ints | None:
        if log.offers is not None or not self.has_walls:
            raise NoLikelihood(f"these decisions of {self.name} do not confine its estimate")
        if self.batch == 1 and self.forced == 0:
            return None
        rounds = make_rounds(self, log.rounds, log.n_arms, None)
        chose, fresh = np.asarray(rounds.forced) < 0, np.append(True, rounds.learns[:-1])
        changed = chose & ~fresh & (log.pulled != np.roll(log.pulled, 1))
        if changed.any() and self.ties != "random":
            raise Mismatch(
                f"round {changed.argmax() + 1} changes arm within a batch, where {self.name} "
                "has learnt nothing new"
            )
        return np.flatnonzero(chose & fresh)

    def optimism(self, mind: Mind, offers: jax.Array, noise_sd: Scalar) -> jax.Array | None:
        if not self.adds_bonus:
            return None
        return self._on_lanes(type(self).bonus, mind, offers, noise_sd)

    def shake(
        self, mind: Mind, estimate: jax.Array, offers: jax.Array, noise_sd: Scalar
    ) -> jax.Array | None:
        if not self.perturbs:
            return None
        return self._on_lanes(type(self).perturbation, mind, offers, noise_sd)

    def _on_lanes(
        self, method: Callable[..., jax.Array], mind: Mind, offers: jax.Array, noise_sd: Scalar
    ) -> jax.Array:
        if not self._scores_plainly:
            raise NoLikelihood(
                f"{self.name} has its own `decide`, which needs plain settings and fixed arms"
            )

        def one(settings: dict[str, jax.Array], gram: Gram, vectors: jax.Array) -> jax.Array:
            setup = Setup(vectors, settings["noise_sd"], settings.get(self.constant, 1.0))
            return method(self.bound(settings), setup, gram)

        arrays = {key: x for key, x in vars(self).items() if isinstance(x, jax.Array)}
        settings = jax.tree.map(jnp.ravel, arrays | {"noise_sd": noise_sd})
        return each_lane(
            one, settings, Gram(mind.memory.inverse, mind.memory.log_det, mind.counts), offers
        )

    def outline(self) -> Self:
        outline = super().outline()
        ours = vars(type(self)).get("keeps_to_setup")
        return outline if ours else replace(outline, horizon=self.horizon)

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        play = RidgeLearner.play if self._is_textbook else OnlineLearner.play
        return play(self, vectors, theta, noise_sd, rng)

    def play_many(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Ints:
        play_many = RidgeLearner.play_many if self._is_textbook else Learner.play_many
        return play_many(self, vectors, theta, noise_sd, rng)

    def replay(self, demonstration: Demonstration, theta: Floats, rng: np.random.Generator) -> Play:
        plain = demonstration.offers is None and not self.spare_entries(demonstration)
        replay = Learner.replay if plain and self._is_textbook else OnlineLearner.replay
        return replay(self, demonstration, theta, rng)

    def lasting_as(self, log: StepLog) -> Self:
        return RidgeLearner.lasting_as(self, log)

    def fixes_scale(self, demonstration: Demonstration) -> bool:
        return self.constant_radius is None or super().fixes_scale(demonstration)

    def facing(self, demonstration: Demonstration) -> Demonstration:
        """The textbook radius needs the noise level, so without that the radius is unknown too."""
        found = super().facing(demonstration)
        if not self.constant or self.constant_radius is not None:
            return found
        if "noise_sd" in demonstration.unknown:
            return found.with_settings({self.constant: UNKNOWN})
        if demonstration.offers is None:
            return found
        return replace(found, caveats=(*found.caveats, TEXTBOOK.format(self.constant)))

    def likelihood(
        self, demonstration: Demonstration, prior: Gaussian, effort: Effort
    ) -> Likelihood:
        by_walls = self._by_walls(demonstration, effort)
        likelihood = RidgeLearner.likelihood if by_walls else OnlineLearner.likelihood
        return likelihood(self, demonstration, prior, effort)

    def loosened(self, demonstration: Demonstration, prior: Gaussian) -> Loose:
        loosened = OnlineLearner.loosened if self._scores_plainly else Learner.loosened
        return loosened(self, demonstration, prior)

    def check(
        self, demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        by_walls = self._by_walls(demonstration, Effort(exact_rounds=0))
        check = RidgeLearner.check if by_walls else OnlineLearner.check
        return check(self, demonstration, assumed, rng)
