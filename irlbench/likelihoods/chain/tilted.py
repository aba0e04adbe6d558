"""What one choice says of a Gaussian point z, for the sweeps. `choice` has the same in JAX.

Each lead in turn cuts the Gaussian, which then gives way to one with the same moments (Minka 2001).
The result is the log chance of the choice, and its update (see `algebra`).
"""

import math
from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Floats
from irlbench.likelihoods.chain.algebra import clear, combine
from irlbench.likelihoods.chain.arrays import FARTHEST, HOPELESS, Choices
from irlbench.samplers.native import inner

# A lead this many standard deviations ahead cuts off nothing.
CERTAIN = 5.0
# The rows of `Scratch.vectors`.
NORMAL, RESPONSE, AXIS, POOLED = range(4)


class Scratch(NamedTuple):
    """The perturbed point, some vectors, and each lead's site (τ, ν, log scale, skew) and axis."""

    point: Floats  # (r + 1, r)
    vectors: Floats  # (4, r)
    lead_sites: Floats  # (m, 4)
    axes: Floats  # (m, r)

    @classmethod
    def zeros(cls, size: int, rivals: int) -> "Scratch":
        return cls(
            np.zeros((size + 1, size)),
            np.zeros((4, size)),
            np.zeros((rivals, 4)),
            np.zeros((rivals, size)),
        )


@inner
def tilt(
    update: Floats,
    cavity: Floats,
    choices: Choices,
    t: int,
    passes: int,
    for_site: bool,
    scratch: Scratch,
) -> float:
    """Fill in the update that choice t makes to the cavity's moments, and return its log chance."""
    point, vectors = scratch.point, scratch.vectors
    size, normals = update.shape[1], choices.normals[t % len(choices.normals)]
    clear(update)
    if choices.share[t] == 0:
        return math.log(choices.otherwise[t])
    # Odds against all rivals are a smooth function of z, which is linearised at the cavity's mean.
    has_pull_odds = len(choices.pull_odds) > 0
    combine(point, 0.0, 1.0, cavity)
    if has_pull_odds:
        clear(point[:size])
    if len(choices.perturbation):
        combine(point[:size], 1.0, 1.0, choices.perturbation[t])

    if len(choices.rival_odds):
        log_chance, reach = 0.0, 0.0
        for j in range(len(normals)):
            if not math.isnan(choices.rival_odds[t, j]):
                for i in range(size):
                    vectors[NORMAL, i] = normals[j, i] / choices.temperature[0]
                offset = choices.offsets[t, j] / choices.temperature[0] - choices.rival_odds[t, j]
                density, more = _measure(update, cavity, vectors, offset, choices.odds_error**2)
                log_chance, reach = log_chance + density, reach + more
    elif len(choices.temperature):
        log_chance, reach = _softmax(update, point, normals, choices, t, vectors)
    else:
        log_chance, reach = _highest(update, point, normals, choices, t, passes, scratch)
    if has_pull_odds:
        log_chance, reach = _read_odds(update, cavity, normals, choices, t, log_chance, vectors)

    own = math.log(choices.share[t]) + log_chance
    other = math.log(choices.otherwise[t])
    total = max(own, other) + math.log1p(math.exp(-abs(own - other)))
    weight = math.exp(own - total)
    # The mixture is wider than its parts. A site leaves out the part of that width which would make
    # its precision negative.
    spread = min(1 - weight, 1 / max(reach, 1e-300)) if for_site else 1 - weight
    for i in range(size):
        for j in range(size):
            update[i, j] = weight * (update[i, j] - spread * update[size, i] * update[size, j])
    for i in range(size):
        update[size, i] *= weight
    return total


@inner
def _look(update: Floats, point: Floats, vectors: Floats) -> tuple[float, float]:
    """Give the mean and the variance of NORMAL · z after the update, and set the AXIS of a next one."""
    size, mean, variance = update.shape[1], 0.0, 0.0
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += point[i, j] * vectors[NORMAL, j]
        vectors[RESPONSE, i] = total
        mean += vectors[NORMAL, i] * point[size, i] + total * update[size, i]
    for i in range(size):
        total = vectors[NORMAL, i]
        for j in range(size):
            total -= update[i, j] * vectors[RESPONSE, j]
        vectors[AXIS, i] = total
        variance += total * vectors[RESPONSE, i]
    return mean, max(variance, 0.0)


@inner
def _add(update: Floats, vectors: Floats, gradient: float, curvature: float) -> float:
    """Add a factor with these derivatives in the mean that `_look` gave. Return its part of gᵀC⁻¹g."""
    size = update.shape[1]
    for i in range(size):
        update[size, i] += gradient * vectors[AXIS, i]
        for j in range(size):
            update[i, j] += curvature * vectors[AXIS, i] * vectors[AXIS, j]
    return gradient**2 / max(abs(curvature), 1e-300)


@inner
def _measure(
    update: Floats, point: Floats, vectors: Floats, offset: float, noise: float
) -> tuple[float, float]:
    """Learn that NORMAL · z + offset was measured as zero, with noise of this variance."""
    mean, variance = _look(update, point, vectors)
    miss, variance = mean + offset, variance + noise
    reach = _add(update, vectors, -miss / variance, 1 / variance)
    return -(miss**2 / variance + math.log(2 * math.pi * variance)) / 2, reach


@inner
def _highest(
    update: Floats,
    point: Floats,
    normals: Floats,
    choices: Choices,
    t: int,
    passes: int,
    scratch: Scratch,
) -> tuple[float, float]:
    """Learn that every lead was positive. Each further pass cuts again, in the light of the others."""
    vectors, sites = scratch.vectors, scratch.lead_sites
    log_chance, reach, ties = 0.0, 0.0, 0.0
    noise = choices.blur[t] ** 2
    for number in range(passes):
        for j in range(len(normals)):
            if number == 0:
                sites[j, 0] = sites[j, 1] = sites[j, 2] = sites[j, 3] = 0.0
            if not choices.is_rival[t, j] or log_chance < HOPELESS:
                continue
            for i in range(normals.shape[1]):
                vectors[NORMAL, i] = normals[j, i]
            mean, variance = _look(update, point, vectors)
            mean += choices.offsets[t, j]
            if mean**2 + variance + noise < choices.tie**2:
                ties += (number == 0) * choices.wins_tie[t, j]
                continue
            # Take this lead's own site out.
            precision, natural_mean = sites[j, 0], sites[j, 1]
            kept = max(1 - variance * precision, 1e-6)
            centre, spread = (mean - variance * natural_mean) / kept, variance / kept
            root = math.sqrt(spread + noise + choices.tie**2)
            depth = max(centre / root, -FARTHEST)
            if depth > CERTAIN and precision == 0:
                continue
            chance = math.erfc(-depth / 2**0.5) / 2
            hazard = math.exp(-(depth**2) / 2) / math.sqrt(2 * math.pi) / chance
            gradient, curvature = hazard / root, hazard * (hazard + depth) / root**2
            left = max(1 - spread * curvature, 1e-6)
            sites[j, 0], sites[j, 1] = curvature / left, (gradient + centre * curvature) / left
            # A site is scaled so that its mean under its cavity is the lead's chance.
            log_chance += math.log(chance)
            if passes > 1:
                log_chance -= sites[j, 2] + _log_mean(precision, natural_mean, centre, spread)
                sites[j, 2] = math.log(chance) - _log_mean(sites[j, 0], sites[j, 1], centre, spread)
                skew = hazard * (depth**2 - 1 + 3 * depth * hazard + 2 * hazard**2)
                sites[j, 3] = skew / (left * math.sqrt(left))
            change = sites[j, 0] - precision
            gain = 1 + variance * change
            shift = sites[j, 1] - natural_mean - change * mean
            reach += _add(update, vectors, shift / gain, change / gain)
    if passes > 1:
        reach = _joint_reach(update, point, normals, choices.offsets[t], scratch)
        log_chance += _skew_correction(update, point, normals, scratch)
    return log_chance - math.log1p(ties), reach


@inner
def _joint_reach(
    update: Floats, point: Floats, normals: Floats, offsets: Floats, scratch: Scratch
) -> float:
    """Bound gᵀC⁻¹g from the leads' last sites. A cut that replaces a site has no part of its own in it."""
    vectors, sites, size, reach = scratch.vectors, scratch.lead_sites, update.shape[1], 0.0
    for i in range(size):
        for j in range(size):
            reach += update[size, i] * point[i, j] * update[size, j]
    for j in range(len(normals)):
        if sites[j, 0] > 0:
            for i in range(size):
                vectors[NORMAL, i] = normals[j, i]
            mean = _look(update, point, vectors)[0] + offsets[j]
            reach += (sites[j, 1] - sites[j, 0] * mean) ** 2 / sites[j, 0]
    return reach


@inner
def _skew_correction(update: Floats, point: Floats, normals: Floats, scratch: Scratch) -> float:
    """Give the first correction of Opper, Paquet and Winther (2013), from each pair of skewed cuts.

    It is small in any one round, but adds up over a log.
    """
    vectors, sites, total = scratch.vectors, scratch.lead_sites, 0.0
    for j in range(len(normals)):
        if sites[j, 3] == 0:
            continue
        for i in range(normals.shape[1]):
            vectors[NORMAL, i] = normals[j, i]
        spread = math.sqrt(max(_look(update, point, vectors)[1], 1e-200))
        for i in range(normals.shape[1]):
            scratch.axes[j, i] = vectors[AXIS, i] / spread
        for k in range(j):
            correlation = 0.0
            for i in range(normals.shape[1]):
                correlation += scratch.axes[k, i] * vectors[RESPONSE, i] / spread
            total += sites[j, 3] * sites[k, 3] * min(max(correlation, -1.0), 1.0) ** 3
    return min(max(total / 6, -2.0), 2.0)


@inner
def _log_mean(precision: float, natural_mean: float, mean: float, variance: float) -> float:
    """Give the log mean of a lead's site, over a Gaussian lead."""
    gain = 1 + variance * precision
    exponent = (2 * mean + variance * natural_mean) * natural_mean - precision * mean**2
    return (exponent / gain - math.log(gain)) / 2


@inner
def _softmax(
    update: Floats, point: Floats, normals: Floats, choices: Choices, t: int, vectors: Floats
) -> tuple[float, float]:
    """Learn of a softmax's pick, as a logistic term for each rival against the log-sum-exp before it.

    That sum is linearised, and the logistic's mean over a Gaussian is MacKay's (1992) approximation.
    """
    temperature, size = choices.temperature[0], normals.shape[1]
    log_chance, reach, level = 0.0, 0.0, 0.0
    for i in range(size):
        vectors[POOLED, i] = 0.0
    for j in range(len(normals)):
        if not choices.is_rival[t, j]:
            continue
        for i in range(size):
            vectors[NORMAL, i] = normals[j, i] - vectors[POOLED, i]
        offset = choices.offsets[t, j] - level
        mean, variance = _look(update, point, vectors)
        spread = math.sqrt(temperature**2 + math.pi / 8 * variance)
        loss, miss = _softplus(-(mean + offset) / spread)
        log_chance -= loss
        reach += _add(update, vectors, miss / spread, miss * (1 - miss) / spread**2)
        odds = -(mean + offset + variance * miss / spread) / temperature
        log_total, share = _softplus(odds)
        level += share * offset - temperature * (log_total - share * odds)
        for i in range(size):
            vectors[POOLED, i] += share * vectors[NORMAL, i]
    return log_chance, reach


@inner
def _softplus(x: float) -> tuple[float, float]:
    """Give log(1 + eˣ) and its derivative."""
    small = math.exp(-abs(x))
    return max(x, 0.0) + math.log(1 + small), (1.0 if x > 0 else small) / (1 + small)


@inner
def _read_odds(
    update: Floats,
    cavity: Floats,
    normals: Floats,
    choices: Choices,
    t: int,
    log_chance: float,
    vectors: Floats,
) -> tuple[float, float]:
    """Measure z by the logged odds. `update` and `log_chance` are the choice's, were z at its mean."""
    size, log_chance = update.shape[1], min(log_chance, -1e-12)
    rest = -math.expm1(log_chance)
    offset = log_chance - math.log(rest) - choices.pull_odds[t]
    for i in range(size):
        vectors[NORMAL, i] = update[size, i] / rest
        offset -= vectors[NORMAL, i] * cavity[size, i]
    clear(update)
    # The odds are less linear where the doubt about z changes which rivals matter.
    doubt, rivals = 0.0, 1e-9
    for j in range(len(normals)):
        moved, own = 0.0, choices.temperature[0] ** 2 if len(choices.temperature) else 1e-300
        for i in range(size):
            for k in range(size):
                moved += normals[j, i] * cavity[i, k] * normals[j, k]
                if len(choices.perturbation):
                    own += normals[j, i] * choices.perturbation[t, i, k] * normals[j, k]
        if choices.is_rival[t, j]:
            doubt, rivals = doubt + moved / own, rivals + 1
    doubt /= rivals
    return _measure(
        update, cavity, vectors, offset, choices.odds_error**2 + min(doubt**2 / 8, doubt)
    )
