"""Draw which rounds explored, for a learner with no noise in its scores on offers that recur.

There, a lone pull of an arm says either nothing, or that the arm's score has just drawn level with the
leader's. No one Gaussian holds both. So a particle filter follows each history of answers with a
Gaussian of its own, and thins the histories as Fearnhead and Clifford (2003) do.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import logsumexp

from irlbench.core import Gaussian, progress
from irlbench.core.arrays import Bools, Floats
from irlbench.likelihoods.chain.arrays import LAPSE
from irlbench.likelihoods.chain.propagation import native_chain, set_prior
from irlbench.likelihoods.chain.rounds_chain import RoundsChain
from irlbench.likelihoods.chain.source import Linearisation
from irlbench.likelihoods.chain.sweeps import Workspace, sweep

PARTICLES = 32


def with_drawn_explorations(
    source: RoundsChain,
    values: Mapping[str, float],
    prior: Gaussian,
    at: Linearisation,
    rng: np.random.Generator,
) -> tuple[RoundsChain, float]:
    """Give the chain with one draw of whether each lone pull was the leader's, and the log evidence."""
    lone = np.flatnonzero(source.lone_pulls)
    chain = native_chain(source.with_leaders(lone, np.ones(len(lone))).chain(values, at))
    explore = float(source.parts(values).policy.explore) + LAPSE
    work, places = Workspace.of(chain, True), np.flatnonzero(chain.events >= 0)
    set_prior(work, chain, prior)

    def filtered(states: Floats, start: int, end: int) -> tuple[Floats, Floats]:
        """Take each particle through these events, and give the log chance of their choices."""
        part, moved, terms = chain._replace(events=chain.events[start:end]), states.copy(), []
        choices = part.events[part.events >= 0]
        for state in moved:
            sweep(part, work.updates, work._replace(state=state), source.passes, True, 0.0)
            terms.append(work.log_chances[choices].sum())
        return moved, np.nan_to_num(terms, nan=-1e10)

    states, log_weights, done, parents = work.state[None], np.zeros(1), 0, []
    for t in lone:
        progress.report(f"drawing which rounds explored: round {t}")
        states, before = filtered(states, done, places[t])
        led, own = filtered(states, places[t], done := places[t] + 1)
        explored = np.full(len(own), np.log(explore / source.seen.offer_count[t]))
        log_weights = np.tile(log_weights + before, 2) + np.append(explored, own)
        kept, log_weights = _thinned(log_weights, rng)
        parents.append(np.divmod(np.flatnonzero(kept), len(states)))
        states = np.concatenate([states, led])[kept]
    log_weights += filtered(states, done, len(chain.events))[1]
    particle, answers = np.argmax(log_weights + rng.gumbel(size=len(states))), []
    for has_led, parent in reversed(parents):
        answers.append(has_led[particle])
        particle = parent[particle]
    return source.with_leaders(lone, np.array(answers[::-1])), float(logsumexp(log_weights))


def _thinned(log_weights: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Keep each heavy particle as it is, and a systematic sample of the light ones."""
    weights = np.exp(log_weights - log_weights.max()) + 1e-300
    if len(weights) <= PARTICLES:
        return np.ones(len(weights), dtype=bool), log_weights
    # With the k heaviest kept for sure, the rest share the other places in proportion.
    lighter = np.cumsum(np.sort(weights))[::-1][:PARTICLES]
    threshold = (lighter / (PARTICLES - np.arange(PARTICLES))).min()
    chances = np.minimum(weights / threshold, 1)
    kept = np.diff(np.floor(np.append(0, chances.cumsum()) + rng.random())) > 0
    return kept, log_weights.max() + np.log(np.maximum(weights, threshold))[kept]
