"""`python -m benchmarks [name ...]` runs each benchmark in a process of its own."""

import subprocess
import sys
from pathlib import Path

from irlbench.running.pool import prepare_process

if __name__ == "__main__":
    prepare_process()
    names = sys.argv[1:] or sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    for name in names:
        print(f"\n{name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
