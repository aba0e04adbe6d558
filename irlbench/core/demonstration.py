"""What an observer sees of one run: a log, and the learner that answers for it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from irlbench.core.arms import Arms, Oracle
from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.core.checks import check_between, check_choice, check_integer
from irlbench.core.errors import InputError, NoLikelihood, Unsupported
from irlbench.core.gaussian import Gaussian
from irlbench.core.likelihood import Assumptions, Effort, Likelihood, Loose, PriorSpec
from irlbench.core.logs import PhaseLog, StepLog
from irlbench.core.offers import Offers
from irlbench.core.unknowns import UNKNOWN, UNKNOWNS, check_setting, is_prior

if TYPE_CHECKING:
    import pandas as pd

VIEWS = ("decisions", "actions")
NEEDS_FIXED_ARMS = (
    "needs arms whose features never change. For contexts or changing offers, choose a learner such "
    "as demonstrator=linucb or, for a log of your own, demonstrator=auto"
)


class Play(NamedTuple):
    """One run of a learner: its log, its own last estimate, and each arm's summed rewards.

    Where sums do not suffice, `rewards` has each round's, less the baseline.
    """

    log: PhaseLog | StepLog
    forward: Floats | None
    reward_totals: Floats
    recommended: int | None = None
    rewards: Floats | None = None


class Ranked(NamedTuple):
    """A learner in its best variant, with its `unknown` settings, their `fitted` values, and θ's `prior`.

    `probability` takes all the ranked learners as equally likely beforehand.
    """

    learner: "Learner"
    unknown: Mapping[str, PriorSpec]
    prior: PriorSpec
    log_evidence: float
    probability: float
    fitted: Mapping[str, float]


class Learner:
    """The algorithm that made a log: a frozen dataclass whose fields are its public settings.

    It needs `play` alone. Without `likelihood` its posterior comes from ABC, and without `check`
    its logs are held to replays.
    """

    name: ClassVar[str] = "learner"
    # Its log is a `PhaseLog`.
    in_phases: ClassVar[bool] = False
    # Its `StepLog` has a leader and a challenger for each round.
    shows_pairs: ClassVar[bool] = False
    # The settings that are read off a user's log unless they are stated.
    inferred: ClassVar[tuple[str, ...]] = ()
    # The settings that may be `unknown`, or have a prior.
    continuous: ClassVar[tuple[str, ...]] = ()
    # It has `play_offers`, and a likelihood for logs with offers.
    takes_offers: ClassVar[bool] = False
    # Its logs come from real systems, so the noise level of a user's log is unknown unless stated.
    infers_noise: ClassVar[bool] = False
    # False if it only stands for whichever learner fits a log best.
    is_stated: ClassVar[bool] = True
    # Some minutes of `play_many`.
    most_simulated_rounds: ClassVar[float] = 1e8

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        """Run on rewards from any θ. An estimator may try it on guesses of its own."""
        raise NotImplementedError

    def play_offers(
        self, offers: Offers, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        """Run for as many rounds as there are offers."""
        raise InputError(f"{self.name} {NEEDS_FIXED_ARMS}")

    def replay(
        self, demonstration: "Demonstration", theta: Floats, rng: np.random.Generator
    ) -> Play:
        """Run in the circumstances of this log."""
        learner = self.lasting_as(demonstration.log)
        return learner.play(demonstration.arms.vectors, theta, demonstration.noise_sd, rng)

    def play_many(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Ints:
        """Each arm's pulls in a run on each row of `theta`."""
        return np.array([self.play(vectors, row, noise_sd, rng).log.counts for row in theta])

    def lasting_as(self, log: Any) -> Self:
        """The same learner, for replays of this log: it runs as long, or not much longer."""
        return self

    def identified(
        self, demonstration: "Demonstration", prior: PriorSpec = None
    ) -> "Demonstration":
        """The log under one definite learner, if this one stands for several."""
        return demonstration

    def ranking(self, demonstration: "Demonstration", prior: PriorSpec = None) -> list[Ranked]:
        """The learners that this one stands for, the best first."""
        return []

    def facing(self, demonstration: "Demonstration") -> "Demonstration":
        """A user's demonstration, with whatever this learner adds to it or reads off it."""
        return demonstration

    def spare_entries(self, demonstration: "Demonstration") -> int:
        """How many intercepts its likelihood takes after the entries of θ."""
        return 0

    def fixes_scale(self, demonstration: "Demonstration") -> bool:
        """Whether the log can tell θ from a multiple of it."""
        return True

    def check_arms(self, arms: Arms) -> None:
        """Raise `InputError` if it cannot run on these."""

    def outcome(self, arms: Arms, means: Floats, play: Play) -> dict[str, object]:
        """Columns of the results that say how a simulated run ended."""
        return {}

    def likelihood(
        self, demonstration: "Demonstration", prior: Gaussian, effort: Effort
    ) -> Likelihood:
        """What the log says of θ. `prior` only says roughly where to look.

        It raises `Mismatch` if no θ could have made the log.
        """
        raise NoLikelihood(f"irlbench has no likelihood for the decisions of {self.name}")

    def loosened(self, demonstration: "Demonstration", prior: Gaussian) -> Loose:
        """What the log would say if the stated settings were wrong. `prior` is as for `likelihood`."""
        likelihood = self.likelihood(demonstration, prior, Effort(cautious=True))
        noise = {"noise_sd": demonstration.noise_sd} if "noise_sd" in likelihood.free else {}
        return Loose(likelihood, noise)

    def preceded(
        self, demonstration: "Demonstration", rounds: int, theta: Floats, rng: np.random.Generator
    ) -> "Demonstration":
        """The log after so many simulated rounds, whose decisions `loosened` takes for no evidence."""
        raise Unsupported(f"{self.name} cannot make up for rounds that its log lacks")

    def check(
        self, demonstration: "Demonstration", assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        """Raise `Mismatch` if it cannot have made the log. Return what the check leaves in doubt."""
        raise NoLikelihood(f"{self.name} has no check of its own")

    def as_recorded(
        self, log: Any, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, PhaseLog | StepLog, dict[str, float]]:
        """Complete what a user's file leaves open: the learner, the log, and columns of results.

        `stated` lists the settings that were given, and `marked` is the file's `cut_short`, if any.
        """
        return self, replace(log, cut_short=bool(marked)), {}

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        """How often a full phase pulls each arm, for a file that does not say."""
        raise InputError(f"a log of {self.name} needs the column `pulls`")

    def split_into_phases(self, log: StepLog, arms: Arms) -> PhaseLog:
        """The phases of a plain list of pulls, for a file that does not mark them."""
        raise InputError(f"a log of {self.name} needs the column `phase`")


def unknown_settings(learner: Learner, noise_sd: object) -> dict[str, PriorSpec]:
    """The prior of each setting that has one, or the word `unknown`, in place of a number."""
    values = {"noise_sd": noise_sd} | {
        key: getattr(learner, key) for key in getattr(learner, "continuous", ())
    }
    return {
        key: UNKNOWNS[key].prior if isinstance(value, str) and value == UNKNOWN else value
        for key, value in values.items()
        if is_prior(value)
    }


@dataclass(frozen=True, eq=False)
class Demonstration:
    """All that an estimator is given. It holds neither θ nor a reward.

    A `recorded` log is a user's, so the learner may not have made it. `notes` become columns.
    If the log has `offers`, the arms hold their mean features.

    `unknown` has the prior of each setting that nobody knows, `noise_sd` included; a typical value
    stands in its place. `prior` replaces N(0, I/d) as the default prior of θ. `caveats` are
    what reading the log left in doubt, and `peers` are all the groups of its file.

    `reading` has a row for each column of a user's files: what it was `taken_for`, or `why` it was
    left out. Its `attrs["notes"]` say what else was decided, such as the order of the rows.
    """

    arms: Arms
    log: PhaseLog | StepLog
    learner: Learner
    noise_sd: float
    oracle: Oracle | None = None
    recorded: bool = False
    notes: Mapping[str, Any] = field(default_factory=dict)
    unknown: Mapping[str, PriorSpec] = field(default_factory=dict)
    prior: PriorSpec = None
    caveats: tuple[str, ...] = ()
    peers: tuple["Demonstration", ...] = field(default=(), repr=False)
    reading: "pd.DataFrame | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_setting("noise_sd", self.noise_sd)
        if not isinstance(self.learner, Learner):
            kind = type(self.learner).__name__
            raise InputError(f"a learner must derive from irlbench.Learner, and {kind} does not")
        self._set_unknowns_aside()
        if self.prior is None and self.offers is None:
            object.__setattr__(self, "prior", self.arms.default_prior)
        if self.offers is not None and not self.learner.takes_offers:
            raise InputError(f"{self.learner.name} {NEEDS_FIXED_ARMS}")
        if self.log.n_arms != len(self.arms):
            raise InputError(f"the log has {self.log.n_arms} arms, not {len(self.arms)}")
        if self.oracle is not None:
            check_integer("the oracle's best arm", self.oracle.best_arm, 0, len(self.arms) - 1)
            check_between("the oracle's best mean", self.oracle.best_mean, -np.inf)

    def _set_unknowns_aside(self) -> None:
        learner: Any = self.learner
        priors = unknown_settings(learner, self.noise_sd)
        typical = {key: UNKNOWNS[key].typical for key in priors}
        object.__setattr__(self, "unknown", {**self.unknown, **priors})
        object.__setattr__(self, "noise_sd", typical.pop("noise_sd", self.noise_sd))
        object.__setattr__(self, "learner", replace(learner, **typical) if typical else learner)

    def with_settings(self, settings: Mapping[str, Any]) -> "Demonstration":
        """The same log, taken to come from other values of `noise_sd` or of the learner's settings."""
        own = {key: value for key, value in settings.items() if key != "noise_sd"}
        learner: Any = self.learner
        return replace(
            self,
            learner=replace(learner, **own) if own else learner,
            noise_sd=settings.get("noise_sd", self.noise_sd),
            unknown={key: prior for key, prior in self.unknown.items() if key not in settings},
        )

    @property
    def offers(self) -> Offers | None:
        """Each round's features, or None if the arms never change."""
        return self.log.offers if isinstance(self.log, StepLog) else None

    @property
    def has_plain_arms(self) -> bool:
        """Whether θ is simply each arm's mean."""
        vectors = self.arms.vectors
        square = self.offers is None and len(vectors) == self.arms.d
        return square and np.array_equal(vectors, np.eye(len(vectors)))

    @property
    def features(self) -> tuple[str, ...]:
        """The names of θ's entries, in order."""
        return self.arms.features

    @property
    def view(self) -> str:
        """`decisions` if the log shows more than the pulls, or else `actions`."""
        return "decisions" if self.log.has_decisions else "actions"

    @property
    def phase_log(self) -> PhaseLog:
        """The log, for an estimator that needs phases."""
        if not isinstance(self.log, PhaseLog):
            raise Unsupported(f"needs a log of phased elimination, not of {self.learner.name}")
        return self.log

    @property
    def step_log(self) -> StepLog:
        """The log, for an estimator that needs the order of the pulls."""
        if not isinstance(self.log, StepLog):
            raise Unsupported(f"needs a step-by-step log, which {self.learner.name} does not make")
        return self.log

    def seen_as(self, view: str) -> "Demonstration":
        """Hide the decisions if the view is `actions`."""
        check_choice("view", view, VIEWS)
        return self if view == "decisions" else replace(self, log=self.log.pulls_alone())

    def require_oracle(self) -> Oracle:
        """The oracle, for an estimator that cannot do without it."""
        if self.oracle is None:
            raise Unsupported("needs the oracle (the best arm and its mean), which was not given")
        return self.oracle
