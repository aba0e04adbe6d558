"""LinGapE's settings and rule, and the likelihood and check that follow from them."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import (
    Arms,
    Assumptions,
    Demonstration,
    Effort,
    Gaussian,
    Likelihood,
    Play,
    Unsupported,
)
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_choice, check_integer
from irlbench.core.likelihood import Loose
from irlbench.learners.lingape.shares import MAX_ARMS, pair_weights
from irlbench.learners.stepwise.checkpoints import checkpoints, checkpoints_at
from irlbench.learners.stepwise.learner import (
    ROUNDS_CHECKED,
    RidgeLearner,
    search_outcome,
    unchecked_rounds,
)
from irlbench.learners.stepwise.rule import (
    STOP,
    Decision,
    Gram,
    Setup,
    check_accuracy,
    dot,
    first_best,
    squared_norms,
)

# The check holds each pull to its leader and challenger, this many at a time.
STRETCH = 5000


@dataclass(frozen=True)
class LinGapE(RidgeLearner):
    """Stops once no arm can plausibly beat the leader by more than `epsilon`."""

    name: ClassVar[str] = "lingape"
    keeps_to_setup: ClassVar[bool] = True
    has_exact_walls: ClassVar[bool] = True
    identifies: ClassVar[bool] = True
    shows_pairs: ClassVar[bool] = True

    horizon: int = 100_000_000
    epsilon: float = 0.05
    rule: str = "greedy"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_accuracy(self.epsilon)
        check_choice("demonstrator.rule", self.rule, ["greedy", "ratio"])

    def check_arms(self, arms: Arms) -> None:
        super().check_arms(arms)
        if self.rule == "ratio":
            check_integer("n_arms under demonstrator.rule=ratio", len(arms), 2, MAX_ARMS)

    def setup(self, vectors: Floats, noise_sd: float) -> Setup:
        table = pair_weights(vectors) if self.rule == "ratio" else None
        return Setup(vectors, float(noise_sd), table=table)

    def widths(self, setup: Setup, gram: Gram, leader: jax.Array) -> jax.Array:
        """β(leader, j) for every arm j."""
        norms = squared_norms(setup.vectors - setup.vectors[leader], gram.inverse)
        return jnp.sqrt(norms) * self.radius(setup, gram, len(setup.vectors) ** 2)

    def pull(self, setup: Setup, gram: Gram, leader: jax.Array, challenger: jax.Array) -> jax.Array:
        if self.rule == "ratio":
            weights = jnp.asarray(setup.table)[leader, challenger]
            return first_best(weights / jnp.maximum(gram.counts, 1), floor=0.0)
        # The fall in ‖x_leader − x_challenger‖² that each pull would bring.
        vectors = setup.vectors
        direction = dot(gram.inverse, vectors[leader] - vectors[challenger])
        falls = dot(vectors, direction) ** 2 / (1 + squared_norms(vectors, gram.inverse))
        return first_best(falls, floor=0.0)

    def decide(self, setup: Setup, gram: Gram, point: jax.Array) -> Decision:
        scores = dot(setup.vectors, point)
        leader = first_best(scores)
        bounds = scores - scores[leader] + self.widths(setup, gram, leader)
        bounds = jnp.where(jnp.arange(len(scores)) == leader, -jnp.inf, bounds)
        challenger = first_best(bounds)
        arm = self.pull(setup, gram, leader, challenger)
        return Decision(arm, leader, challenger, bounds.max() <= self.epsilon)

    def walls(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        vectors, (leader, challenger) = setup.vectors, pair
        # The bound that is highest is the challenger's or, at the stop, ε in the leader's place.
        bounds = self.widths(setup, gram, leader).at[leader].set(self.epsilon)
        highest = jnp.where(challenger == STOP, leader, challenger)
        normals = jnp.vstack([vectors[leader] - vectors, vectors[highest] - vectors])
        return normals, jnp.append(jnp.zeros(len(vectors)), bounds - bounds[highest])

    def implied_gap(self, setup: Setup, gram: Gram, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        """In its last round as challenger, an arm's gap is about its width less ε."""
        width = self.widths(setup, gram, pair[0])[pair[1]]
        return jnp.maximum(width - self.epsilon, 0), width

    def likelihood(
        self, demonstration: Demonstration, prior: Gaussian, effort: Effort
    ) -> Likelihood:
        if demonstration.log.has_decisions:
            return super().likelihood(demonstration, prior, effort)
        from irlbench.learners.lingape.pairs import unpaired_likelihood

        # Unseen pairs make no log exact, so a short one is not worth taking whole.
        return unpaired_likelihood(
            checkpoints(demonstration, effort.checkpoints), prior, effort.cautious
        )

    def loosened(self, demonstration: Demonstration, prior: Gaussian) -> Loose:
        from irlbench.learners.lingape.loose import loose_walls

        if demonstration.log.rounds <= len(demonstration.arms):  # it stopped after its opening
            return super().loosened(demonstration, prior)
        return loose_walls(demonstration, prior)

    def preceded(
        self, demonstration: Demonstration, rounds: int, theta: Floats, rng: np.random.Generator
    ) -> Demonstration:
        log, vectors = demonstration.step_log, demonstration.arms.vectors
        if log.pairs is None:
            raise Unsupported("without leaders and challengers, a lost round hides all later ones")
        opening = self.ending_at(rounds).play(vectors, theta, demonstration.noise_sd, rng).log
        pulled = np.append(np.resize(opening.pulled, rounds), log.pulled)  # type: ignore[union-attr]
        pairs = np.vstack([np.full((rounds, 2), -1), log.pairs])
        return replace(demonstration, log=replace(log, pulled=pulled, pairs=pairs))

    def check(
        self, demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        log = demonstration.step_log
        if log.pairs is None:
            return super().check(demonstration, assumed, rng)
        end = min(log.rounds, ROUNDS_CHECKED)
        for start in range(len(demonstration.arms), end, STRETCH):
            checkpoints_at(
                demonstration, np.arange(start, min(start + STRETCH, end))
            ).possible_pairs()
        return super().check(demonstration, assumed, rng) + unchecked_rounds(log, ROUNDS_CHECKED)

    def outcome(self, arms: Arms, means: Floats, play: Play) -> dict[str, object]:
        complexity = self.complexity(arms.vectors, means)
        return search_outcome(arms, means, play, self.epsilon) | {"complexity": complexity}

    def complexity(self, vectors: Floats, means: Floats) -> float:
        """H, to which the stopping time is proportional. NaN if there are too many arms."""
        if len(vectors) > MAX_ARMS:
            return np.nan
        gaps = means.max() - means
        gaps[means.argmax()] = np.partition(gaps, 1)[1]
        scale = np.maximum(self.epsilon, (self.epsilon + np.maximum.outer(gaps, gaps)) / 3)
        weights = pair_weights(vectors)
        # A share times ‖w‖₁² is |w| times ‖w‖₁.
        needs = weights * weights.sum(axis=2, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(needs > 0, needs / scale[:, :, None] ** 2, 0.0)
        return float(terms.max(axis=(0, 1)).sum())
