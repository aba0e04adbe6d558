"""`python -m benchmarks [name ...]` runs each benchmark in a process of its own."""

import subprocess
import sys

from irlbench.running.pool import prepare_process

NAMES = (
    "design",
    "learners",
    "scaling",
    "many_fits",
    "big_files",
    "workers",
    "kills",
    "model_check",
    "coverage",
    "eliminations",
    "production",
    "doubt",
    "tolerant",
    "sampler",
    "peers",
    "release",
    "smooth",
    "own_models",
    "long_logs",
    "libraries",
)

if __name__ == "__main__":
    prepare_process()
    for name in sys.argv[1:] or NAMES:
        print(f"\n{name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
