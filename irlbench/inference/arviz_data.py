"""The only module that knows ArviZ, whose versions 0.23 and 1.x hold data differently."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

with warnings.catch_warnings():
    # Version 0.23 announces 1.0 on every import.
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az


def as_arviz(groups: Mapping[str, xr.Dataset]) -> Any:
    if az.__version__.startswith("0."):
        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def netcdf_bytes(groups: Mapping[str, xr.Dataset]) -> bytes:
    """Both versions open the file, whichever is installed here."""
    encoding = {
        f"/{group}": {name: {"zlib": True} for name, values in data.items() if values.ndim}
        for group, data in groups.items()
    }
    # HDF5 can crash the process when a disk fills under it, so it writes to memory.
    tree = xr.DataTree.from_dict(dict(groups))
    return bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def convergence(draws: np.ndarray) -> dict[str, float]:
    """The largest rank-normalised split R̂ and the least bulk ESS, over the last axis."""
    moving = draws[..., np.ptp(draws, axis=(0, 1)) > 1e-12 * np.abs(draws).max(axis=(0, 1))]
    if moving.size == 0:
        return {"r_hat": np.nan, "ess_bulk": np.nan}
    data = xr.Dataset({"x": (("chain", "draw", "quantity"), moving)})
    with np.errstate(all="ignore"):
        r_hat, ess = az.rhat(data)["x"].values, az.ess(data, method="bulk")["x"].values
    return {"r_hat": float(np.max(r_hat)), "ess_bulk": float(np.min(ess))}
