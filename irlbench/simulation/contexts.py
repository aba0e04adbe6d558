"""Instances for the learners that maximise their reward: offers, contexts and plain arms."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from irlbench.core import Arms, Offers
from irlbench.core.checks import check_integer
from irlbench.core.offers import check_offers, with_intercept
from irlbench.core.streams import stream
from irlbench.simulation.instances import Instance, unit_prior


@dataclass(frozen=True)
class Contextual:
    """`n_arms` new offers from N(0, I/d) in every round, and one θ from N(0, I/d)."""

    any_size: ClassVar[bool] = True

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        check_offers(1, n_arms, d)
        theta = stream(seed, "contextual", d, trial).normal(scale=d**-0.5, size=d)
        offers = partial(_new_offers, (seed, "offers", d, n_arms, trial), n_arms, d)
        return Instance(Arms(np.zeros((n_arms, d))), theta, offers=offers)


@dataclass(frozen=True)
class PerArm:
    """A context from N(0, I/d) in every round, and a θ from N(0, I/d) for each of `n_arms` arms."""

    any_size: ClassVar[bool] = True

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        offers = partial(_contexts, (seed, "contexts", d, n_arms, trial), n_arms, d)
        arms = offers(1).mean_arms([str(arm) for arm in range(n_arms)])
        theta = stream(seed, "per_arm", d, n_arms, trial).normal(scale=d**-0.5, size=n_arms * d)
        arms = replace(arms, vectors=0 * arms.vectors)
        return Instance(arms, theta, offers=offers, prior=unit_prior(d))


@dataclass(frozen=True)
class Plain:
    """`n_arms` arms without features, whose means are uniform between 0 and 1. It ignores d."""

    any_size: ClassVar[bool] = True

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        check_integer("n_arms of instance=plain", n_arms, 2, 64)
        ids = tuple(str(arm) for arm in range(n_arms))
        theta = stream(seed, "plain", n_arms, trial).uniform(size=n_arms)
        return Instance(Arms(np.eye(n_arms), ids, ids), theta, prior="Beta(1, 1)")


def as_seen_by(instance: Instance, learner: object) -> Instance:
    """With a learner's intercept among the features. Its true value is 0."""
    if not (getattr(learner, "names_intercept", False) and getattr(learner, "intercept", False)):
        return instance
    arms, _ = with_intercept(instance.arms, instance.offers(1) if instance.offers else None)
    if arms.d == instance.arms.d:
        return instance
    known = dict(zip(instance.arms.features, instance.theta, strict=True))
    theta = np.array([known.get(name, 0.0) for name in arms.features])
    offers = partial(_with_intercept, instance) if instance.offers else None
    return replace(instance, arms=arms, theta=theta, offers=offers)


def _with_intercept(instance: Instance, rounds: int) -> Offers:
    assert instance.offers is not None
    return instance.offers(rounds).with_intercept()


def _new_offers(names: tuple[object, ...], n_arms: int, d: int, rounds: int) -> Offers:
    check_offers(rounds, n_arms, d)
    vectors = stream(*names).normal(scale=d**-0.5, size=(rounds, n_arms, d))  # type: ignore[arg-type]
    return Offers(vectors, np.tile(np.arange(n_arms), (rounds, 1)))


def _contexts(names: tuple[object, ...], n_arms: int, d: int, rounds: int) -> Offers:
    check_offers(rounds, n_arms, n_arms * d)
    contexts = stream(*names).normal(scale=d**-0.5, size=(rounds, d))  # type: ignore[arg-type]
    return Offers.per_arm(contexts, n_arms, [f"c{index}" for index in range(d)])
