"""The model check, by betting against the filter's predictions.

If the learner made the log, each pull is one more draw among its rivals: pulls drawn afresh for the
same round, given all the earlier ones. So a bet that it differs from them is fair, and by Ville's
inequality the winnings ever reach 1/α with a chance of at most α.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Mismatch, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import CHECK_LEVEL
from irlbench.inference.chain_posterior import ChainModel
from irlbench.inference.checks.decisions import unchecked_rounds
from irlbench.inference.local import LocalLikelihood
from irlbench.inference.plain_model import PlainModel
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.chain.observations import Observed, works_on_leads
from irlbench.likelihoods.chain.propagation import predictions
from irlbench.likelihoods.chain.rounds_chain import ODD_DENSITY, ODD_PROPENSITY, RoundsChain

RIVALS = 63
# It looks at this many rounds, or at as many as make this many numbers.
MOST_ROUNDS, MOST_ENTRIES = 20_000, 50_000_000
STAKES = np.array([-1.0, -0.3, -0.1, -0.03, 0.03, 0.1, 0.3, 1.0])
# What is left after a round of the pulls' surplus over their rivals.
MEMORIES = (0.5, 0.9, 0.995)
# The share of the logged propensities that may be far from the fitted ones.
MOST_ODD = 0.1


def check_choices(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> tuple[str, ...]:
    """Bet at the posterior's mode. Winnings that pass 1/α are a refusal."""
    # The priors of a user's model are not known here, so the default ones stand in.
    declared = settings_of(demonstration.learner)
    sampled = {key: declared[key].prior for key in assumed.sampled if key in declared}
    model = PlainModel.of(demonstration.with_settings(sampled), assumed)
    likelihood, name = model.likelihood(Effort(route="ep")), demonstration.learner.name
    assert isinstance(likelihood, ChainLikelihood) and isinstance(likelihood.source, RoundsChain)
    local = ChainModel(model.demonstration, likelihood, model.prior, {}).integrated()
    if not np.isfinite(local.log_evidence):
        raise Unsupported("expectation propagation broke down on it")
    source, values = likelihood.source, local.settings.at_mode()
    rows = {key: np.array([x]) for key, x in values.items()}
    moments, terms = next(predictions(source, local.mode[None], rows, local.at))
    count = min(
        len(moments), MOST_ROUNDS, MOST_ENTRIES // (RIVALS * max(source.laid_out.offers.shape[1:]))
    )
    pulls = _pulls_with_rivals(source, local, values, moments[:count], rng)
    paths, traits, stakes = [], _traits(pulls, np.asarray(source.laid_out.offers)), STAKES
    if demonstration.step_log.has_unordered_slates:
        # A pull's rivals are then picked for having lost, so only a bet on surprises is fair.
        traits, stakes = islice(traits, 1), STAKES[STAKES < 0]
    for trait in traits:
        trait = (trait - trait[:, :1]).astype(np.float32)
        paths += [
            -np.log(np.exp(float(x) * trait).mean(axis=1)).cumsum(dtype=float) for x in stakes
        ]
    winnings = np.logaddexp.reduce(paths) - np.log(len(paths))
    bar = -np.log(CHECK_LEVEL)
    if winnings.max() > bar:
        raise Mismatch(
            f"the pulls up to round {(winnings > bar).argmax() + 1} do not follow the chances that "
            f"{name} gives each offer (posterior predictive p < {CHECK_LEVEL})"
        )
    _check_propensities(source.seen, terms, name)
    return unchecked_rounds(demonstration.step_log, count)


def _pulls_with_rivals(
    source: RoundsChain,
    local: LocalLikelihood,
    values: Mapping[str, float],
    moments: Floats,
    rng: np.random.Generator,
) -> Ints:
    """Give each round's pull, and then rivals drawn from the filter's moments of the estimate."""
    (count, _, size), seen = moments.shape, source.seen
    chain, bonus = source.chain_and_bonus(values, local.at._replace(theta=local.mode[None]))
    noise = np.asarray(chain.choices.perturbation[:count])
    variances, axes = np.linalg.eigh(moments[:, :-1] + (noise if len(noise) else 0))
    roots = axes * np.sqrt(np.maximum(variances, 0))[:, None]
    points = moments[:, -1:] + rng.normal(size=(count, RIVALS, size)) @ roots.swapaxes(1, 2)
    offers, offered = (np.asarray(x[:count]) for x in source.laid_out[:2])
    if works_on_leads(*offers.shape[1:]):
        # The leader scores 0, and each rival its lead less.
        places = seen.rivals[:count, :, None] == np.arange(offers.shape[1])
        scores = -points @ places
    else:
        scores = points @ offers.swapaxes(1, 2)
    scores += 0.0 if bonus is None else bonus[:count, None]
    policy = source.parts(values).policy
    chances = policy.chances(scores, offered[:, None])
    rivals = (rng.random((count, RIVALS, 1)) > chances.cumsum(axis=2)[..., :-1]).sum(axis=2)
    # Any offer may win a tie, so no bet is made on one, nor on a forced round.
    greedy = replace(policy, explore=0.0, temperature=None, floors=False, ties="random")
    is_tied = (greedy.chances(scores, offered[:, None]).max(axis=2) < 1).all(axis=1)
    has_bet = seen.chose[:count] & ~(is_tied & (policy.temperature is None))
    return np.column_stack([seen.slot[:count], rivals]) * has_bet[:, None]


def _check_propensities(seen: Observed, terms: Floats, name: str) -> None:
    if not seen.has_odds:
        return
    known = seen.odds_known
    odd = terms < np.log(2 * ODD_PROPENSITY) + known * np.log(ODD_DENSITY)
    if (share := odd[known > 0].sum() / max((known > 0).sum(), 1)) > MOST_ODD:
        raise Mismatch(
            f"{share:.0%} of the logged propensities are far from those that {name} would give; "
            "data.columns.propensity=null leaves them out"
        )


def _traits(pulls: Ints, offers: Floats) -> Iterator[Floats]:
    """Give numbers for each pull and its rivals: how common it is, and how like the recent surprises."""
    rounds = np.arange(len(pulls))[:, None]
    counts = np.zeros((len(pulls), offers.shape[1]))
    np.add.at(counts, (rounds, pulls), 1)
    yield np.log(counts[rounds, pulls] / pulls.shape[1])
    slots = np.unique(pulls, return_inverse=True)[1].reshape(pulls.shape) % 16
    for values in (offers[rounds % len(offers), pulls], np.eye(slots.max() + 1)[slots]):
        values -= values.mean(axis=1, keepdims=True)
        values /= np.sqrt(np.einsum("trd,trd->d", values, values) / pulls.size) + 1e-100
        yield _standard(np.sqrt(np.einsum("trd,trd->tr", values, values)))
        surplus = np.zeros((len(pulls), values.shape[2], len(MEMORIES)))
        for t in range(1, len(pulls)):
            surplus[t] = MEMORIES * surplus[t - 1] + values[t - 1, 0, :, None]
        yield from map(_standard, np.moveaxis(values @ surplus, 2, 0))


def _standard(trait: Floats) -> Floats:
    trait = trait - trait.mean(axis=1, keepdims=True)
    spread = trait.std(axis=1, keepdims=True)
    return trait / (spread + spread.mean() + 1e-100)
