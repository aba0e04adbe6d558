"""A run's folder: `run.json`, and one record for each trial and estimator."""

import errno
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, SoftFileLock, Timeout

from irlbench.core import InputError
from irlbench.io.files import file_hash, written_atomically
from irlbench.store.guards import WRITTEN, foreign_file, masked, shut_out_by, written_files

FORMAT = 2
YARDSTICKS = ("forward", "pooled")
LOCK_SECONDS = 600
PUBLISHED = "published.json"
REPORTS = (
    *("results.csv", "estimates.csv", "learners.csv", "beliefs.csv"),
    *("report.html", "tables/*", "figures/*"),
)

# Posteriors are replaced whole, so HDF5 needs no lock, which some file systems would refuse it.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


@dataclass(frozen=True)
class Store:
    """Files are replaced whole, and a record depends on its settings alone.

    So processes that share a folder need the lock only to update `run.json` and to merge.
    """

    folder: Path

    @property
    def log_path(self) -> Path:
        """Where tracebacks go."""
        return self.folder / "irlbench.log"

    @cached_property
    def _is_sweep(self) -> bool:
        return bool(self.manifest()["is_sweep"])

    def exists(self) -> bool:
        """Whether the folder holds a run."""
        return (self.folder / "run.json").exists()

    def beside(self, name: str) -> "Store":
        """Give a store for rows that are not yet to be seen in this one."""
        return Store(self.folder / "records" / ".new" / name)

    def adopt(self, other: "Store") -> None:
        """Move another store's records and kept files into this one."""
        # A record comes after the files that it names.
        for pattern in ("**/trials/*/*", "records/*/*.json"):
            for path in list(other.folder.glob(pattern)):
                target = self.folder / path.relative_to(other.folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)

    def as_private(self) -> AbstractContextManager[None]:
        """Within this, new files are no more readable than `run.json`, which follows the inputs."""
        return masked(shut_out_by(self.folder / "run.json") if self.exists() else 0)

    def restrict(self, mask: int) -> None:
        """Take these permissions from the files of the run."""
        if self.exists() and mask & ~shut_out_by(self.folder / "run.json"):
            named = [self.folder / name for name in self._published()]
            for path in (*written_files(self.folder), *named, self.folder / "run.json"):
                if path.exists():
                    path.chmod(path.stat().st_mode & ~mask)

    def refuse_foreign_files(self, inputs: Iterable[Path]) -> None:
        """Refuse a folder in which a run could replace its inputs, or which has files but no run."""
        for path in (x.resolve() for x in inputs):
            if path.is_relative_to(self.folder.resolve()):
                own = path.relative_to(self.folder.resolve())
                if any(own.match(x) and len(own.parts) == x.count("/") + 1 for x in WRITTEN):
                    raise foreign_file(path)
        found = [] if self.exists() else written_files(self.folder)
        if found and not self.exists():  # another process may just have started one
            raise foreign_file(found[0])

    def claim(self, names: Iterable[str]) -> None:
        """Note that irlbench writes the files of these names, unless someone else has."""
        names, known = set(names), self._published()
        for name in sorted(names - known):
            if (self.folder / name).exists():
                raise foreign_file(self.folder / name)
        _write_json(self.folder / "records" / PUBLISHED, sorted(known | names), indent=1)

    def _published(self) -> set[str]:
        """A run without the list wrote whatever has the names of reports, tables and figures."""
        listed = _read_json(self.folder / "records" / PUBLISHED)
        if listed is None and self.exists():
            paths = (x for pattern in REPORTS for x in self.folder.glob(pattern))
            return {path.relative_to(self.folder).as_posix() for path in paths}
        return {name for name in listed or () if ".." not in name and not Path(name).is_absolute()}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from `run.json` and the merged files."""
        (self.folder / "records").mkdir(parents=True, exist_ok=True)
        path = self.folder / "records" / ".lock"
        lock = FileLock(path) if _has_flock(path) else SoftFileLock(path.with_name(".held"))
        try:
            held = lock.acquire(LOCK_SECONDS)
        except Timeout as error:
            raise InputError(
                f"{self.folder} has been locked for {LOCK_SECONDS // 60} minutes; if no other run "
                f"is using it, delete {lock.lock_file}"
            ) from error
        with held:
            yield

    def manifest(self) -> dict[str, Any]:
        """The content of `run.json`. A newer format is refused."""
        path = self.folder / "run.json"
        if not self.exists():
            raise InputError(f"{self.folder} is not the folder of a run: it has no run.json")
        manifest = _read_json(path)
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
            raise InputError(f"{path} is damaged, or was not written by irlbench")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{path} has format {manifest['format']}, and this irlbench reads up to "
                f"format {FORMAT}; upgrade irlbench"
            )
        if not isinstance(manifest.get("cells"), dict):
            raise InputError(f"{path} is damaged, or was not written by irlbench")
        # These become the names of files.
        labels = (
            x["label"] for cell in manifest["cells"].values() for x in cell["estimators"].values()
        )
        if any(re.search(r"[/\\]|^\.\.$", name) for name in (*manifest["cells"], *labels)):
            raise InputError(f"{path} is damaged: it names files outside its folder")
        return manifest

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        """Replace `run.json`."""
        _write_json(self.folder / "run.json", manifest, indent=1)

    def trial_folder(self, cell: str, trial: int) -> Path:
        """Where a kept trial's files go."""
        top = self.folder / "cells" / cell if self._is_sweep else self.folder
        return top / "trials" / str(trial)

    def read_record(self, cell: str, trial: int, label: str) -> dict[str, Any] | None:
        """None if it is missing or damaged."""
        record = _read_json(self._record_path(cell, trial, label))
        return record if isinstance(record, dict) and "row" in record else None

    def write_record(self, cell: str, trial: int, label: str, record: Mapping[str, Any]) -> None:
        """Whole or not at all."""
        _write_json(self._record_path(cell, trial, label), record)

    def has(self, cell: str, trial: int, label: str, kept: bool) -> bool:
        """A failure is never kept as a result, nor is a record that lacks whole files now wanted."""
        record = self.read_record(cell, trial, label)
        if record is None or record["row"]["status"] == "failed":
            return False
        has_log = any(self.trial_folder(cell, trial).glob("log.csv*"))
        return not kept or (record["kept"] and has_log and is_whole(self.folder, record))

    def kept_trials(self, cell: str) -> int:
        """Count a cell's trials up to the last that has its log on disk."""
        logs = self.trial_folder(cell, 0).parent.glob("[0-9]*/log.csv*")
        return max((int(path.parent.name) + 1 for path in logs), default=0)

    def has_trial(self, trial: int) -> bool:
        """Whether any cell has a record of this trial."""
        return any(self.folder.glob(f"records/*/{trial}-*.json"))

    def holds_any(self) -> bool:
        """Whether any estimate is stored."""
        return any(self.folder.glob("records/*/*.json"))

    def holds_results(self, cell: str, label: str | None = None) -> bool:
        """False only if all its records are failures. With none, another process may be at work."""
        paths = (self.folder / "records" / cell).glob("*.json")
        records = [_read_json(x) for x in paths if label in (None, x.stem.partition("-")[2])]
        return {record["row"]["status"] for record in records if record} != {"failed"}

    def discard(self, cell: str, label: str) -> None:
        """Delete a method's records and posteriors in a cell, and a kept log with its last record."""
        records = self.folder / "records" / cell
        for path in list(records.glob("*.json")):
            trial, _, own = path.stem.partition("-")
            if own != label:
                continue
            kept = self.trial_folder(cell, int(trial))
            (kept / f"{own}.nc").unlink(missing_ok=True)
            path.unlink()
            if kept.exists() and not any(records.glob(f"{trial}-*.json")):
                for name in ("arms.csv", "log.csv", "log.csv.gz"):
                    (kept / name).unlink(missing_ok=True)

    def log(self, text: str) -> None:
        """Add to `irlbench.log`."""
        with self.log_path.open("a", encoding="utf-8") as file:
            file.write(f"{text}\n")

    def _record_path(self, cell: str, trial: int, label: str) -> Path:
        return self.folder / "records" / cell / f"{trial}-{label}.json"


def is_whole(folder: Path, record: Mapping[str, Any]) -> bool:
    """Whether the record's posterior, if it has one, is as it was written. Format 1 kept no hash."""
    if not (name := record["row"].get("posterior")):
        return True
    try:
        if "posterior_hash" in record:
            return bool(file_hash(folder / name) == record["posterior_hash"])
        import h5py

        h5py.File(folder / name, locking=False).close()
    except (InputError, OSError):
        return False
    return True


def _has_flock(path: Path) -> bool:
    """Some network file systems have none."""
    try:
        with FileLock(path, timeout=0):
            return True
    except Timeout:
        return True
    except NotImplementedError:
        return False
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL):
            raise
        return False


def settings_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry's settings, with an estimator's under both of the keys that can set them."""
    settings = dict(entry["settings"])
    for key, value in entry["settings"].items():
        if key.startswith("estimator."):
            settings[key.replace("estimator", f"estimators.{settings['estimator']}", 1)] = value
    return settings


def varying_keys(cells: Sequence[Mapping[str, Any]]) -> list[str]:
    """A key that only some cells have varies if it differs among those."""
    keys = dict.fromkeys(key for cell in cells for key in cell)
    return [key for key in keys if len({str(cell[key]) for cell in cells if key in cell}) > 1]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, ValueError):
        return None


def _write_json(path: Path, value: object, indent: int | None = None) -> None:
    with written_atomically(path) as temporary:
        temporary.write_text(json.dumps(_plain(value), indent=indent) + "\n", encoding="utf-8")


def _plain(value: object) -> object:
    """Strict JSON has no arrays of NumPy, and no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
