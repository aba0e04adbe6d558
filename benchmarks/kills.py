"""A sweep that is killed at random moments and resumed, beside one that is left alone (POSIX)."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import irlbench

SWEEP = ("-m", "instance=l1,l2", "d=3", "n_arms=400", "trials=40", "keep=10", "workers=2")
KILLS, MOST_STARTS = 20, 60
# Each kill comes within this share of an undisturbed sweep's time, so that they spread over it.
LATEST = 0.3
CLOCKS = ["seconds", "sampling_seconds"]


def start(folder: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "irlbench", *SWEEP, f"hydra.sweep.dir={folder}"]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True)


def finish(folder: Path) -> float:
    started = time.perf_counter()
    if start(folder).wait() != 0:
        raise RuntimeError(f"the sweep in {folder} failed")
    return time.perf_counter() - started


def kill_at_random(folder: Path, latest: float) -> list[int]:
    """How many records there were after each kill. Half take the workers too, and half orphan them."""
    rng, stored = np.random.default_rng(0), list[int]()
    for _ in range(MOST_STARTS):
        process = start(folder)
        with suppress(subprocess.TimeoutExpired):
            process.wait(rng.uniform(0, latest))
            continue
        (os.killpg if len(stored) % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.wait()
        stored.append(len(list(folder.glob("records/*/*.json"))))
        if len(stored) == KILLS:
            break
    return stored


def assert_same(first: Path, second: Path) -> int:
    """Every row but for its clocks, every estimate, and every kept draw. Returns the rows."""
    one, other = irlbench.load(first), irlbench.load(second)
    tables = (results.table.drop(columns=CLOCKS) for results in (one, other))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    for path in (first / "estimates.csv", *first.glob("cells/*/trials/*/*.csv")):
        assert path.read_bytes() == (second / path.relative_to(first)).read_bytes(), path
    for row in one.table.dropna(subset="posterior").itertuples():
        kept = (
            x.posterior(row.trial, row.method, row.cell).posterior["theta"] for x in (one, other)
        )
        np.testing.assert_array_equal(*kept)
    return len(one.table)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        calm, killed = Path(name) / "calm", Path(name) / "killed"
        stored = kill_at_random(killed, LATEST * finish(calm))
        finish(killed)
        rows = assert_same(calm, killed)
        print(f"  killed {len(stored)} times, with {stored} of {rows} rows stored")
        print(
            f"  the results are the same; {len(list(killed.rglob('*.tmp')))} temporary files are left"
        )


if __name__ == "__main__":
    main()
