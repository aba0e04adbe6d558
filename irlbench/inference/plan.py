"""`plan`: the one place that decides which routes a log takes to its posterior.

| Route | Applies if |
|---|---|
| `exact` | The log has phases, its learner has a `log_likelihood`, or all its decisions are walls and few. |
| `checkpoints` | The decisions are walls, of which some are used. |
| `pairs` | They would be walls, but for the unseen leaders and challengers. |
| `ep` | The learner is made of parts. |
| `filter` | The same, where the offers recur and the rewards are clicks or the scores have no noise. |
| `abc` | The learner can be simulated on fixed arms, with nothing unknown but θ. |
"""

from typing import NamedTuple

import numpy as np

from irlbench.core import Demonstration, Effort, Gaussian, Likelihood, NoLikelihood, Unsupported
from irlbench.core.caveats import Caveat
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import ANY_ROUTE, MOST_EXACT_ROUNDS
from irlbench.learners.phased_elimination.rule import EliminationRule
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.rule import HighestScore
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.chain.rounds_chain import RoundsChain, offers_recur
from irlbench.likelihoods.chain.source import ChainSource, Linearisation
from irlbench.likelihoods.checkpoints.likelihood import step_likelihood
from irlbench.likelihoods.checkpoints.pairs import unpaired_likelihood
from irlbench.likelihoods.checkpoints.relaxed import relaxed_chain
from irlbench.likelihoods.checkpoints.selection import (
    checkpoints,
    free_settings,
    fresh_decisions,
    walled_rule,
)
from irlbench.likelihoods.eliminations.likelihood import phase_likelihood
from irlbench.likelihoods.own import own_likelihood

FEW_ROUNDS = 50
REPEATED_WALLS = Caveat(
    "repeated_walls",
    "the same few offers come up again and again before a learner with no noise in its scores, "
    "where the intervals are too narrow",
)
LONG_ROUNDS = 3000
LONG_CONES = Caveat(
    "long_cones",
    "on so long a log of Thompson sampling among many fixed arms, the intervals are too narrow",
)
INFERRED_BASELINE = Caveat(
    "inferred_baseline",
    "the mean reward (demonstrator.baseline) was inferred, and the choices barely tell it from θ, "
    "so the intervals may be too narrow. State it, and the other settings, if you can",
)


class Attempt(NamedTuple):
    """A route, and why it applies. A `cautious` one leaves out what could keep chains from mixing."""

    route: str
    reason: str
    cautious: bool = False


def plan(demonstration: Demonstration, effort: Effort) -> tuple[Attempt, ...]:
    """List the attempts, the best first. Raises `Unsupported` if no route applies, or not the forced one."""
    forced = effort.route
    most = MOST_EXACT_ROUNDS if forced == "exact" else effort.exact_rounds
    attempts = _by_likelihood(demonstration, effort._replace(exact_rounds=most))
    needs_likelihood = demonstration.oracle or demonstration.unknown or demonstration.offers
    if not needs_likelihood:
        attempts.append(Attempt("abc", "the learner can be simulated"))
    chosen = tuple(each for each in attempts if forced in (ANY_ROUTE, each.route))
    if chosen:
        return chosen
    name = demonstration.learner.name
    if not attempts:
        raise Unsupported(
            f"the oracle, offers and unknown settings need a likelihood, and {name} has none"
        )
    others = "; ".join({x.route: f"{x.route}, since {x.reason}" for x in attempts}.values())
    raise Unsupported(
        f"route={forced} needs {NEEDS[forced]}. This log of {name} can take the routes {others}"
    )


METHODS = {"ep": "expectation propagation", "filter": "importance sampling on a Gaussian filter"}
NEEDS = {
    "exact": f"phases, or at most {MOST_EXACT_ROUNDS} decisions that are walls on fixed arms",
    "checkpoints": "decisions that are walls on fixed arms, with no perturbation",
    "pairs": "a log whose leaders and challengers are unseen",
    "ep": "a learner that maximises its reward, or decisions that are walls",
    "filter": "a learner that maximises its reward",
    "abc": "fixed arms, stated settings and no oracle",
}


def _by_likelihood(demonstration: Demonstration, effort: Effort) -> list[Attempt]:
    learner, log = demonstration.learner, demonstration.log
    if own_likelihood(demonstration) is not None:
        return [Attempt("exact", "the learner has a likelihood of its own")]
    if isinstance(learner, EliminationRule):
        return [Attempt("exact", "each phase's eliminations are walls around its fit")]
    attempts, rule = [], walled_rule(demonstration)
    has_parts = isinstance(learner, Maximiser)
    if rule is not None and (
        not has_parts or demonstration.unknown.keys() <= {*free_settings(demonstration)}
    ):
        if rule.has_pairs and not log.has_decisions:
            reason = "its pulls leave the leaders and challengers to be inferred"
            attempts += [Attempt("pairs", reason), Attempt("pairs", reason, cautious=True)]
        elif _is_short(demonstration, rule.perturbs, rule.searches, effort):
            attempts.append(Attempt("exact", "its decisions are walls, and few"))
        if not rule.perturbs and (log.has_decisions or not rule.has_pairs):
            attempts.append(Attempt("checkpoints", "its decisions are walls"))
    # Where the walls have failed, the chain would be too narrow, and simulation is the safer.
    if attempts and effort.route not in ("ep", "filter"):
        # Among many hidden rewards, an unknown setting mixes for minutes.
        is_slow = demonstration.unknown and log.rounds > FEW_ROUNDS and not effort.checking
        bonus = rule.policy.bonus if isinstance(rule, HighestScore) else None
        if is_slow and bonus is not None and bonus.grows and not demonstration.oracle:
            attempts.insert(0, Attempt("ep", "a setting is unknown, and no constraint recurs"))
        return attempts
    if isinstance(learner, Maximiser):
        # A rival that merely always lost bounds θ on one side, which no Gaussian describes.
        # So does a chance of a click, which lies between 0 and 1.
        is_one_sided = learner.rewards == "binary" or not learner.make_policy().has_random_scores
        if effort.route == "filter" or (is_one_sided and offers_recur(demonstration)):
            attempts.append(Attempt("filter", "the same offers recur"))
    if has_parts or rule:
        attempts.append(Attempt("ep", "the learner's estimate is a Gaussian chain"))
    return attempts


def _is_short(demonstration: Demonstration, perturbs: bool, searches: bool, effort: Effort) -> bool:
    log, learner = demonstration.step_log, demonstration.learner
    if perturbs:
        # Each round hides a perturbation of d numbers beside its reward.
        hidden = log.rounds * (demonstration.arms.d + 1)
        return (
            hidden <= effort.exact_rounds and isinstance(learner, Maximiser) and learner.batch == 1
        )
    fresh = fresh_decisions(demonstration)
    count = log.rounds if fresh is None else len(fresh)
    if searches:
        count += (not log.cut_short) - min(len(demonstration.arms), log.rounds)
    return count <= max(effort.exact_rounds, effort.checkpoints)


def likelihood_for(
    attempt: Attempt, demonstration: Demonstration, prior: Gaussian, effort: Effort
) -> Likelihood:
    """Make an attempt's likelihood. `prior` only says roughly where to look.

    It raises `Mismatch` if no θ could have made the log, and `NoLikelihood` if the attempt fails.
    """
    if attempt.route == "abc":
        raise NoLikelihood(
            f"irlbench has no likelihood for the decisions of {demonstration.learner.name}"
        )
    if attempt.route in ("ep", "filter"):
        return _chain_likelihood(attempt, demonstration, prior, effort)
    if attempt.route == "pairs":
        points = checkpoints(demonstration, effort.checkpoints)
        return unpaired_likelihood(points, prior, attempt.cautious)
    if (own := own_likelihood(demonstration)) is not None:
        return own
    if demonstration.learner.in_phases:
        return phase_likelihood(demonstration, prior, effort)
    # A learner with a bonus changes arm after a low reward, so a posterior from many changes would
    # overstate ‖θ‖. A check needs those changes, which reach to the log's end.
    rule = walled_rule(demonstration)
    opening = isinstance(rule, HighestScore) and bool(rule.policy.bonus) and not effort.checking
    whole = MOST_EXACT_ROUNDS if attempt.route == "exact" else 0
    return step_likelihood(checkpoints(demonstration, effort.checkpoints, whole, opening), prior)


def first_likelihood(
    demonstration: Demonstration, prior: Gaussian, effort: Effort
) -> tuple[Attempt, Likelihood]:
    """Give the first attempt that has a likelihood, and that likelihood."""
    attempts, reason = plan(demonstration, effort), None
    skipped = effort.cautious and any(each.cautious for each in attempts)
    for attempt in (each for each in attempts if each.cautious or not skipped):
        try:
            return attempt, likelihood_for(attempt, demonstration, prior, effort)
        except NoLikelihood as error:
            reason = reason or error
    assert reason is not None
    raise reason


def _chain_likelihood(
    attempt: Attempt, demonstration: Demonstration, prior: Gaussian, effort: Effort
) -> ChainLikelihood:
    learner, rule = demonstration.learner, walled_rule(demonstration)
    source: ChainSource
    if isinstance(learner, Maximiser) and not (effort.relaxed and _has_fixed_walls(demonstration)):
        source = RoundsChain(demonstration, learner)
        free = tuple(key for key, x in settings_of(learner).items() if x.prior)
        rounds = source.rounds
        part = (
            f"the first {rounds:,} rounds" if rounds < demonstration.log.rounds else "every round"
        )
        repeats = source.repeats_walls
    else:
        assert rule is not None
        source, free = (
            relaxed_chain(demonstration, prior),
            ("noise_sd", *free_settings(demonstration)),
        )
        part, repeats = f"{source.rounds} of the log's decisions", True
    doubts = {
        REPEATED_WALLS: repeats and not effort.relaxed,
        LONG_CONES: source.passes > 1
        and source.rounds > LONG_ROUNDS
        and demonstration.offers is None,
        INFERRED_BASELINE: "baseline" in demonstration.unknown,
    }
    return ChainLikelihood(
        source=source,
        at=Linearisation(np.zeros((1, source.d))),
        free=free,
        detail=f"approximate: {METHODS[attempt.route]} through {part}",
        approximate=True,
        warnings=tuple(caveat for caveat, applies in doubts.items() if applies),
    )


def _has_fixed_walls(demonstration: Demonstration) -> bool:
    rule = walled_rule(demonstration)
    if rule is None or rule.perturbs:
        return False
    return demonstration.unknown.keys() <= {"noise_sd", *free_settings(demonstration)}
