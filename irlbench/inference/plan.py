"""`plan`: the one place that decides which routes a log takes to its posterior.

| Route | Applies if |
|---|---|
| `exact` | The log has phases, its learner has a `log_likelihood`, or all its decisions are walls and few. |
| `checkpoints` | The decisions are walls, of which some are used. |
| `pairs` | They would be walls, but for the unseen leaders and challengers. |
| `ep` | The learner is made of parts, or its walls rest on an unknown setting. |
| `abc` | The learner can be simulated on fixed arms. |
"""

from typing import NamedTuple

import numpy as np

from irlbench.core import Demonstration, Effort, Gaussian, Likelihood, NoLikelihood, Unsupported
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import ANY_ROUTE, MOST_EXACT_ROUNDS
from irlbench.learners.elimination.family import Eliminator
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.learners.stepwise.rule import HighestScore, WalledRule
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.chain.rounds_chain import RoundsChain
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


class Attempt(NamedTuple):
    """A route, and why it applies. A `cautious` one leaves out what could keep chains from mixing.

    One that is `only_if_loose` answers only a log that leaves θ's length loose.
    """

    route: str
    reason: str
    cautious: bool = False
    only_if_loose: bool = False


def plan(demonstration: Demonstration, effort: Effort) -> tuple[Attempt, ...]:
    """List the attempts, the best first. Raises `Unsupported` if no route applies, or not the forced one."""
    forced = effort.route
    most = MOST_EXACT_ROUNDS if forced == "exact" else effort.exact_rounds
    attempts = _by_likelihood(demonstration, effort._replace(exact_rounds=most))
    if not (demonstration.oracle or demonstration.offers):
        attempts.append(Attempt("abc", "the learner can be simulated"))
    chosen = tuple(each for each in attempts if forced in (ANY_ROUTE, each.route))
    if chosen:
        return chosen
    name = demonstration.learner.name
    if not attempts:
        raise Unsupported(f"the oracle and offers need a likelihood, and {name} has none")
    others = "; ".join({x.route: f"{x.route}, since {x.reason}" for x in attempts}.values())
    raise Unsupported(
        f"route={forced} needs {NEEDS[forced]}. This log of {name} can take the routes {others}"
    )


NEEDS = {
    "exact": f"phases, or at most {MOST_EXACT_ROUNDS} decisions that are walls on fixed arms",
    "checkpoints": "decisions that are walls on fixed arms, with no perturbation",
    "pairs": "a log whose leaders and challengers are unseen",
    "ep": "a learner that maximises its reward, or decisions that are walls",
    "abc": "fixed arms and no oracle",
}


def _by_likelihood(demonstration: Demonstration, effort: Effort) -> list[Attempt]:
    learner, log = demonstration.learner, demonstration.log
    if own_likelihood(demonstration) is not None:
        return [Attempt("exact", "the learner has a likelihood of its own")]
    if isinstance(learner, Eliminator):
        return [Attempt("exact", "each phase's eliminations are walls around its fit")]
    rule, has_parts = walled_rule(demonstration), isinstance(learner, Maximiser)
    chain = [Attempt("ep", "the learner's estimate is a Gaussian chain")]
    if rule is None or not _walls_stay_put(demonstration):
        return chain if has_parts or rule else []
    attempts = []
    if rule.has_pairs and not log.has_decisions:
        reason = "its pulls leave the leaders and challengers to be inferred"
        attempts += [Attempt("pairs", reason), Attempt("pairs", reason, cautious=True)]
    elif _is_short(demonstration, rule, effort):
        attempts.append(Attempt("exact", "its decisions are walls, and few"))
    if not rule.perturbs and (log.has_decisions or not rule.has_pairs):
        attempts.append(Attempt("checkpoints", "its decisions are walls"))
    # Among many hidden rewards, an unknown setting mixes for minutes.
    is_slow = demonstration.unknown and log.rounds > FEW_ROUNDS
    if is_slow and not (effort.checking or demonstration.oracle):
        return chain + attempts
    # So does a length that only the tail of the prior bounds.
    if effort.unknown_scale and attempts and effort.route == ANY_ROUTE and not demonstration.oracle:
        # A search that stopped before its first choice gives the chain nothing, and is quick to simulate.
        if rule.searches and log.rounds <= len(demonstration.arms):
            return []
        attempts.insert(0, Attempt("ep", "θ's length is loose", only_if_loose=True))
    # Where the walls have failed, simulation is safer than the chain.
    return attempts + chain if effort.route == "ep" or not attempts else attempts


def _walls_stay_put(demonstration: Demonstration) -> bool:
    if demonstration.sessions and demonstration.unknown:
        return False
    return demonstration.unknown.keys() <= {*free_settings(demonstration)}


def _is_short(demonstration: Demonstration, rule: WalledRule, effort: Effort) -> bool:
    log, learner = demonstration.step_log, demonstration.learner
    if rule.perturbs:
        # Each round hides a perturbation of d numbers beside its reward.
        hidden = log.rounds * (demonstration.arms.d + 1)
        is_online = isinstance(learner, Maximiser) and learner.batch == 1 and log.versions is None
        return hidden <= effort.exact_rounds and is_online
    fresh = fresh_decisions(demonstration)
    count = log.rounds if fresh is None else len(fresh)
    if rule.searches:
        count += demonstration.shows_stop - min(len(demonstration.arms), log.rounds)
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
    if attempt.route == "ep":
        return _chain_likelihood(demonstration, prior, effort)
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
    demonstration: Demonstration, prior: Gaussian, effort: Effort
) -> ChainLikelihood:
    learner, rule = demonstration.learner, walled_rule(demonstration)
    is_relaxed = effort.relaxed and rule is not None and not rule.perturbs
    declared = {key: x for key, x in settings_of(learner).items() if x.prior}
    moves_walls = any(not declared[key].scales for key in demonstration.unknown)
    source: ChainSource
    if isinstance(learner, Maximiser) and (moves_walls or not is_relaxed):
        source, free = RoundsChain(demonstration, learner, prior.spreads), tuple(declared)
        is_whole = source.rounds == demonstration.log.rounds
        part = "every round" if is_whole else f"the first {source.rounds:,} rounds"
    else:
        source = relaxed_chain(demonstration, prior, widths_follow=not effort.relaxed)
        free = tuple(key for key, x in declared.items() if x.scales)
        part = f"{source.rounds} of the log's decisions"
    return ChainLikelihood(
        source=source,
        at=Linearisation(np.zeros((1, source.d))),
        free=free,
        detail=f"approximate: expectation propagation through {part}",
        approximate=True,
    )
