"""A user's learner, written as a plain loop that pulls arms."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from irlbench.core import Play, StepLog
from irlbench.core.arrays import Array, Floats, frozen
from irlbench.core.checks import check_integer
from irlbench.core.noise import standard_noise
from irlbench.learners.simulated import SimulatedLearner

DEFAULT_HORIZON = 1000
MAX_HORIZON = 100_000_000


class _HorizonReached(BaseException):
    """Not an `Exception`, so that a learner's own handlers let it through."""


class Bandit:
    """All that a learner may use: the arms' `vectors`, `noise_sd`, `horizon` and `pull`."""

    def __init__(
        self, vectors: Floats, noise_sd: float, horizon: int, pull: Callable[[int], float]
    ):
        self.vectors, self.noise_sd, self.horizon = frozen(vectors, np.float64), noise_sd, horizon
        self._pull = pull

    def pull(self, arm: int) -> float:
        """The reward of the arm in this row. A pull past the horizon ends the run."""
        return float(self._pull(arm))


@dataclass(frozen=True)
class OwnLearner(SimulatedLearner):
    """`make()` gives an object whose `run(bandit, rng)` may return its own estimate of θ.

    If that object has a `log_likelihood`, the posterior rests on it.
    """

    make: Callable[[], Any]
    name: str = "own"  # type: ignore[misc]
    horizon: int = DEFAULT_HORIZON
    most_rounds: int = MAX_HORIZON

    def __post_init__(self) -> None:
        check_integer("demonstrator.horizon", self.horizon, 1, MAX_HORIZON)

    @property
    def log_likelihood(self) -> Callable[..., Array] | None:
        """That of the user's object, if it has one."""
        return getattr(self.make(), "log_likelihood", None)

    def lasting_as(self, log: StepLog) -> Self:
        """It is told the same horizon, which its choices may depend on."""
        return replace(
            self,
            horizon=max(self.horizon, log.rounds),
            most_rounds=log.rounds if log.cut_short else 3 * log.rounds,
        )

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        means, totals, pulled = (vectors @ theta).tolist(), np.zeros(len(vectors)), list[int]()
        # The learner's stream must not lead back to the noise.
        own_rng = np.random.default_rng(rng.integers(2**63))
        last = min(self.horizon, self.most_rounds)

        def pull(arm: int) -> float:
            if len(pulled) >= last:
                raise _HorizonReached
            if not isinstance(arm, int | np.integer) or not 0 <= arm < len(means):
                raise IndexError(f"pull needs a row from 0 to {len(means) - 1}; got {arm!r}")
            reward = means[arm] + noise_sd * standard_noise(self.noise, rng, 1)[0]
            pulled.append(int(arm))
            totals[arm] += reward
            return float(reward)

        forward, cut_short = None, True
        try:
            with contextlib.suppress(_HorizonReached):
                forward = self.make().run(Bandit(vectors, noise_sd, self.horizon, pull), own_rng)
                cut_short = False
        except (Exception, SystemExit) as error:
            raise RuntimeError(f"{self.name} raised {type(error).__name__}: {error}") from error
        if not pulled:
            raise RuntimeError(f"{self.name} pulled no arm")
        if forward is not None and (
            np.shape(forward) != theta.shape or not np.isfinite(forward).all()
        ):
            raise RuntimeError(
                f"{self.name} must return None or {len(theta)} finite numbers; got {forward}"
            )
        return Play(StepLog(np.array(pulled), len(vectors), cut_short=cut_short), forward, totals)
