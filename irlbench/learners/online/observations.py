"""What each round of a log shows: who led whom, and what a logged propensity adds to that."""

import numpy as np
from scipy.special import logit

from irlbench.core import Demonstration, Mismatch, StepLog, Unsupported
from irlbench.core.arrays import Bools, Floats, Ints, padded
from irlbench.learners.online.filter import Choices
from irlbench.learners.online.rounds import Rounds
from irlbench.learners.online.rule import OnlineRule
from irlbench.samplers.polytope import Polytope, nearest_point

MOST_FACETS = 48
# Fewer propensities than this may all be uniform by chance.
OPENING = 20
# Logged propensities are often rounded: by this share, or by this much.
RELATIVE, ABSOLUTE = 0.02, 6e-4
# Below this, rounding would spoil a propensity's logarithm.
LEAST_CHANCE = 1e-4


def observed_choices(learner: OnlineRule, demonstration: Demonstration, rounds: Rounds) -> Choices:
    """Raises `Mismatch` if the propensities cannot be this learner's."""
    log = demonstration.step_log
    slots, counts = log.slots, offer_counts(log)
    leader, nothing = slots, np.full(log.rounds, np.nan)
    share, otherwise, log_odds = nothing, nothing, None
    chances = None if log.offers is None else log.offers.chances
    propensity, chose = log.propensities, np.asarray(rounds.forced) < 0
    random_scores = learner.perturbs or learner.softness is not None
    if propensity is not None and not random_scores:
        exploration(log, chose)
        if chances is not None:
            leader = np.where(np.isnan(propensity), slots, np.nan_to_num(chances).argmax(axis=1))
            propensity = chances[np.arange(log.rounds), leader]
        leads = propensity > (1 + RELATIVE) / counts + ABSOLUTE
        share = np.where(np.isnan(propensity), np.nan, leads)
        otherwise = 1 - share
    rivals = _rivals(learner, demonstration, rounds, leader)
    uses_odds = random_scores and "explore" not in demonstration.unknown
    if propensity is not None and uses_odds and np.isfinite(propensity).mean() > 0.5:
        own = _unexplored(propensity, counts, learner.explore)
        log_odds = np.where(own < 1 - LEAST_CHANCE, logit(own), np.nan)
        if chances is not None and learner.softness is not None:
            others = _unexplored(chances, counts[:, None], learner.explore)
            log_odds = np.log(own[:, None] / np.take_along_axis(others, rivals, axis=1))
            log_odds[rivals < 0] = np.nan
    return Choices(slots, leader, rivals, share, otherwise, log.propensities, log_odds)


def check_propensities(demonstration: Demonstration, forced: int | None) -> None:
    """Refuse at once a log whose propensities show that no learner's fit can work."""
    log = demonstration.step_log
    if log.propensities is None or np.isfinite(log.propensities).sum() < OPENING:
        return
    counts = offer_counts(log)
    uniform = _near(log.propensities, 1 / counts)
    if (uniform | np.isnan(log.propensities)).all():
        raise Unsupported(
            "every logged propensity is that of a uniform pick, so the choices say nothing of θ"
        )
    # A learner that knows nothing has no reason to weigh plain arms differently, unless it is greedy.
    first = log.propensities[0]
    if demonstration.has_plain_arms and forced == 0 and not uniform[0] and first < 0.5:
        raise Mismatch(
            f"the first round's propensity is {first:.3g}, where a learner that had seen nothing "
            f"would give {1 / counts[0]:.3g}. So the log starts late or is a sample of the traffic, "
            "and irlbench needs every round from the learner's first"
        )


def exploration(log: StepLog, chose: Bools) -> float | None:
    """The ε of a learner that otherwise pulls a best offer, read off its propensities, if they show it."""
    assert log.propensities is not None
    known = np.flatnonzero(chose & np.isfinite(log.propensities))
    chance, counts = log.propensities[known], offer_counts(log)[known]
    telling = ~_near(chance, 1 / counts)
    if not telling.any():
        return None
    implied = np.where(
        chance * counts < 1, chance * counts, (1 - chance) * counts / (counts - 1 + 1e-300)
    )
    explore = float(np.clip(np.median(implied[telling]), 0, 1))
    # Offers that tie for best share their chance.
    tied = np.maximum(np.round((1 - explore) / np.maximum(chance - explore / counts, 1e-9)), 1)
    fits = _near(chance, explore / counts) | (
        (tied <= counts) & _near(chance, (1 - explore) / tied + explore / counts)
    )
    if (~fits).mean() > 0.02:
        row = int(np.argmin(fits))
        raise Mismatch(
            f"the propensity of round {known[row] + 1}, {chance[row]:.3g}, is not one that a learner "
            f"gives if it pulls its best offer and explores with a fixed chance ({explore:.3g})"
        )
    return explore


def offer_counts(log: StepLog) -> Ints:
    """The number of offers in each round."""
    return (
        np.full(log.rounds, log.n_arms)
        if log.offers is None
        else (log.offers.arms >= 0).sum(axis=1)
    )


def _near(logged: Floats, exact: Floats) -> Bools:
    return abs(logged - exact) <= RELATIVE * exact + ABSOLUTE


def _unexplored(chances: Floats, counts: Ints, explore: float) -> Floats:
    own = (chances - explore / counts) / (1 - explore)
    return np.where(own > LEAST_CHANCE + RELATIVE * explore / counts, np.minimum(own, 1), np.nan)


def _rivals(
    learner: OnlineRule, demonstration: Demonstration, rounds: Rounds, leader: Ints
) -> Ints:
    """Among fixed arms with no bonus, a leader need only beat its neighbours."""
    vectors = demonstration.arms.vectors
    in_cone = not learner.adds_bonus and learner.softness is None
    if rounds.offered is None and in_cone and len(vectors) > vectors.shape[1] + 1:
        pulled, rows = np.unique(leader, return_inverse=True)
        lists = [_neighbours(vectors, arm) for arm in pulled]
        width = min(-(-max(map(len, lists)) // 4) * 4 or 1, len(vectors) - 1)
        return np.array([padded(each, (width,), -1) for each in lists])[rows]
    width = len(vectors) if rounds.offered is None else rounds.offered.shape[1]
    rivals = (leader[:, None] + np.arange(1, max(width, 2))) % width
    offered = (
        True
        if rounds.offered is None
        else np.take_along_axis(np.asarray(rounds.offered), rivals, 1)
    )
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
