"""What each round of a log shows, whatever the settings: who led whom, and the logged odds."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from irlbench.core import StepLog
from irlbench.core.arrays import Bools, Floats, Ints, padded
from irlbench.learners.parts.policy import Policy
from irlbench.learners.stepwise.propensities import ABSOLUTE, RELATIVE, exploration, offer_counts
from irlbench.learners.stepwise.rounds import Rounds
from irlbench.likelihoods.chain.arrays import LAPSE
from irlbench.samplers.polytope import Polytope, nearest_point

MOST_FACETS = 48
MOST_PASSES = 7
# Below this, rounding would spoil a propensity's logarithm.
LEAST_CHANCE = 1e-4


class Observed(NamedTuple):
    """For each of T rounds, the `leader` is the slot whose leads over the m `rivals` are tested.

    That is the pull, unless propensities show which offer was the best. `led` is then 1, or 0 if the
    round explored and shows nothing; without them it is NaN. The odds are those of `Choices`.
    """

    slot: Ints
    leader: Ints
    rivals: Ints  # (T, m), with −1 for none
    offer_count: Ints
    chose: Bools
    led: Floats
    propensity: Floats
    rival_odds: Floats
    pull_odds: Floats

    @property
    def has_odds(self) -> bool:
        """Whether logged odds take the place of the choices."""
        return len(self.rival_odds) + len(self.pull_odds) > 0

    @property
    def odds_known(self) -> Ints:
        """The number of each round's odds that are known."""
        odds = self.rival_odds if len(self.rival_odds) else self.pull_odds[:, None]
        return np.isfinite(odds).sum(axis=1)


def observed_choices(policy: Policy, log: StepLog, rounds: Rounds, uses_odds: bool) -> Observed:
    """Raises `Mismatch` if the propensities cannot be this policy's."""
    slots, counts, chose = log.slots, offer_counts(log), np.asarray(rounds.forced) < 0
    leader, led = slots, np.full(log.rounds, np.nan)
    chances = None if log.offers is None else log.offers.chances
    propensity = led if log.propensities is None else log.propensities
    if log.propensities is not None and not policy.has_random_scores:
        exploration(log, chose)
        of_leader = propensity
        if chances is not None:
            leader = np.where(np.isnan(propensity), slots, np.nan_to_num(chances).argmax(axis=1))
            of_leader = chances[np.arange(log.rounds), leader]
        leads = of_leader > (1 + RELATIVE) / counts + ABSOLUTE
        led = np.where(np.isnan(of_leader), np.nan, leads)
    rivals = _rivals(policy, rounds, leader)
    rival_odds, pull_odds = np.zeros((0, rivals.shape[1])), np.zeros(0)
    if policy.has_random_scores and uses_odds and np.isfinite(propensity).mean() > 0.5:
        own = _unexplored(propensity, counts, float(policy.explore))
        if chances is not None and policy.temperature is not None:
            others = _unexplored(chances, counts[:, None], float(policy.explore))
            rival_odds = np.log(own[:, None] / np.take_along_axis(others, rivals, axis=1))
            rival_odds[rivals < 0] = np.nan
        else:
            pull_odds = np.where(own < 1 - LEAST_CHANCE, logit(own), np.nan)
    return Observed(slots, leader, rivals, counts, chose, led, propensity, rival_odds, pull_odds)


def tie_winners(seen: Observed, ties: str, batch: int) -> Floats:
    """Give the odds at which each rival would take a tie from the leader.

    Any pull may win a tie now and then. But a first batch is all ties, and a model would gain by
    each one that it forgave, so that batch shows whether the rule is kept or ties go at random.
    """
    ahead = (
        seen.rivals < seen.leader[:, None]
        if ties == "first"
        else seen.rivals > seen.leader[:, None]
    )
    ahead &= seen.rivals >= 0
    is_kept = batch == 1 or ahead[seen.chose][:batch].any(axis=1).sum() < batch / 2
    if ties == "random" or not is_kept:
        return np.ones(ahead.shape)
    return ahead / (1.0 if batch == 1 else LAPSE)


def geometry(rounds: Rounds, seen: Observed) -> tuple[Floats, Floats]:
    """Give the `basis` and the `normals` of the choices."""
    offers, (slots, d) = np.asarray(rounds.offers), rounds.offers.shape[1:]
    rows = np.arange(len(seen.slot))[:, None] % len(offers)
    leads = offers[rows, seen.rivals]
    np.subtract(offers[rows, seen.leader[:, None]], leads, out=leads)
    leads[seen.rivals < 0] = 0
    if works_on_leads(slots, d):
        return leads, np.eye(leads.shape[1])[None]
    return np.eye(d)[None], leads


def works_on_leads(slots: int, d: int) -> bool:
    """Whether a round has no more leads than the estimate has entries."""
    return slots - 1 <= d


def passes_needed(policy: Policy, slots: int, d: int) -> int:
    """The more offers there are for each dimension, the narrower the cone in which one is the best."""
    if policy.perturbation is None or slots <= 2 * d:
        return 1
    return min(1 + math.ceil(math.log(slots) / max(d - 1, 1)), MOST_PASSES)


def _unexplored(chances: Floats, counts: Ints, explore: float) -> Floats:
    own = (chances - explore / counts) / (1 - explore)
    return np.where(own > LEAST_CHANCE + RELATIVE * explore / counts, np.minimum(own, 1), np.nan)


def _rivals(policy: Policy, rounds: Rounds, leader: Ints) -> Ints:
    """Among fixed arms with no bonus, a leader need only beat its neighbours."""
    slots, d = rounds.offers.shape[1:]
    in_cone = policy.bonus is None and policy.temperature is None
    if len(rounds.offers) < len(leader) and in_cone and not works_on_leads(slots, d):
        pulled, rows = np.unique(leader, return_inverse=True)
        lists = [_neighbours(np.asarray(rounds.offers[0]), arm) for arm in pulled]
        width = min(-(-max(map(len, lists)) // 4) * 4 or 1, slots - 1)
        return np.array([padded(each, (width,), -1) for each in lists])[rows]
    rivals = (leader[:, None] + np.arange(1, max(slots, 2))) % slots
    offered = np.take_along_axis(np.asarray(rounds.offered), rivals, 1)
    return np.where(offered & (rivals != leader[:, None]), rivals, -1)


def _neighbours(vectors: Floats, arm: int) -> Ints:
    ahead = vectors[arm] - vectors
    lengths = np.linalg.norm(ahead, axis=1)
    others = np.flatnonzero(lengths > 0)
    cone = Polytope(ahead[others] / lengths[others, None], np.zeros(len(others)))
    inside = nearest_point(cone, margin=1.0)
    if inside is None:
        return others[np.argsort(lengths[others])[:MOST_FACETS]]
    return others[cone.facets(inside, MOST_FACETS)]
