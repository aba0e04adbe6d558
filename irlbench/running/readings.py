"""How a user's log was read: for the report, and to tell whether stored rows rest on another reading."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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
        seen = make_trial(job.cell, trial).demonstration
        for entry in cell["estimators"].values():
            record = store.read_record(key, trial, entry["label"]) or {}
            stored = record.get("estimates", {}).get("feature"), record.get("row", {}).get("rounds")
            if stored[0] and stored != (list(seen.features), seen.log.rounds):
                return change
        if (kept := store.trial_folder(key, trial) / "log.csv").exists():
            with tempfile.TemporaryDirectory() as folder:
                write_files(Path(folder), seen)
                now = Path(folder, "log.csv")
                if not now.exists() or now.read_text("utf-8") != kept.read_text("utf-8"):
                    return change
    return None
