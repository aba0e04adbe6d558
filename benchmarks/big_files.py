"""Time and peak memory for logs of 10 million rows and 25 million ratings, beside pandas."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import csv

from irlbench.io.writing import write_coded_table

READ_LOG = "assert irlbench.read_demonstration(numpy.eye(20), path, 'linucb').log.rounds == 10**7"
FACTORISE = "irlbench.make_instance('movielens', d=8, path=path, users=10**6)"
PANDAS = "pandas.read_csv(path)"
PROGRAM = """
import time, irlbench.public, irlbench.learners.linucb, numpy, pandas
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
    days = [f"2024-01-{day:02} 12:00:00" for day in range(1, 29)]
    columns = {"arm": (pulls, range(20)), "timestamp": (rng.integers(28, size=len(pulls)), days)}
    write_coded_table(folder / "shuffled.csv", columns | {"reward": (pulls % 2, [0.25, 0.75])})
    times = np.datetime64("2024-01-01T00:00:00") + np.cumsum(rng.integers(1, 4, len(pulls)))
    columns = {"arm": pulls, "timestamp": times, "reward": pulls % 2 / 2}
    csv.write_csv(pyarrow.table(columns), folder / "log.csv")
    users, movies = rows // 160, (rows % 160) * 25 + rows // 160 % 25
    stars = rng.integers(10, size=len(rows), dtype=np.int8), np.arange(1, 11) / 2
    columns = {"userId": (users, range(156_250)), "movieId": (movies, range(4000))}
    write_coded_table(folder / "ratings.csv", columns | {"rating": stars})


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        # A child starts from its parent's peak, so the files are made in a process of their own.
        subprocess.run([sys.executable, "-m", "benchmarks.big_files", name], check=True)
        for file, code in (
            ("log.csv", READ_LOG),
            ("shuffled.csv", READ_LOG),
            ("ratings.csv", FACTORISE),
        ):
            ours, peer = (measure(each, Path(name) / file) for each in (code, PANDAS))
            print(
                f"  {file}: {ours[0]:.1f} s and {ours[1]:.2f} GB; pandas.read_csv alone takes "
                f"{peer[0]:.1f} s and {peer[1]:.2f} GB: {ours[0] / peer[0]:.2f} times its time",
                flush=True,
            )


if __name__ == "__main__":
    write(Path(sys.argv[1])) if sys.argv[1:] else main()
