"""A short and a longer sweep on two workers, beside one worker held to a single core (Linux)."""

import os
import subprocess
import sys
import tempfile
import time

SWEEP = ("-m", "instance=l1,l2,l5", "d=6", "keep=0")


def seconds(workers: int, trials: int) -> float:
    cores = sorted(os.sched_getaffinity(0))[:workers]
    with tempfile.TemporaryDirectory() as folder:
        words = [*SWEEP, f"trials={trials}", f"workers={workers}", f"hydra.sweep.dir={folder}"]
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "irlbench", *words],
            capture_output=True,
            check=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        return time.perf_counter() - started


def main() -> None:
    seconds(1, trials=1)  # so that both find the kernels compiled
    for trials in (120, 400):
        one, two = seconds(1, trials), seconds(2, trials)
        print(
            f"  {trials} trials a cell: {two:.0f} s against {one:.0f} s, {one / two:.2f} times as fast"
        )


if __name__ == "__main__":
    main()
