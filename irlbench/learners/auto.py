"""`auto`: for a log whose learner nobody knows. It fits the plausible ones, and takes the best."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import lru_cache
from itertools import product
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from irlbench.core import Demonstration, InputError, Learner, Offers, Play, Unsupported
from irlbench.core.arrays import Floats, Ints, array_hash
from irlbench.core.demonstration import Ranked
from irlbench.core.likelihood import PriorSpec
from irlbench.core.unknowns import UNKNOWN
from irlbench.learners.gradient import Gradient, VowpalWabbit
from irlbench.learners.greedy import EpsilonGreedy, Softmax
from irlbench.learners.lints import LinTS
from irlbench.learners.linucb import LinUCB
from irlbench.learners.online.comparison import (
    Candidate,
    log_likelihood_at,
    suits_propensities,
    weigh,
)
from irlbench.learners.online.rule import Setting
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
# Changes to the memory that are tried on the best learner. Those that it keeps are tried on the others.
SHARED_CHANGES: tuple[Mapping[str, object], ...] = (
    {"rewards": "binary"},
    {"baseline": UNKNOWN},
    {"intercept": True},
    {"regularization": UNKNOWN},
)
# Changes to the choice, for each learner that has the setting and comes near the best.
OWN_CHANGES: tuple[Mapping[str, object], ...] = (
    {"shared_draw": True},
    {"width_floor": 1.0},
    {"explore": UNKNOWN},
)
BATCHES = (1, 2, 4, 5, 8, 10, 16, 20, 25, 30, 32, 40, 50, 64, 100, 128, 200, 250, 256, 500, 1000)
# In log evidence: the prior odds against each change, and how near the best a learner must come.
PENALTY, NEAR = 2.0, 40.0
SURE = 0.8
CANNOT_PLAY = "auto stands for several learners, so it cannot be simulated; name one"


@dataclass(frozen=True)
class Auto(Learner):
    """Its settings hold for every learner that has them. Those left at None are inferred.

    Unless `forced` is stated, the first rounds, one for each offer, are not taken as the learner's choices.
    """

    name: ClassVar[str] = "auto"
    takes_offers: ClassVar[bool] = True
    infers_noise: ClassVar[bool] = True
    is_stated: ClassVar[bool] = False

    _: KW_ONLY
    regularization: Setting = None
    explore: Setting = None
    batch: int | None = None
    forced: int | None = None
    intercept: bool | None = None
    discount: Setting = None
    ties: str = "random"
    rewards: str | None = None
    baseline: Setting = None

    def __post_init__(self) -> None:
        EpsilonGreedy(**self._stated)

    @property
    def _stated(self) -> dict[str, Any]:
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

    def fixes_scale(self, demonstration: Demonstration) -> bool:
        return "noise_sd" not in demonstration.unknown or self.rewards == "binary"

    def facing(self, demonstration: Demonstration) -> Demonstration:
        """The features, the prior and the noise level are the same for every learner."""
        plain = Softmax(
            intercept=bool(self.intercept), rewards=self.rewards or "gaussian", baseline=0.0
        )
        return plain.facing(demonstration)

    def identified(self, demonstration: Demonstration, prior: PriorSpec = None) -> Demonstration:
        best, *others = self.ranking(demonstration, prior)
        caveats = demonstration.caveats
        if best.probability < SURE:
            caveats += (
                f"the log hardly tells {best.learner.name} ({best.probability:.0%}) from "
                f"{others[0].learner.name} ({others[0].probability:.0%}), and θ rests on the first",
            )
        return replace(
            demonstration,
            learner=best.learner,
            unknown=best.unknown,
            prior=best.prior,
            caveats=caveats,
        )

    def ranking(self, demonstration: Demonstration, prior: PriorSpec = None) -> list[Ranked]:
        known = _remembered(self, _key(demonstration), prior)
        if not known:
            known += self._rank(demonstration, prior)
        return known

    def _rank(self, demonstration: Demonstration, prior: PriorSpec) -> list[Ranked]:
        candidates = [weigh(each, prior) for each in self._first_tries(demonstration)]
        if not candidates:
            raise Unsupported("no learner fits both the stated settings and the propensities")
        candidates.sort(key=lambda each: -each.log_evidence)
        # The best of the plain learners may be the wrong one, so the one that overtakes it is changed too.
        tried: set[int] = set()
        for _ in range(2):
            leader = max(range(len(candidates)), key=lambda index: candidates[index].log_evidence)
            if leader not in tried:
                tried.add(leader)
                candidates = self._improved(candidates, leader, prior)
        best: dict[str, Candidate] = {}
        for candidate in sorted(candidates, key=lambda each: -each.log_evidence):
            best.setdefault(candidate.demonstration.learner.name, candidate)
        chances = softmax([each.log_evidence for each in best.values()])
        return [
            Ranked(
                each.demonstration.learner,
                each.demonstration.unknown,
                each.demonstration.prior,
                each.log_evidence,
                float(chance),
                {key: float(each.fit.sites[key][0]) for key in each.demonstration.unknown},
            )
            for each, chance in zip(best.values(), chances, strict=True)
        ]

    def _first_tries(self, demonstration: Demonstration) -> Iterator[Demonstration]:
        families = FAMILIES + (FOR_OFFERS if demonstration.offers is not None else ())
        families += FOR_PLAIN_ARMS if demonstration.has_plain_arms else ()
        for kind, settings in families:
            shared = {"forced": None} | self._stated
            own = {field.name for field in fields(kind)}
            if any(shared[key] != getattr(kind, key) for key in shared.keys() - own):
                continue
            learner = kind(**{**settings, **{key: shared[key] for key in shared.keys() & own}})
            each = replace(demonstration, learner=learner)
            check_start = replace(each, learner=replace(learner, forced=self.forced or 0))
            if suits_propensities(check_start):
                yield learner.facing(each)

    def _improved(
        self, candidates: list[Candidate], leader: int, prior: PriorSpec
    ) -> list[Candidate]:
        """A change is kept if it raises a learner's evidence."""
        candidates = list(candidates)

        def attempt(index: int, change: Mapping[str, object]) -> bool:
            old = candidates[index]
            if self._may_change(old.demonstration, change):
                with suppress(Unsupported):
                    changed = old.demonstration.with_settings(change)
                    changed = changed.learner.facing(changed) if "rewards" in change else changed
                    new = weigh(changed, prior, old if "rewards" not in change else None)
                    new = new._replace(penalty=old.penalty + PENALTY)
                    candidates[index] = max(old, new, key=lambda each: each.log_evidence)
            return candidates[index] is not old

        for change in (_likeliest_batch(candidates[leader]), *SHARED_CHANGES):
            if attempt(leader, change):
                for index in set(range(len(candidates))) - {leader}:
                    attempt(index, change)
        for change, index in product(OWN_CHANGES, range(len(candidates))):
            if (
                candidates[index].log_evidence
                > max(each.log_evidence for each in candidates) - NEAR
            ):
                attempt(index, change)
        return candidates

    def _may_change(self, demonstration: Demonstration, change: Mapping[str, object]) -> bool:
        learner: Any = demonstration.learner
        ((key, value),) = change.items()
        own = key in {field.name for field in fields(learner)}
        if (
            not own
            or key in self._stated
            or key in demonstration.unknown
            or getattr(learner, key) == value
        ):
            return False
        per_arm = demonstration.offers is not None and bool(demonstration.offers.context)
        if key == "shared_draw":
            return (per_arm or demonstration.has_plain_arms) and not learner.spare_entries(
                demonstration
            )
        if key == "intercept":
            return demonstration.offers is not None and not getattr(learner, "shared_draw", False)
        if key == "rewards":
            linear = demonstration.offers is None and not demonstration.has_plain_arms
            return "noise_sd" in demonstration.unknown and not linear
        if key == "explore":
            return demonstration.step_log.propensities is None
        return key != "baseline" or demonstration.offers is not None


def _likeliest_batch(candidate: Candidate) -> dict[str, object]:
    """At the candidate's own mode."""
    seen = candidate.demonstration
    sizes = [size for size in BATCHES if 3 * size <= seen.log.rounds] or [1]
    return {
        "batch": max(
            sizes, key=lambda x: log_likelihood_at(candidate, seen.with_settings({"batch": x}))
        )
    }


def _key(demonstration: Demonstration) -> Hashable:
    """All of a demonstration that its ranking rests on."""
    log, offers = demonstration.step_log, demonstration.offers
    arrays = [demonstration.arms.vectors, log.pulled, log.propensities]
    arrays += [] if offers is None else [offers.vectors, offers.arms, offers.chances]
    priors = demonstration.noise_sd, demonstration.prior, *demonstration.unknown.items()
    return *priors, demonstration.features, offers and offers.context, array_hash(arrays)


@lru_cache(maxsize=256)
def _remembered(*key: object) -> list[Ranked]:
    """The check, the estimate and the report all ask for the same ranking."""
    return []
