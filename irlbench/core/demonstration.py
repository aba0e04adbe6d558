"""What an observer sees of one run: a log, and the learner that answers for it."""

import inspect
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from irlbench.core.arms import Arms, Oracle
from irlbench.core.arrays import Bools, Floats, Ints, array_hash
from irlbench.core.checks import check_between, check_choice, check_integer
from irlbench.core.errors import InputError, Unsupported
from irlbench.core.likelihood import PriorSpec
from irlbench.core.logs import PhaseLog, StepLog
from irlbench.core.offers import Offers
from irlbench.core.settings import NOISE, UNKNOWN, Setting, declarations, is_prior

if TYPE_CHECKING:
    import pandas as pd

VIEWS = ("decisions", "actions")
NEEDS_FIXED_ARMS = (
    "needs arms whose features never change. For contexts or changing offers, choose a learner such "
    "as demonstrator=linucb or, for a log of your own, demonstrator=auto"
)
# To ignore one of these would give the posterior of another learner than the one that was meant.
NO_LONGER_CALLED = {
    "likelihood": "write `log_likelihood(demonstration, theta)` in its place",
    "check": "remove it, since a log is checked by the learner's parts or by replays",
    **dict.fromkeys(
        ["decide", "walls"],
        "write the rule as a `bonus`, or derive from irlbench.Learner and write `play`",
    ),
}


class Play(NamedTuple):
    """One run of a learner: its log, its own last estimate, and each arm's summed rewards.

    Where sums do not suffice, `rewards` has each round's, less the baseline.
    """

    log: PhaseLog | StepLog
    forward: Floats | None
    reward_totals: Floats
    recommended: int | None = None
    rewards: Floats | None = None


class Session(NamedTuple):
    """One of several runs that share a learner's settings, each with a blank memory and its own θ."""

    arms: Arms
    log: StepLog


class Learner:
    """The algorithm that made a log: a frozen dataclass whose fields are its public settings.

    It needs `play` alone, and its posterior then comes from ABC. With a method
    `log_likelihood(demonstration, theta)` in JAX, the posterior rests on that.
    """

    name: ClassVar[str] = "learner"
    # Its log is a `PhaseLog`.
    in_phases: ClassVar[bool] = False
    # The name of the learner that takes in all of its kind.
    family: ClassVar[str] = ""
    # A phase may pull arms that were eliminated before it.
    pulls_fallen_arms: ClassVar[bool] = False
    # Its `StepLog` has a leader and a challenger for each round.
    shows_pairs: ClassVar[bool] = False
    # The settings that are read off a user's log unless they are stated.
    inferred: ClassVar[tuple[str, ...]] = ()
    # It has `play_offers`, and a likelihood for logs with offers.
    takes_offers: ClassVar[bool] = False
    # It chooses for reward, round by round, so its choices show only how the offers differ.
    maximises: ClassVar[bool] = False
    # To add one number to every arm's mean would change none of its choices.
    ignores_level: ClassVar[bool] = False
    # It only lists the learners that may have made a log, as its `variants`.
    is_a_list: ClassVar[bool] = False
    # Some minutes of `play_many`.
    most_simulated_rounds: ClassVar[float] = 1e8

    def __init_subclass__(cls) -> None:
        for method, upgrade in NO_LONGER_CALLED.items():
            if callable(vars(cls).get(method)):
                raise InputError(
                    f"{cls.__name__} has a method `{method}`, which irlbench does not call: {upgrade}"
                )

    def __post_init__(self) -> None:
        for key, declared in self.declared_settings.items():
            if getattr(self, key) is not None or getattr(type(self), key, 0) is not None:
                declared.check(f"demonstrator.{key}", getattr(self, key))

    @property
    def declared_settings(self) -> dict[str, Setting]:
        """The declarations of its fields, by which their values are checked."""
        return declarations(type(self))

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

    def facing(self, noise: str) -> Self:
        """The same learner, for a simulation whose noise has this law."""
        if noise != "gaussian":
            raise InputError(f"{self.name} draws its own rewards, so it cannot take noise={noise}")
        return self

    def lasting_as(self, log: Any) -> Self:
        """The same learner, for replays of this log: it runs as long, or not much longer."""
        return self

    def with_log_defaults(self, demonstration: "Demonstration") -> "Demonstration":
        """Complete a user's demonstration with what this learner adds to it or reads off it."""
        return demonstration

    def variants(self, demonstration: "Demonstration") -> list["Demonstration"]:
        """List the forms of this learner among which a user's log is to decide, if there are any."""
        return []

    def spare_entries(self, demonstration: "Demonstration") -> int:
        """How many intercepts its likelihood takes after the entries of θ."""
        return 0

    def values_in_use(self) -> dict[str, Any]:
        """Give the continuous settings on which its choices depend."""
        declared = self.declared_settings
        values = {key: getattr(self, key) for key, x in declared.items() if x.kind is float}
        return {key: x for key, x in values.items() if x is not None and not declared[key].choices}

    def open_settings(self) -> list[str]:
        """List what is inferred from a user's log, unless it is stated. A default of 0 is the rule's."""
        if own := getattr(self, "log_likelihood", None):
            return [x for x in inspect.signature(own).parameters if x == "noise_sd"]
        declared, values = self.declared_settings, self.values_in_use().items()
        own = (key for key, x in values if x and declared[key].prior)
        return ["noise_sd", *(key for key in own if not declared[key].keeps_default)]

    def length_needs(self, demonstration: "Demonstration") -> str:
        """Say what would fix θ's length, to a user whose answer is a direction."""
        return "θ's length needs noise_sd, or a setting in the rewards' unit such as alpha"

    def fixing_scale(self, demonstration: "Demonstration") -> list[str]:
        """List the statements by which the log can tell θ from a multiple of it."""
        if getattr(self, "log_likelihood", None):
            return [f"the likelihood of {self.name}"]
        values, declared = self.values_in_use(), settings_of(self)
        return [
            f"{key}={value:g}"
            for key, value in ({"noise_sd": demonstration.noise_sd} | values).items()
            if value and declared[key].scales and demonstration.states(key)
        ]

    def check_arms(self, arms: Arms) -> None:
        """Raise `InputError` if it cannot run on these."""

    def outcome(self, arms: Arms, means: Floats, play: Play) -> dict[str, object]:
        """Columns of the results that say how a simulated run ended."""
        return {}

    def as_recorded(
        self, log: Any, arms: Arms, stated: Collection[str], marked: bool | None
    ) -> tuple[Self, PhaseLog | StepLog, dict[str, float]]:
        """Complete what a user's file leaves open: the learner, the log, and columns of results.

        `stated` lists the settings that were given, and `marked` is the file's `cut_short`, if any.
        """
        return self, replace(log, cut_short=bool(marked)), {}

    def with_schedule(self) -> "Learner":
        """The learner by whose schedule a file is read that lacks the phases or the pulls."""
        return self

    def pulls(self, phase: int, vectors: Floats, active: Bools) -> Ints:
        """How often a full phase pulls each arm, for a file that does not say."""
        raise InputError(f"a log of {self.name} needs the column `pulls`")

    def split_into_phases(self, log: StepLog, arms: Arms) -> PhaseLog:
        """The phases of a plain list of pulls, for a file that does not mark them."""
        raise InputError(f"a log of {self.name} needs the column `phase`")


def settings_of(learner: Learner) -> dict[str, Setting]:
    """Give the declarations of `noise_sd` and of the learner's settings."""
    return {"noise_sd": NOISE} | learner.declared_settings


def unknown_settings(learner: Learner, noise_sd: object) -> dict[str, PriorSpec]:
    """Give the prior of each setting that has one, or the word `unknown`, in place of a number."""
    unknown = {}
    for key, declared in settings_of(learner).items():
        value: Any = noise_sd if key == "noise_sd" else getattr(learner, key)
        if declared.prior and is_prior(value):
            unknown[key] = declared.prior if value == UNKNOWN else value
    return unknown


@dataclass(frozen=True, eq=False)
class Demonstration:
    """All that an estimator is given. It holds neither θ nor a reward.

    A `recorded` log is a user's, so the learner may not have made it. `notes` become columns.
    If the log has `offers`, the arms hold their mean features.

    `unknown` has the prior of each setting that nobody knows, `noise_sd` included; a typical value
    stands in its place. `unstated` lists the settings that the owner of a recorded log left out.
    `prior` replaces N(0, I/d) as the default prior of θ. `caveats` are
    what reading the log left in doubt, and `peers` are all the groups of its file. If the log is one
    of its learner's `sessions`, the unknown settings are inferred from them all.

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
    unstated: frozenset[str] = frozenset()
    sessions: tuple[Session, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        NOISE.check("noise_sd", self.noise_sd)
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
        typical = {key: settings_of(learner)[key].typical for key in priors}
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
            unstated=self.unstated.difference(settings),
        )

    def stating_only(self, stated: Collection[str]) -> "Demonstration":
        """The same log, of whose settings only these are known. The others' defaults are mere guesses."""
        declared = settings_of(self.learner)
        found = replace(self, unstated=frozenset(declared) - {*stated})
        found = self.learner.with_log_defaults(found)
        open_keys = (key for key in found.learner.open_settings() if key in found.unstated)
        return replace(found, unknown={x: declared[x].prior for x in open_keys} | {**found.unknown})

    def states(self, key: str) -> bool:
        """Whether this setting's value is a fact, and no stand-in."""
        return key not in self.unknown and key not in self.unstated

    @property
    def shows_stop(self) -> bool:
        """Whether a search was seen to stop, by a rule that is known."""
        return not self.log.cut_short and self.states("epsilon")

    @property
    def content(self) -> tuple[Hashable, ...]:
        """All of a log and its settings that a fit rests on, as a key for a cache."""
        log, offers = self.log, self.offers
        arrays: list[Any] = [self.arms.vectors]
        if isinstance(log, PhaseLog):
            arrays += [log.pulls, log.eliminated]
        else:
            arrays += [log.pulled, log.pairs, log.propensities, *log.history]
        arrays += [] if offers is None else [offers.vectors, offers.arms, offers.chances]
        settings = self.learner, self.noise_sd, self.prior, *self.unknown.items()
        settings += (self.unstated, self.recorded, *(x.content[-1] for x in self.each_session()))
        return (
            *settings,
            self.features,
            offers and offers.context,
            log.cut_short,
            array_hash(arrays),
        )

    def each_session(self) -> list["Demonstration"]:
        """Give every session's log on its own, under this one's settings."""
        return [replace(self, arms=arms, log=log, sessions=()) for arms, log in self.sessions]

    @property
    def first_session(self) -> "Demonstration":
        """The one that stands for all, in what concerns only the settings that they share."""
        return replace(self, **self.sessions[0]._asdict()) if self.sessions else self

    def value_of(self, key: str) -> Any:
        """Give the value of `noise_sd` or of a setting of the learner, which is typical if it is unknown."""
        return self.noise_sd if key == "noise_sd" else getattr(self.learner, key)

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
