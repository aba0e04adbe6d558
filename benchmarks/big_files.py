"""Time and peak memory to read 10 million pulls, 2 million offers and 25 million ratings, beside pandas."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import csv

READ_LOG = "assert irlbench.read_demonstration(numpy.eye(20), path, 'linucb').log.rounds == 10**7"
READ_OFFERS = "assert irlbench.read_demonstration(None, path, 'linucb').log.rounds == 200_000"
READ_RATINGS = "irlbench.io.ratings.read_ratings(pathlib.Path(path))"
PANDAS = "pandas.read_csv(path)"
PROGRAM = """
import pathlib, time, numpy, pandas
import irlbench.io.ratings, irlbench.public, irlbench.learners.linucb, irlbench.learners.stepwise.propensities
from benchmarks.scaling import peak_gigabytes
path, started = {path!r}, time.perf_counter()
{code}
print(time.perf_counter() - started, peak_gigabytes())
"""


def measure(code: str, path: Path) -> tuple[float, float]:
    """The seconds after the imports, and the peak in gigabytes."""
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM.format(path=str(path), code=code)],
        env=os.environ | {"IRLBENCH_CACHE": str(path.parent)},
    )
    seconds, peak = map(float, printed.split())
    return seconds, peak


def write(folder: Path) -> None:
    rng, rows = np.random.default_rng(0), np.arange(25_000_000, dtype=np.int32)
    pulls = rng.integers(20, size=10_000_000)
    days = np.datetime64("2024-01-01T12:00:00") + 86_400 * rng.integers(28, size=len(pulls))
    times = np.datetime64("2024-01-01T00:00:00") + np.cumsum(rng.integers(1, 4, len(pulls)))
    offers = rows[:2_000_000]
    picks = rng.integers(10, size=len(offers) // 10).repeat(10)
    files = {
        "log": {"arm": pulls, "timestamp": times, "reward": pulls % 2 / 2},
        "shuffled": {"arm": pulls, "timestamp": days, "reward": pulls % 2 / 2 + 0.25},
        "offers": {"round": offers // 10, "arm": offers % 10, "chosen": 1 * (offers % 10 == picks)}
        | {f"x{index}": rng.normal(size=len(offers)).round(4) for index in range(10)},
        "ratings": {
            "userId": rows // 160,
            "movieId": (rows % 160) * 25 + rows // 160 % 25,
            "rating": rng.integers(1, 11, size=len(rows)) / 2,
        },
    }
    for name, columns in files.items():
        csv.write_csv(pyarrow.table(columns), folder / f"{name}.csv")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        # A child starts from its parent's peak, so the files are made in a process of their own.
        subprocess.run([sys.executable, "-m", "benchmarks.big_files", name], check=True)
        for file, code in (
            ("log.csv", READ_LOG),
            ("shuffled.csv", READ_LOG),
            ("offers.csv", READ_OFFERS),
            ("ratings.csv", READ_RATINGS),
        ):
            runs = [[measure(each, Path(name) / file) for each in (code, PANDAS)] for _ in range(5)]
            ours, peer = np.median(runs, axis=0)
            print(
                f"  {file}: {ours[0]:.1f} s and {ours[1]:.2f} GB; pandas.read_csv alone takes "
                f"{peer[0]:.1f} s and {peer[1]:.2f} GB: {ours[0] / peer[0]:.2f} times its time",
                flush=True,
            )


if __name__ == "__main__":
    write(Path(sys.argv[1])) if sys.argv[1:] else main()
