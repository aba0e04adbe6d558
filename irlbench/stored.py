"""The Python interface to a folder of results."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    code: Sequence[str | PathLike[str]] = (),
) -> Estimate:
    """Compute one row again, from `run.json` alone. The defaults are as for `Results.posterior`.

    No file runs because the folder names it. If the row rests on plug-ins or a model, list your
    copies of them in `code`. They are checked against the run's hashes before anything runs.
    """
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
    files = [Path(file).expanduser().resolve() for file in code]
    settings = Cell.from_flat(_with_own_code(entry, files))
    choice = None
    if label in methods:
        choice = Choice.from_flat("estimator", _with_own_code(methods[label], files))
    for key, content in settings.inputs().items():
        if entry["inputs"].get(key) != content:
            raise InputError(f"{entry['settings'][key]} has changed since the run")
    return estimate_trial(settings, trial, make_trial(settings, trial), choice or label)


def _with_own_code(entry: Mapping[str, Any], files: Sequence[Path]) -> dict[str, Any]:
    """An entry's settings, with each Python file that they name replaced by the caller's copy."""
    from irlbench.code_files import code_hash, helper_files
    from irlbench.running.jobs import code_files

    own = {code_hash(file, helper_files(file)): str(file) for file in files}
    settings = dict(entry["settings"])
    for key, value in code_files(entry["settings"]).items():
        if (content := entry["inputs"].get(key)) in own:
            settings[key] = own[content]
        elif Path(value).name in (file.name for file in files):
            raise InputError(f"{Path(value).name} has changed since the run")
        else:
            raise InputError(
                f"this row rests on {value}, and replay runs no code that only a folder names. If "
                f"you trust that file, and it has not changed, pass code=[{value!r}]"
            )
    return settings
