"""Labelled groups as ArviZ's objects, which differ between its versions 0.23 and 1.x, and as a file."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from irlbench.core.arviz_import import import_arviz


def as_arviz(groups: Mapping[str, xr.Dataset]) -> Any:
    """An `InferenceData` under ArviZ 0.23, and a `DataTree` under 1.x."""
    az = import_arviz()
    if az.__version__.startswith("0."):
        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def netcdf_bytes(groups: Mapping[str, xr.Dataset]) -> bytes:
    """Both versions open the file, whichever is installed here."""
    encoding = {
        f"/{group}": {
            name: {"zlib": True, "complevel": 1} for name, values in data.items() if values.ndim
        }
        for group, data in groups.items()
    }
    # HDF5 can crash the process when a disk fills under it, so it writes to memory.
    tree = xr.DataTree.from_dict(dict(groups))
    return bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding))
