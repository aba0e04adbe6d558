"""Time and peak memory for a log of 10 million rows and 25 million ratings, beside pandas."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from irlbench.io.writing import write_coded_table

READ_LOG = """
import irlbench, numpy
log = irlbench.read_demonstration(numpy.eye(20), path, "linucb").log
assert log.rounds == 10_000_000"""
FACTORISE = "import irlbench; irlbench.make_instance('movielens', d=8, path=path, users=10**6)"
PANDAS = "import pandas; pandas.read_csv(path)"


def measure(code: str, path: Path) -> str:
    program = f"path = {str(path)!r}\n{code}\nfrom benchmarks.scaling import peak_gigabytes as p; print(p())"
    started, environment = time.perf_counter(), os.environ | {"IRLBENCH_CACHE": str(path.parent)}
    done = subprocess.run(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, check=True, env=environment
    )
    return f"{time.perf_counter() - started:.0f} s and {float(done.stdout):.2f} GB"


def write(folder: Path) -> None:
    rng, rows = np.random.default_rng(0), np.arange(25_000_000, dtype=np.int32)
    pulls = rng.integers(20, size=10_000_000)
    days = [f"2024-01-{day:02} 12:00:00" for day in range(1, 29)]
    columns = {"arm": (pulls, range(20)), "timestamp": (rng.integers(28, size=len(pulls)), days)}
    write_coded_table(folder / "log.csv", columns | {"reward": (pulls % 2, [0.25, 0.75])})
    users, movies = rows // 160, (rows % 160) * 25 + rows // 160 % 25
    stars = rng.integers(10, size=len(rows), dtype=np.int8), np.arange(1, 11) / 2
    columns = {"userId": (users, range(156_250)), "movieId": (movies, range(4000))}
    write_coded_table(folder / "ratings.csv", columns | {"rating": stars})


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        # A child starts from its parent's peak, so the files are made in a process of their own.
        subprocess.run([sys.executable, "-m", "benchmarks.big_files", name], check=True)
        for file, code in (("log.csv", READ_LOG), ("ratings.csv", FACTORISE)):
            ours, peer = (measure(each, Path(name) / file) for each in (code, PANDAS))
            print(f"  {file}: {ours}; pandas.read_csv alone takes {peer}", flush=True)


if __name__ == "__main__":
    write(Path(sys.argv[1])) if sys.argv[1:] else main()
