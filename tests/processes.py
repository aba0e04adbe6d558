"""The command line as a process of its own."""

import subprocess
import sys
import time

import pandas as pd

# A shell's background job ignores Ctrl-C, and so would its children.
INTERRUPTIBLE = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("irlbench", run_name="__main__")
"""


def numbers(folder):
    estimates = pd.read_csv(folder / "estimates.csv", dtype={"cell": str})
    return estimates.set_index(["cell", "trial", "estimator", "feature"]).sort_index()[
        ["mean", "low", "high"]
    ]


def start(folder, *words, program=("-m", "irlbench")):
    command = [sys.executable, *program, *words, f"hydra.sweep.dir={folder}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, seconds=120):
    for _ in range(seconds * 100):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError
