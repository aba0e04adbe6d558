"""One sweep of expectation propagation (Minka 2001) through the chain, compiled once for all shapes.

A Gaussian *site* on z = basis · w stands in for each choice. The forward pass is a Kalman filter
on (θ, w) with the sites as its observations. The backward pass carries the update that all later
sites make to the filter's moments: Bryson and Frazier's smoother, which inverts nothing. At each
choice it takes the site out, which gives the *cavity*, and fits a new one so that the cavity times the
site has the moments of the cavity times the choice itself.

A sweep costs O(r d²) a round. It keeps O(r d) numbers a round, and never a round's whole covariance.
"""

from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Bools, Floats, Ints
from irlbench.likelihoods.chain.algebra import (
    LEFT,
    NEITHER,
    RIGHT,
    LowRank,
    clear,
    combine,
    convert,
    product,
    transform,
)
from irlbench.likelihoods.chain.arrays import Chain, Steps
from irlbench.likelihoods.chain.limits import refitted_rounds
from irlbench.likelihoods.chain.tilted import Scratch, tilt
from irlbench.samplers.native import inner, native

# The layers of `Workspace.small`.
MARGINAL, CAVITY, UPDATE, SITE = range(4)


class Workspace(NamedTuple):
    """What the passes leave for each other and for their caller, in the forms of `algebra`.

    `state` holds the filter's moments of (θ, w), and after a backward pass the update that all the
    sites make to the prior. Only the first R choices have rows of their own; any later ones share
    one more, and can only be filtered. Before each event whose mark is not −1, `snapshots` keeps
    the filter's moments and the later sites' update.
    """

    state: Floats  # (n + 1, n)
    last: Floats  # (n + 1, n): the filter's moments after the last event
    marks: Ints  # (events + 1 or 0,)
    snapshots: Floats  # (marks, 2, n + 1, n)
    predicted: Floats  # (R, r + 1, r): the moments of z before its own site
    responses: Floats  # (R, r, n): the covariance of z with the state then
    updates: Floats  # (R, r + 1, r)
    has_site: Bools  # (R,)
    log_chances: Floats  # (T,), given the earlier choices
    step: LowRank
    choice: LowRank
    small: Floats  # (4, r + 1, r)
    system: Floats  # (r, 2r + 1)
    scratch: Scratch

    @classmethod
    def of(cls, chain: Chain, has_theta: bool) -> "Workspace":
        """Make room for a chain of this shape. A known θ is no part of the state, but of the offsets."""
        (count, rivals), (size, d) = chain.choices.offsets.shape, chain.choices.basis.shape[1:]
        steps, n = chain.steps, len(chain.start) + d * has_theta
        rows = min(count, refitted_rounds(size, n) + 1)
        is_rank_one = steps.kept.shape[1] == 0 and len(steps.extra_variance) == 0
        return cls(
            np.zeros((n + 1, n)),
            np.zeros((n + 1, n)),
            np.zeros(0, dtype=np.int64),
            np.zeros((0, 2, n + 1, n)),
            np.zeros((rows, size + 1, size)),
            np.zeros((rows, size, n)),
            np.zeros((rows, size + 1, size)),
            np.zeros(rows, dtype=bool),
            np.zeros(count),
            LowRank.zeros(1 if is_rank_one else d + 1, n),
            LowRank.zeros(size, n),
            np.zeros((4, size + 1, size)),
            np.zeros((size, 2 * size + 1)),
            Scratch.zeros(size, rivals),
        )

    @property
    def refitted(self) -> int:
        """The number of choices that have rows of their own."""
        return len(self.predicted) - (len(self.predicted) < len(self.log_chances))


@native
def sweep(
    chain: Chain, sites: Floats, work: Workspace, passes: int, is_first: bool, damping: float
) -> float:
    """Filter from the moments in `work.state`, refit the sites backward, and return the log evidence.

    The first sweep fits each site as the filter reaches it. With a `damping` of 0, there is no
    backward pass. A choice's leads are cut in so many `passes`.
    """
    choices, events, state, step = chain.choices, chain.events, work.state, work.step
    (_, size, d), n = choices.basis.shape, state.shape[1]
    matrix, vector = state[:n], state[n:]
    loading, basis, added, half = work.choice
    small, system = work.small, work.system
    marginal, cavity, update, site = small[MARGINAL], small[CAVITY], small[UPDATE], small[SITE]
    log_evidence, smooths = 0.0, damping > 0
    for index in range(2 * len(events) if smooths else len(events)):
        is_forward = index < len(events)
        if index == len(events):
            combine(work.last, 0.0, 1.0, state)
            clear(state)
        boundary = min(index, 2 * len(events) - index)
        if len(work.marks) and work.marks[boundary] >= 0:
            combine(work.snapshots[work.marks[boundary], 1 - is_forward], 0.0, 1.0, state)
        t = events[boundary if is_forward else boundary - 1]
        if t < 0:
            if is_forward and len(chain.spread):
                _drift(chain, -1 - t, state, is_forward)
            _take_step(chain.steps, -1 - t, state, step, is_forward)
            if not is_forward and len(chain.spread):
                _drift(chain, -1 - t, state, is_forward)
            continue
        for i in range(size):
            for j in range(d):
                basis[i, n - d + j] = choices.basis[t % len(choices.basis), i, j]
        row = min(t, len(work.predicted) - 1)
        predicted, response, own = work.predicted[row], work.responses[row], work.updates[row]

        if is_forward:
            product(
                response, 0.0, 1.0, choices.basis[t % len(choices.basis)], matrix[n - d :], NEITHER
            )
            product(predicted[:size], 0.0, 1.0, response, basis, RIGHT)
            product(predicted[size:], 0.0, 1.0, vector, basis, RIGHT)
            # Adaptive steps need each pull's chance, for its importance weight.
            if is_first or len(chain.steps.extra_variance):
                work.log_chances[t] = tilt(
                    own, predicted, choices, t, passes, smooths, work.scratch
                )
            work.has_site[row] = _is_informative(own if is_first else sites[t], predicted)
            if work.has_site[row] and smooths:
                if is_first:
                    convert(sites[t], own, predicted, -1.0, system)
                log_evidence += convert(own, sites[t], predicted, 1.0, system)
            if work.has_site[row]:
                product(vector, 1.0, 1.0, own[size:], response, NEITHER)
                product(half, 0.0, 1.0, own[:size], response, NEITHER)
                product(matrix, 1.0, -1.0, response, half, LEFT)
            continue

        # Carry the later sites' update back through this choice's old site.
        if work.has_site[t]:
            product(loading, 0.0, -1.0, own[:size], response, NEITHER)
            combine(added, 0.0, 1.0, own)
            transform(state, loading, basis, added, half)
        else:
            clear(sites[t])
        combine(marginal, 0.0, 1.0, predicted)
        product(marginal[size:], 1.0, 1.0, vector, response, RIGHT)
        if not work.has_site[t]:
            # Most late choices are certain even under the filter's covariance, which is the wider.
            log_chance = tilt(update, marginal, choices, t, passes, smooths, work.scratch)
            if not _is_informative(update, marginal):
                log_evidence += log_chance
                continue
        product(half, 0.0, 1.0, response, matrix, NEITHER)
        product(marginal[:size], 1.0, -1.0, half, response, RIGHT)

        combine(site, 0.0, -1.0, sites[t])
        log_evidence += convert(update, site, marginal, 1.0, system)
        combine(cavity, 0.0, 1.0, marginal)
        product(cavity[size:], 1.0, 1.0, update[size:], marginal[:size], NEITHER)
        product(site[:size], 0.0, 1.0, update[:size], marginal[:size], NEITHER)
        product(cavity[:size], 1.0, -1.0, marginal[:size], site[:size], NEITHER)

        log_evidence += tilt(update, cavity, choices, t, passes, smooths, work.scratch)
        convert(site, update, cavity, -1.0, system)

        # Absorb the site's change, along the axes that the later sites leave.
        combine(site, damping, -damping, sites[t])
        combine(sites[t], 1.0, 1.0, site)
        convert(update, site, marginal, 1.0, system)
        combine(half, -1.0, 1.0, basis)
        product(vector, 1.0, 1.0, update[size:], half, NEITHER)
        product(loading, 0.0, 1.0, update[:size], half, NEITHER)
        product(matrix, 1.0, 1.0, half, loading, LEFT)
    return log_evidence


@inner
def _is_informative(factor: Floats, moments: Floats) -> bool:
    """Whether a site or an update is large enough to move these moments at all."""
    size, total = factor.shape[1], 0.0
    for i in range(size):
        total += (abs(factor[i, i]) + factor[size, i] ** 2) * moments[i, i]
    return total > 1e-12


@inner
def _drift(chain: Chain, p: int, state: Floats, is_forward: bool) -> None:
    """Take the moments forward along the bridge, or an update backward. v comes right after θ."""
    kept, d, n = chain.steps.bridge[p, 0], len(chain.spread), state.shape[1]
    for side in range(2):
        for k in range(n + side):
            for i in range(d):
                of_theta, of_v = ((k, i), (k, d + i)) if side else ((i, k), (d + i, k))
                if is_forward:
                    state[of_v] = kept * state[of_v] + (1 - kept) * state[of_theta]
                else:
                    state[of_theta] += (1 - kept) * state[of_v]
                    state[of_v] *= kept
    for i in range(d * is_forward):
        state[d + i, d + i] += chain.steps.bridge[p, 1] * chain.spread[i] ** 2


@inner
def _take_step(steps: Steps, p: int, state: Floats, step: LowRank, is_forward: bool) -> None:
    """Take the moments forward through step p, or an update backward through its transpose."""
    left, right, added, half = step
    rank, d = len(left), steps.gain.shape[1]
    w = left.shape[1] - d
    clear(added)
    for j in range(d):
        left[0, max(w - d, 0) + j] = steps.slope[p] * steps.features[p, j]
        left[0, w + j] = -steps.features[p, j]
        right[0, w + j] = steps.gain[p, j]
    # The further rows say what is forgotten, and add the extra noise.
    for i in range(rank - 1):
        right[1 + i, w + i] = 1.0
        if steps.kept.shape[1] == d:
            for j in range(d):
                left[1 + i, w + j] = steps.kept[p, i, j] - (i == j)
        elif steps.kept.shape[1]:
            left[1 + i, w + i] = steps.kept[p, 0, i] - 1
        if is_forward and len(steps.extra_variance):
            added[1 + i, 1 + i] = steps.extra_variance[p, i]
    if is_forward:
        added[0, 0], added[rank, 0] = steps.variance[p], steps.offset[p]
        transform(state, left, right, added, half)
    else:
        transform(state, right, left, added, half)
