"""Integrate expectation propagation over the unknown settings, in the manner of INLA.

That is the method of Rue, Martino and Chopin (2009). The settings are a few dimensions outside the
chain. Newton steps, on differences of the log evidence, find their posterior's mode and its
curvature. Along each axis of that curvature, their posterior is then taken for a normal with its own
spread on either side. Given the settings, θ's likelihood is Gaussian (see `LocalLikelihood`).
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from irlbench.core import Gaussian
from irlbench.core.arrays import Floats
from irlbench.inference.conditional import Conditional
from irlbench.inference.local import SIDE, LocalLikelihood, SettingsPosterior
from irlbench.inference.setting_priors import ScorePrior
from irlbench.likelihoods.chain.propagation import MAX_SWEEPS, Propagation, Sweeps
from irlbench.likelihoods.chain.response import widened, widening
from irlbench.likelihoods.chain.source import PRIOR_SCALE
from irlbench.likelihoods.hidden import REACH

MAX_STEPS, MAX_HALVINGS = 20, 3
# In so many first steps, each difference gets one sweep, unless the chain has to be linearised anew.
# A search that takes longer may be misled by that.
QUICK_STEPS = 3
# What the last sweep may change, at the mode and on the way there, and the most that is no failure.
FINE, ROUGH, UNSETTLED = 0.03, 0.5, 0.5
# In the priors' standard scores: the first differences, the longest step and the widest posterior.
FIRST_WIDTH, LONGEST_STEP, WIDEST = 0.3, 1.5, 1.5
# No round tells more of a score than this. A greater curvature is the noise of the differences.
MOST_INFORMATION = 10.0
# The search ends when a step promises fewer nats than this.
LEAST_GAIN = 0.15
# A search is given up if this many times its next step's gain would leave it below its floor, or if
# it is still there after so many sweeps.
HOPE, PATIENCE = 4.0, 300
BEHIND = "it was given up, far behind another candidate"


class Hint(NamedTuple):
    """The `values` that a search starts from, and the log evidence below which it may give up.

    A `rough` fit is for the evidence, and its posterior may be too narrow. One that is `held` stays at
    those values, and only its evidence means anything.
    """

    values: Mapping[str, float] = {}
    floor: float = -np.inf
    rough: bool = False
    held: bool = False


class Point(NamedTuple):
    """The settings' standard scores, the sweeps there, and the log of the evidence times the prior."""

    scores: Floats
    sweeps: Sweeps
    height: float


class Integration:
    """For one chain, a Gaussian `prior` of θ, and a prior for each unknown setting."""

    def __init__(
        self, propagation: Propagation, prior: Gaussian, unknown: Mapping[str, ScorePrior]
    ):
        self.propagation, self._prior, self._unknown = propagation, prior, unknown

    def run(self, hint: Hint) -> LocalLikelihood:
        """Its `failure` says if the search or the sweeps did not settle."""
        own, guesses = self._unknown.items(), {PRIOR_SCALE: 1.0, **hint.values}
        start = np.array([x.score(guesses[k]) if k in guesses else 0.0 for k, x in own])
        searches = bool(self._unknown) and not hint.held
        tolerance, floor = (ROUGH, -np.inf) if searches else (FINE, hint.floor)
        centre = self._evaluate(start.clip(-4, 4), None, tolerance, floor)
        frame, failure = np.zeros((0, 0)), ""
        # Differences between sweeps that do not settle are noise, and would lead the search nowhere.
        if self.propagation.sweeps >= MAX_SWEEPS and centre.height < hint.floor:
            failure = BEHIND
        elif searches and np.isfinite(centre.height):
            centre, frame, failure = self._search(centre, hint.floor)
        return self._around(centre, frame if len(frame) else np.eye(len(start)), hint, failure)

    def given(self, shared: LocalLikelihood, hint: Hint) -> LocalLikelihood:
        """For one of several sessions, whose `shared` fit has the settings' posterior and the evidence."""
        centre = self._evaluate(shared.settings.centre, None, FINE)
        own = self._around(centre, shared.settings.frame, hint, shared.failure)
        evidence = shared.log_evidence if np.isfinite(centre.height) else -np.inf
        return replace(own, settings=shared.settings, log_evidence=evidence)

    def _around(self, centre: Point, frame: Floats, hint: Hint, failure: str) -> LocalLikelihood:
        sides = []
        if self._unknown and not (failure or hint.held) and np.isfinite(centre.height):
            centre = self._evaluate(centre.scores, centre, FINE)
            steps = [[sign * SIDE * axis for axis in frame.T] for sign in (-1, 1)]
            sides = [[self._side(centre, step, hint.rough) for step in row] for row in steps]
        if not failure and centre.sweeps.change > UNSETTLED:
            failure = "expectation propagation did not settle"
        if self.propagation.source.has_narrow_sites and not (hint.rough or failure):
            settle = partial(self.propagation.settle, self._values(centre.scores)[0])
            ratio = widening(centre.sweeps, lambda prior: settle(prior, centre.sweeps, FINE))
            centre = centre._replace(sweeps=widened(centre.sweeps, ratio))
            sides = [[x._replace(sweeps=widened(x.sweeps, ratio)) for x in xs] for xs in sides]
        return self._summary(centre, frame, sides, failure)

    def _side(self, centre: Point, step: Floats, is_rough: bool) -> Point:
        """The centre's sites can hold θ at its length there, so a wider prior also gets a fresh start."""
        found = self._evaluate(centre.scores + step, centre, ROUGH)
        spreads = [abs(x.sweeps.prior.factor).sum() for x in (centre, found)]
        if is_rough or spreads[1] < 2 * spreads[0]:
            return found
        return max(found, self._evaluate(found.scores, None, ROUGH), key=lambda x: x.height)

    def _values(self, scores: Floats) -> tuple[dict[str, float], Gaussian]:
        """Give the settings at these scores, and θ's prior."""
        own = zip(self._unknown.items(), scores, strict=True)
        values = {key: float(prior.value(score)) for (key, prior), score in own}
        return values, self._prior._replace(
            factor=values.get(PRIOR_SCALE, 1.0) * self._prior.factor
        )

    def _evaluate(
        self, scores: Floats, near: Point | None, tolerance: float, floor: float = -np.inf
    ) -> Point:
        values, prior = self._values(scores)
        # Under a vastly wider prior, the sweeps would lose the posterior in rounding.
        source = self.propagation.source
        reach = (
            REACH * max(float(source.unit(values)), 1.0) / np.maximum(source.feature_sizes, 1e-300)
        )
        narrowed = prior.no_wider_than(reach)
        start = None if near is None else near.sweeps
        sweeps = self.propagation.settle(values, narrowed, start, tolerance, floor)
        height = sweeps.log_evidence
        if narrowed is not prior:
            height += _log_mean(sweeps, prior) - _log_mean(sweeps, narrowed)
        height += sum(
            float(x.log_density(u)) for x, u in zip(self._unknown.values(), scores, strict=True)
        )
        return Point(scores, sweeps, float(height))

    def _search(self, centre: Point, floor: float) -> tuple[Point, Floats, str]:
        """Find the mode, and a square root of the covariance there."""
        frame = FIRST_WIDTH * np.eye(len(centre.scores))
        most_curvature = MOST_INFORMATION * self.propagation.rounds
        for number in range(MAX_STEPS):
            is_quick = number < QUICK_STEPS and self.propagation.source.is_linear
            gradient, curvature, best = self._differences(
                centre, frame, np.inf if is_quick else ROUGH
            )
            inverse = np.linalg.inv(frame)
            values, axes = np.linalg.eigh(inverse.T @ curvature @ inverse)
            root = axes / np.sqrt(abs(values).clip(WIDEST**-2, most_curvature))
            gradient = root.T @ inverse.T @ gradient
            gain, step = gradient @ gradient / 2, root @ gradient
            rescaled = np.linalg.svd(inverse @ root, compute_uv=False)
            frame = root
            volume = np.linalg.slogdet(frame)[1] + len(frame) * np.log(2 * np.pi) / 2
            hope = HOPE * gain if self.propagation.sweeps < PATIENCE else 0.0
            if best.height + volume + hope < floor:
                return best, frame, BEHIND
            step *= min(1.0, LONGEST_STEP / (np.linalg.norm(step) + 1e-300))
            for halvings in range(MAX_HALVINGS if gain > LEAST_GAIN else 0):
                tried = self._evaluate(centre.scores + step / 2**halvings, centre, ROUGH)
                best = max(best, tried, key=lambda point: point.height)
                if tried.height > centre.height:
                    break
            gained = best.height - centre.height
            centre = best if gained > 0 else centre
            if min(gain, gained) < 1 and 1 / 3 < rescaled.min() <= rescaled.max() < 3:
                return centre, frame, ""
            if gain > LEAST_GAIN and gained < LEAST_GAIN and rescaled.min() > 1 / 3:
                return centre, frame, ""
        return centre, frame, "the search for the settings did not settle; state more of them"

    def _differences(
        self, centre: Point, frame: Floats, tolerance: float
    ) -> tuple[Floats, Floats, Point]:
        """Give the gradient and the curvature along the frame's columns, and the best point seen."""
        size = len(frame)
        pairs = list(combinations(range(size), 2))
        steps = [*-frame.T, *frame.T, *(frame[:, i] + frame[:, j] for i, j in pairs)]
        points = [self._evaluate(centre.scores + step, centre, tolerance) for step in steps]
        heights, best = np.array([point.height for point in points]), centre
        # One sweep can put the evidence far too high, so a point that beats the best is settled.
        for index in np.argsort(-heights):
            if heights[index] > best.height + LEAST_GAIN:
                point = points[index]
                point = point if tolerance == ROUGH else self._evaluate(point.scores, point, ROUGH)
                heights[index] = min(heights[index], point.height)
                best = max(best, point, key=lambda x: x.height)
        down, up, both = np.split(np.maximum(heights - centre.height, -1e4), [size, 2 * size])
        curvature = np.diag(-up - down)
        for (i, j), rise in zip(pairs, both, strict=True):
            curvature[i, j] = curvature[j, i] = up[i] + up[j] - rise
        return (up - down) / 2, curvature, best

    def _summary(
        self, centre: Point, frame: Floats, sides: list[list[Point]], failure: str
    ) -> LocalLikelihood:
        count, own = len(centre.scores), centre.sweeps
        spreads, growth = np.ones((2, count)), np.zeros(count)
        slopes, middle = np.zeros((len(own.mean), count)), own.mean / own.unit
        for axis, pair in enumerate(zip(*sides, strict=True)):
            drops = np.array([centre.height - point.height for point in pair])
            spreads[:, axis] = (SIDE / np.sqrt(2 * drops.clip(0.2, 50))).clip(0, 3)
            if np.isfinite(drops).all():
                (low, from_low), (high, from_high) = (_scaled(x.sweeps, own) for x in pair)
                growth[axis] = np.log(high / low) / (2 * SIDE)
                slopes[:, axis] = (from_high - from_low) / (2 * SIDE)
        volume = (
            np.linalg.slogdet(frame)[1] + np.log(spreads.mean(axis=0) * (2 * np.pi) ** 0.5).sum()
        )
        settings = SettingsPosterior(self._unknown, centre.scores, frame, spreads)
        values, source = settings.at_mode(), self.propagation.source
        values.pop(PRIOR_SCALE, None)
        powers = {
            key: float(np.log2(source.unit(values | {key: x / 2}) / own.unit))
            for key, x in values.items()
        }
        return LocalLikelihood(
            settings=settings,
            conditional=Conditional.of(
                own, [[x.sweeps for x in pair] for pair in zip(*sides, strict=True)]
            ),
            prior=self._prior,
            unit=own.unit,
            powers={key: -power for key, power in powers.items() if power},
            middle=middle,
            gradient=own.gradient * own.unit,
            slopes=slopes,
            curvature=own.curvature * own.unit**2,
            growth=growth,
            log_evidence=centre.height + float(volume),
            log_evidence_at_mode=own.log_evidence,
            at=own.at,
            failure=failure,
        )


def _scaled(side: Sweeps, centre: Sweeps) -> tuple[float, Floats]:
    """Give a side's precision over the centre's, and its gradient at the centre's mean over that."""
    ratio = side.unit / centre.unit
    sizes = [np.sum(x.curvature * centre.covariance) + 1e-9 for x in (side, centre)]
    precision = max(ratio**2 * sizes[0] / sizes[1], 1e-3)
    gradient = side.gradient - side.curvature @ (ratio * centre.mean - side.mean)
    return precision, side.unit * gradient / precision


def _log_mean(sweeps: Sweeps, prior: Gaussian) -> float:
    """Give the log mean of the sites' likelihood under a prior, up to a constant."""
    miss = prior.mean - sweeps.mean
    linear = prior.factor.T @ (sweeps.gradient - sweeps.curvature @ miss)
    precision = np.eye(len(linear)) + prior.factor.T @ sweeps.curvature @ prior.factor
    level = miss @ (sweeps.gradient - sweeps.curvature @ miss / 2)
    return (
        level + (linear @ np.linalg.solve(precision, linear) - np.linalg.slogdet(precision)[1]) / 2
    )
