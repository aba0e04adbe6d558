"""How a user's log was read: for the report, and to tell whether stored rows rest on another reading."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irlbench.core import Demonstration
from irlbench.io.demonstrations import write_files
from irlbench.running.jobs import Job, identity
from irlbench.running.trials import make_trial
from irlbench.store.folder import Store


def reading_entry(job: Job) -> dict[str, Any]:
    """Give `Demonstration.reading` as `run.json` holds it."""
    reading = make_trial(job.cell, 0).demonstration.reading
    assert reading is not None
    return {"columns": reading.to_dict("records"), "notes": reading.attrs["notes"]}


def read_differently(store: Store, job: Job, cell: Mapping[str, Any]) -> str | None:
    """Say how the stored rows' logs differ from those that the same file gives now, if they do."""
    if "trials" not in cell or cell.get("reading") == reading_entry(job):
        return None
    key, change = identity(job.cell), "an earlier irlbench read the log differently"
    if cell["trials"] != job.trials:
        return change
    for trial in range(job.trials):
        now = make_trial(job.cell, trial)
        seen = now.demonstration
        for entry in cell["estimators"].values():
            record = store.read_record(key, trial, entry["label"]) or {}
            stored = record.get("estimates", {}).get("feature"), record.get("row", {}).get("rounds")
            if stored[0] and stored != (list(seen.features), seen.log.rounds):
                return change
            if record.get("log_hash", now.log_hash) != now.log_hash:
                return change
        if changed_files(store.trial_folder(key, trial), seen):
            return change
    if store.holds_results(key) and not store.kept_trials(key):
        return "an earlier irlbench may have read the log differently, and kept no copy of it"
    return None


def changed_files(folder: Path, demonstration: Demonstration) -> list[Path]:
    """List the files of a kept trial that this demonstration would replace with other content."""
    if not folder.exists():
        return []
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name), demonstration)
        pairs = [(folder / new.name, new.read_bytes()) for new in Path(name).iterdir()]
    return [
        old
        for old, new in pairs
        if old.exists() and old.read_bytes().splitlines() != new.splitlines()
    ]
