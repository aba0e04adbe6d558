"""Whether chains agree, by the diagnostics and thresholds of Vehtari et al. (2021)."""

import warnings
from collections.abc import Iterable

import numpy as np
import xarray as xr

from irlbench.core.arrays import Floats
from irlbench.core.folders import ensure_user_cache

ensure_user_cache()
with warnings.catch_warnings():
    # Version 0.23 announces 1.0 on every import.
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az

MAX_R_HAT = 1.01
MIN_ESS = 400


def diagnose(quantities: Iterable[Floats]) -> dict[str, float]:
    """The largest rank-normalised split R̂ and the least ESS, over arrays of (chain, draw, …).

    An entry that is the same in every draw is left out.
    """
    draws = np.dstack([values.reshape(*values.shape[:2], -1) for values in quantities])
    fixed = np.ptp(draws, axis=(0, 1)) <= 1e-12 * np.abs(draws).max(axis=(0, 1))
    if fixed.all():
        return dict.fromkeys(["r_hat", "ess_bulk", "ess_tail"], np.nan)
    data = _dataset(draws[..., ~fixed])
    with np.errstate(all="ignore"):
        r_hat = az.rhat(data)["x"].values
        tail = az.ess(data, method="tail", prob=(0.05, 0.95))["x"].values
    bulk = bulk_ess(draws[..., ~fixed])
    return {
        "r_hat": float(r_hat.max()),
        "ess_bulk": float(bulk.min()),
        "ess_tail": float(tail.min()),
    }


def bulk_ess(draws: Floats) -> Floats:
    """Of each quantity, for draws of shape (chain, draw, quantity)."""
    with np.errstate(all="ignore"):
        return np.asarray(az.ess(_dataset(draws), method="bulk")["x"].values)


def shortfall(diagnostics: dict[str, float]) -> str | None:
    """What keeps chains with these diagnostics from having converged, or None."""
    r_hat, bulk, tail = (diagnostics[key] for key in ("r_hat", "ess_bulk", "ess_tail"))
    if r_hat <= MAX_R_HAT and bulk >= MIN_ESS and tail >= MIN_ESS:
        return None
    return (
        f"the chains did not converge: R̂ is {r_hat:.3f}, bulk ESS {bulk:.0f} and tail ESS "
        f"{tail:.0f}, where R̂ ≤ {MAX_R_HAT} and ESS ≥ {MIN_ESS} are needed"
    )


def _dataset(draws: Floats) -> xr.Dataset:
    return xr.Dataset({"x": (("chain", "draw", "quantity"), draws)})
