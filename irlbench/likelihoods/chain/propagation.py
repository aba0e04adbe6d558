"""Expectation propagation for fixed settings: sweeps until the posterior of θ settles.

Of a very long log, only the first sites are refitted. The later choices are then filtered once, since
each moves the posterior so little that its first site is about as good as any later one.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from irlbench.core import Gaussian, progress
from irlbench.core.arrays import Floats, Ints
from irlbench.likelihoods.chain.arrays import Chain
from irlbench.likelihoods.chain.source import PRIOR_SCALE, ChainSource, Linearisation
from irlbench.likelihoods.chain.sweeps import Workspace, sweep

MAX_SWEEPS = 40
# Sweeps that have not settled by this one are damped, and keep their linearisation.
UNDAMPED, DAMPING = 5, 0.5
# A chain that is not linear is averaged over twice this many values of θ.
HALF_POINTS = 8
EVENTS_PER_REPORT = 100_000


class Sweeps(NamedTuple):
    """The result for one value of the settings.

    The sites' product is a Gaussian likelihood of θ, with this `curvature`, and this `gradient` at the
    posterior's `mean`. `change` is the last sweep's greatest move of it, in standard deviations.
    The log evidence includes that of any `other_sessions`.
    """

    log_evidence: float
    mean: Floats
    covariance: Floats
    gradient: Floats
    curvature: Floats
    change: float
    unit: float
    sites: Floats
    at: Linearisation
    prior: Gaussian
    other_sessions: Sequence[Any] = ()


class Propagation:
    """It keeps one workspace for all the values of the settings that are tried on a log."""

    def __init__(self, source: ChainSource):
        self.source, self.rounds, self.sweeps = source, source.rounds, 0
        self._work: Workspace | None = None
        half = np.random.default_rng(0).normal(size=(HALF_POINTS, source.d))
        self._points = np.vstack([half, -half])

    def settle(
        self,
        values: Mapping[str, float],
        prior: Gaussian,
        near: Sweeps | None,
        tolerance: float,
        floor: float = -np.inf,
    ) -> Sweeps:
        """Sweep until θ's mean and the log evidence both change by less than the tolerance.

        It starts from the sites of a result that is `near`, and stops at a log evidence below the `floor`.
        """
        source, unit = self.source, float(self.source.unit(values))
        at = (
            Linearisation(prior.mean + self._points[:, : prior.factor.shape[1]] @ prior.factor.T)
            if near is None
            else near.at
        )._replace(prior_scale=values.get(PRIOR_SCALE, 1.0))
        chain, last = native_chain(source.chain(values, at)), None
        work, covariance = self._workspace(chain), prior.factor @ prior.factor.T
        cut = _first_filtered(chain, work)
        if near is None:
            sites = np.zeros_like(work.predicted)
        else:
            sites = near.sites * (near.unit / unit)
            sites[:, :-1] *= near.unit / unit
        for number in range(MAX_SWEEPS):
            self.sweeps += 1
            progress.report(f"expectation propagation: sweep {self.sweeps}")
            set_prior(work, chain, prior)
            is_first, damping = near is None and number == 0, 1.0 if number < UNDAMPED else DAMPING
            start = chain._replace(events=chain.events[:cut])
            log_evidence = sweep(start, sites, work, source.passes, is_first, damping)
            if not (np.isfinite(log_evidence) and np.isfinite(work.state).all()):
                nothing = np.zeros_like(covariance)
                moments = prior.mean, covariance, nothing[0], nothing
                return Sweeps(-np.inf, *moments, np.inf, unit, sites, at, prior)
            d = source.d
            gradient, update = work.state[-1, :d].copy(), work.state[:d, :d]
            mean = prior.mean + covariance @ gradient
            shrunk = covariance - covariance @ update @ covariance
            spread = np.sqrt(np.maximum(np.diag(shrunk), 1e-300))
            gain = change = np.inf
            if last is not None:
                gain, change = abs(log_evidence - last[0]), (abs(mean - last[1]) / spread).max()
            last = log_evidence, mean
            if max(gain, change) <= tolerance * damping or log_evidence < floor:
                break
            if not source.is_linear and number < UNDAMPED:
                at = self._relinearised(at, mean, shrunk)
                chain = native_chain(source.chain(values, at))
        if cut < len(chain.events):
            log_evidence += self._filter_the_rest(chain, work, cut)
            mean, shrunk = work.state[-1, :d].copy(), work.state[:d, :d].copy()
            inverse = np.linalg.pinv(prior.factor)
            gradient = inverse.T @ inverse @ (mean - prior.mean)
            update = inverse.T @ (inverse @ (covariance - shrunk) @ inverse.T) @ inverse
        curvature = np.linalg.solve(np.eye(d) - update @ covariance, update)
        curvature = (curvature + curvature.T) / 2
        return Sweeps(
            log_evidence, mean, shrunk, gradient, curvature, change, unit, sites, at, prior
        )

    def estimates(self, values: Mapping[str, float], settled: Sweeps, rounds: Ints) -> Floats:
        """Give the moments of θ and of the learner's estimate at each of these choices, in order."""
        chain, d = native_chain(self.source.chain(values, settled.at)), self.source.d
        marks = np.full(len(chain.events) + 1, -1)
        marks[np.flatnonzero(chain.events >= 0)[rounds]] = np.arange(len(rounds))
        work = self._workspace(chain)
        work = work._replace(marks=marks, snapshots=np.zeros((len(rounds), 2, *work.state.shape)))
        cut, n = _first_filtered(chain, work), work.state.shape[1]
        set_prior(work, chain, settled.prior)
        start = chain._replace(events=chain.events[:cut])
        sweep(start, settled.sites.copy(), work, self.source.passes, False, DAMPING)
        self._filter_the_rest(chain, work, cut)
        own, found = np.r_[:d, n - d : n], []
        for moments, update in work.snapshots:
            response = moments[own]
            covariance = moments[np.ix_(own, own)] - response @ update[:n] @ response.T
            found.append(np.vstack([covariance, moments[n, own] + response @ update[n]]))
        return np.array(found)

    def _filter_the_rest(self, chain: Chain, work: Workspace, cut: int) -> float:
        work.state[:] = work.last
        for first in range(cut, len(chain.events), EVENTS_PER_REPORT):
            progress.report(f"filtering the later rounds: {first / len(chain.events):.0%}")
            part = chain._replace(events=chain.events[first : first + EVENTS_PER_REPORT])
            marked = work._replace(marks=work.marks[first:])
            sweep(part, work.updates, marked, self.source.passes, True, 0.0)
        return float(np.nan_to_num(work.log_chances[work.refitted :].sum(), nan=-np.inf))

    def _workspace(self, chain: Chain) -> Workspace:
        self._work = self._work or Workspace.of(chain, True)
        return self._work

    def _relinearised(self, at: Linearisation, mean: Floats, covariance: Floats) -> Linearisation:
        assert self._work is not None
        values, axes = np.linalg.eigh(covariance)
        root = (axes * np.sqrt(np.maximum(values, 0))) @ axes.T
        chances = np.exp(self._work.log_chances)
        # A pull's chance and its weight feed each other, and would swing if they were not damped.
        chances = chances if at.chances is None else (chances + at.chances) / 2
        return at._replace(theta=mean + self._points @ root, chances=chances)


class SharedPropagation(Propagation):
    """For sessions that share their settings. θ is the first one's, and their evidences add up."""

    def __init__(self, sources: Sequence[ChainSource]):
        super().__init__(sources[0])
        self._others = [Propagation(source) for source in sources[1:]]
        self.rounds = sum(source.rounds for source in sources)

    def settle(
        self,
        values: Mapping[str, float],
        prior: Gaussian,
        near: Sweeps | None,
        tolerance: float,
        floor: float = -np.inf,
    ) -> Sweeps:
        starts = near.other_sessions if near else [None] * len(self._others)
        others = [
            each.settle(values, prior, start, tolerance)
            for each, start in zip(self._others, starts, strict=True)
        ]
        first = super().settle(values, prior, near, tolerance)
        total = first.log_evidence + sum(each.log_evidence for each in others)
        return first._replace(log_evidence=total, other_sessions=others)


def _first_filtered(chain: Chain, work: Workspace) -> int:
    """Find the first event after the choices whose sites are refitted."""
    later = np.flatnonzero(chain.events == work.refitted)
    return int(later[0]) if len(later) else len(chain.events)


def predictions(
    source: ChainSource, theta: Floats, settings: Mapping[str, Floats], at: Linearisation
) -> Iterator[tuple[Floats, Floats]]:
    """For each row of θ and the settings, give each choice's moments of z and its log chance.

    Both are given the earlier choices, and are overwritten by the next row's. A forward pass with θ
    known is the filter, with no gradient and nothing to compile.
    """
    chain, work = None, None
    for number, row in enumerate(theta):
        if chain is None or settings or not source.is_linear:
            values = {key: float(x[number]) for key, x in settings.items()}
            chain = native_chain(source.chain(values, at._replace(theta=row[None])))
        # A bridge needs θ in the state. Elsewhere it is quicker as a part of the offsets.
        steps, drifts = chain.steps, len(chain.spread) > 0
        work = work or Workspace.of(chain, drifts)
        work.state[:-1], work.state[-1] = 0, np.append(row if drifts else [], chain.start)
        if not drifts:
            steps = steps._replace(offset=steps.offset + steps.slope * (steps.features @ row))
        sweep(chain._replace(steps=steps), work.updates, work, source.passes, True, 0.0)
        yield work.predicted[: work.refitted], work.log_chances


def set_prior(work: Workspace, chain: Chain, prior: Gaussian) -> None:
    """Put θ's prior and the learner's first estimate into the filter's state."""
    d = len(prior.mean)
    work.state[:] = 0
    work.state[:d, :d] = prior.factor @ prior.factor.T
    work.state[-1] = np.append(prior.mean, chain.start)


def native_chain(chain: Chain) -> Chain:
    """Give every array the one type that the sweeps are compiled for."""

    def plain(x: Any) -> Any:
        return np.require(x, requirements=["C", "W"]) if np.ndim(x) else float(x)

    return jax.tree.map(plain, chain)
