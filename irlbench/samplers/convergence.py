"""Whether chains agree, by the diagnostics and thresholds of Vehtari et al. (2021).

These are ArviZ's numbers, taken for all quantities at once: its own loop would be a quarter of a fit.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from irlbench.core.arrays import Floats

MAX_R_HAT = 1.01
MIN_ESS = 400
TAILS = (0.05, 0.95)


def diagnose(quantities: Iterable[Floats]) -> dict[str, float]:
    """The largest rank-normalised split R̂ and the least ESS, over arrays of (chain, draw, …).

    An entry that is the same in every draw is left out.
    """
    draws = np.dstack([values.reshape(*values.shape[:2], -1) for values in quantities])
    with np.errstate(all="ignore"):
        fixed = np.ptp(draws, axis=(0, 1)) <= 1e-12 * np.abs(draws).max(axis=(0, 1))
        if fixed.all() or np.isnan(draws).any():
            return dict.fromkeys(["r_hat", "ess_bulk", "ess_tail"], np.nan)
        draws = draws[..., ~fixed]
        halves = _halves(draws)
        bulk = _normal_scores(halves)
        folded = _normal_scores(abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
        ends = np.quantile(draws, TAILS, axis=(0, 1))[..., None, None]
        return {
            "r_hat": float(np.fmax(_r_hat(bulk), _r_hat(folded)).max()),
            "ess_bulk": float(_ess(bulk).min()),
            "ess_tail": float(_ess(np.concatenate(halves <= ends).astype(float)).min()),
        }


def bulk_ess(draws: Floats) -> Floats:
    """Of each quantity, for draws of shape (chain, draw, quantity)."""
    with np.errstate(all="ignore"):
        return _ess(_normal_scores(_halves(draws)))


def shortfall(diagnostics: dict[str, float]) -> str | None:
    """What keeps chains with these diagnostics from having converged, or None."""
    r_hat, bulk, tail = (diagnostics[key] for key in ("r_hat", "ess_bulk", "ess_tail"))
    if r_hat <= MAX_R_HAT and bulk >= MIN_ESS and tail >= MIN_ESS:
        return None
    return (
        f"the chains did not converge: R̂ is {r_hat:.3f}, bulk ESS {bulk:.0f} and tail ESS "
        f"{tail:.0f}, where R̂ ≤ {MAX_R_HAT} and ESS ≥ {MIN_ESS} are needed"
    )


def _halves(draws: Floats) -> Floats:
    """Of shape (quantity, half of a chain, draw), as the functions below take."""
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1).copy()


def _normal_scores(halves: Floats) -> Floats:
    """Ties share their mean rank."""
    ranks = np.zeros(halves.shape)
    for values, own in zip(halves, ranks, strict=True):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        own[:] = (np.cumsum(counts) - (counts - 1) / 2)[places.reshape(own.shape)]
    return np.asarray(ndtri((ranks - 3 / 8) / (halves[0].size + 1 / 4)))


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """Within the chains, and of all the draws if the chains were long enough."""
    within, length = halves.var(axis=2, ddof=1).mean(axis=1), halves.shape[2]
    return within, within * (length - 1) / length + halves.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(halves: Floats) -> Floats:
    within, overall = _variances(halves)
    return np.sqrt(overall / within)


def _ess(halves: Floats) -> Floats:
    """Autocorrelations are summed in pairs while those are positive, and made to fall (Geyer 1992)."""
    length, count = halves.shape[2], halves[0].size
    within, overall = _variances(halves)
    size = 2 ** (2 * length - 1).bit_length()
    power = abs(np.fft.rfft(halves - halves.mean(axis=2, keepdims=True), size)) ** 2
    covariances = (
        np.fft.irfft(power.mean(axis=1), size)[:, : 2 * max((length - 1) // 2, 1)] / length
    )
    correlations = 1 - (within[:, None] - covariances) / overall[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=summed)
    rows, last = np.arange(len(pairs)), summed.sum(axis=1)
    rest = correlations[rows, 2 * last]
    time = 2 * total - 1 + np.where((rest > 0) | (pairs[rows, last] >= 0), rest, 0)
    return np.where(overall == 0, count, count / np.maximum(time, 1 / np.log10(count)))
