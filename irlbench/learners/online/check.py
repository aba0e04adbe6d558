"""The model check, by betting against the filter's predictions.

If the learner made the log, each pull is one more draw among its rivals: pulls drawn afresh for the
same round, given all the earlier ones. So a bet that it differs from them is fair, and by Ville's
inequality the winnings ever reach 1/α with a chance of at most α.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from scipy.signal import lfilter
from scipy.special import logsumexp

from irlbench.core import Demonstration, Mismatch
from irlbench.core.arrays import Floats, Ints
from irlbench.core.compiling import compiled
from irlbench.core.likelihood import CHECK_LEVEL, Settings
from irlbench.learners.online.filter import ODD_DENSITY, ODD_PROPENSITY, Belief, Filter
from irlbench.learners.online.lanes import apply, root
from irlbench.learners.online.likelihood import FilterLikelihood, Rows
from irlbench.learners.online.rounds import chunks, stepped
from irlbench.learners.online.rule import OnlineRule
from irlbench.learners.stepwise.learner import unchecked_rounds
from irlbench.models.batched import Fit, arguments

RIVALS = 63
MOST_ROUNDS = 20_000
STAKES = np.array([-1.0, -0.3, -0.1, -0.03, 0.03, 0.1, 0.3, 1.0])
# What is left after a round of the pulls' surplus over their rivals.
MEMORIES = (0.5, 0.9, 0.995)
# The filter is approximate, so a log is refused only if the bets win this much more in each round.
LENIENCE = 0.01
# The shares of the logged propensities that may be far from the fitted ones: quietly, and at all.
ODD_SHARES = (0.1, 0.3)


def check_choices(
    demonstration: Demonstration, fit: Fit, rng: np.random.Generator
) -> tuple[str, ...]:
    """At the posterior's mode. Raises `Mismatch`, or returns a warning if the bets won only a little."""
    likelihood, name = fit.likelihood, demonstration.learner.name
    assert isinstance(likelihood, FilterLikelihood)
    theta, settings = arguments(fit.sites)
    rows = jax.tree.map(lambda x: x[:MOST_ROUNDS], likelihood.rows)
    rivals, terms = _predictions(likelihood, rows, theta, settings, rng)
    chose = rows[0].forced < 0
    pulls = np.where(chose[:, None], np.column_stack([rows[1].slot, rivals]), 0)
    paths = []
    for trait in _traits(pulls, likelihood.vectors, rows[0].offers):
        bets = STAKES[:, None, None] * trait
        paths.append(np.cumsum(bets[..., 0] - logsumexp(bets, axis=2, b=1 / (RIVALS + 1)), axis=1))
    winnings = logsumexp(np.vstack(paths), axis=0, b=1 / (len(paths) * len(STAKES)))
    bar, caveats = -np.log(CHECK_LEVEL), unchecked_rounds(demonstration.step_log, len(pulls))
    if winnings.max() > bar:
        reason = (
            f"the pulls up to round {(winnings > bar).argmax() + 1} do not follow the chances that "
            f"{name} gives each offer (posterior predictive p < {CHECK_LEVEL})"
        )
        if winnings[-1] > 2 * bar + LENIENCE * len(pulls):
            raise Mismatch(reason)
        caveats += (f"{reason}, so θ may be wrong",)
    return caveats + _odd_propensities(rows, terms, name)


def _odd_propensities(rows: Rows, terms: Floats, name: str) -> tuple[str, ...]:
    if rows[1].log_odds is None:
        return ()
    known = np.isfinite(rows[1].log_odds).reshape(len(terms), -1).sum(axis=1)
    odd = terms < np.log(2 * ODD_PROPENSITY) + known * np.log(ODD_DENSITY)
    share = odd[known > 0].sum() / max((known > 0).sum(), 1)
    reason = f"{share:.0%} of the logged propensities are far from those that {name} would give"
    if share > ODD_SHARES[1]:
        raise Mismatch(reason)
    return (f"{reason}, so θ may be wrong",) if share > ODD_SHARES[0] else ()


def _traits(pulls: Ints, vectors: Floats, offers: Floats | None) -> Iterator[Floats]:
    """Numbers for each pull and its rivals: how common it is, and how like the recent surprises."""
    alike = np.array([(pulls == column[:, None]).mean(axis=1) for column in pulls.T]).T
    yield np.log(alike)
    rounds = np.arange(len(pulls))[:, None]
    features = vectors[pulls] if offers is None else offers[rounds, pulls]
    slots = np.unique(pulls, return_inverse=True)[1].reshape(pulls.shape)
    for values in (features, np.eye(16)[slots % 16]):
        values = values - values.mean(axis=1, keepdims=True)
        values /= np.sqrt((values**2).mean(axis=(0, 1))) + 1e-100
        yield _standard(np.linalg.norm(values, axis=2))
        for memory in MEMORIES:
            surplus = lfilter([0, 1], [1, -memory], values[:, 0], axis=0)
            yield _standard(np.einsum("trd,td->tr", values, surplus))


def _standard(trait: Floats) -> Floats:
    trait = trait - trait.mean(axis=1, keepdims=True)
    spread = trait.std(axis=1, keepdims=True)
    return trait / (spread + spread.mean() + 1e-100)


def _predictions(
    likelihood: FilterLikelihood,
    rows: Rows,
    theta: Floats,
    settings: dict[str, Floats],
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Each round's rival pulls, and its log likelihood."""
    lanes = {key: np.array([x]) for key, x in likelihood.stated.items()} | settings
    keys = rng.integers(2**32, size=(len(rows[1].slot), 2), dtype=np.uint32)
    belief, parts = None, []
    for chunk, count in chunks((rows, keys)):
        belief, results = compiled(_predict_chunk)(
            likelihood.outline, likelihood.vectors, theta.T, lanes, belief, chunk, count
        )
        parts.append([np.asarray(column)[:count] for column in results])
    rivals, terms = map(np.concatenate, zip(*parts, strict=True))
    return rivals, terms


def _predict_chunk(
    outline: OnlineRule,
    vectors: Floats,
    theta: jax.Array,
    settings: Settings,
    belief: Belief | None,
    chunk: tuple[Rows, jax.Array],
    count: int,
) -> tuple[Belief, tuple[jax.Array, jax.Array]]:
    watcher = Filter(outline, vectors, theta, settings)
    # Whoever wins a tie, the filter forgives it.
    learner = outline.bound({**settings, "ties": "random"})  # type: ignore[dict-item]

    def step(
        belief: Belief, row: tuple[Rows, jax.Array]
    ) -> tuple[Belief, tuple[jax.Array, jax.Array]]:
        (now, seen), (believing, shaking, picking) = row[0], jax.random.split(row[1], 3)
        mean, covariance = belief.estimate
        estimates = mean + apply(
            root(covariance), jax.random.normal(believing, (len(mean), RIVALS))
        )
        offers, offered = now.on_offer(vectors)
        chances = learner.chances(
            belief.mind, estimates, offers, offered, watcher.noise_sd, shaking
        )
        rivals = (jax.random.uniform(picking, (RIVALS,)) > jnp.cumsum(chances, axis=0)[:-1]).sum(
            axis=0
        )
        belief, term = watcher.step(belief, (now, seen))
        return belief, (rivals, term[0])

    if belief is None:
        belief = watcher.start(jax.tree.map(lambda x: x[0], chunk[0]))
    return stepped(step, belief, chunk, count)
