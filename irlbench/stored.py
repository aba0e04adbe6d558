"""The Python interface to a folder of results."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from irlbench.core import Estimate, InputError

if TYPE_CHECKING:
    from irlbench.store.results import Results


def load(folder: str | PathLike[str]) -> "Results":
    """A run, sweep or experiment, finished or not: `.table`, `.estimates` and `.posterior()`."""
    from irlbench.store.folder import Store
    from irlbench.store.results import load_results

    return load_results(Store(Path(folder).expanduser()))


def replay(
    folder: str | PathLike[str],
    trial: int = 0,
    estimator: str | None = None,
    cell: str | None = None,
) -> Estimate:
    """Compute one row again, from `run.json` alone. The defaults are as for `Results.posterior`."""
    from irlbench.running.jobs import Cell, Choice
    from irlbench.running.tasks import estimate_trial
    from irlbench.running.trials import make_trial
    from irlbench.store.folder import Store

    cells = Store(Path(folder).expanduser()).manifest()["cells"]
    if cell is None and len(cells) == 1:
        cell = next(iter(cells))
    if cell not in cells:
        raise InputError(f"cell must be one of {', '.join(cells)}; got {cell!r}")
    entry = cells[cell]
    methods = {each["label"]: each for each in entry["estimators"].values()}
    label = estimator or next(name for name, each in methods.items() if each["studied"])
    if label not in (*methods, *entry["yardsticks"]) or not 0 <= trial < entry["trials"]:
        raise InputError(f"cell {cell} has no trial {trial} of {label}")
    settings = Cell.from_flat(entry["settings"])
    choice = Choice.from_flat("estimator", methods[label]["settings"]) if label in methods else None
    inputs = [(settings.inputs(), entry), *([(choice.inputs(), methods[label])] if choice else [])]
    for hashes, stored in inputs:
        changed = [key for key in hashes if stored["inputs"].get(key) != hashes[key]]
        if changed:
            raise InputError(f"{stored['settings'][changed[0]]} has changed since the run")
    return estimate_trial(settings, trial, make_trial(settings, trial), choice or label)
