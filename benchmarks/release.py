"""This checkout beside version 0.3.0, which is taken from git. Both run on the same libraries.

Any words that are given pick the measurements whose labels hold them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RELEASE = "1740b17"
CHECKOUT = Path(__file__).parent.parent
# Each prints seconds of processor time, with its kernels compiled.
TABLE_1 = """
import tempfile, time
from irlbench.cli.main import main
with tempfile.TemporaryDirectory() as folder:
    marks = []
    for trials in (1, 1, 4):
        main(["experiment=table1", f"trials={trials}", "workers=1", f"hydra.sweep.dir={folder}"])
        marks.append(time.process_time())
reporting = marks[1] - marks[0]
print((marks[2] - marks[1] - reporting) / (18 * 3))
"""
POSTERIOR = """
import time, irlbench
instances = [irlbench.make_instance(n_arms={arms}, trial=t) for t in range(6)]
logs = [irlbench.demonstrate(x, "{learner}", trial=t).demonstration for t, x in enumerate(instances)]
for log in logs:
    irlbench.estimate(log, draws=10, max_draws=10)
started = time.process_time()
assert all(irlbench.estimate(log).status == "ok" for log in logs)
print((time.process_time() - started) / len(logs))
"""
# The first log is fitted on an empty cache, and the others with every kernel compiled.
REAL_LOG = """
import time, irlbench
from irlbench.running.pool import prepare_process
prepare_process()
from benchmarks.libraries import read
from benchmarks.library_logs import CONTEXT, make_log
seconds = []
for seed in range({logs}):
    made = make_log("mabwiser-linucb", 500 + seed)
    seen = read(made, "mabwiser-linucb", "{mode}")
    if {is_named}:
        log, layout = made.log.drop(columns="propensity", errors="ignore"), irlbench.Layout(context=CONTEXT)
        seen = irlbench.read_demonstration(None, log, "mabwiser_linucb", layout=layout)
    started = time.process_time()
    assert irlbench.estimate(seen).status == "ok"
    seconds.append(time.process_time() - started)
print(sorted(seconds[1:])[len(seconds) // 2 - 1] if seconds[1:] else seconds[0])
"""
PROGRAMS = {
    "the first fit of a real log": REAL_LOG.format(logs=1, mode="stated", is_named=False),
    "a real log with all stated": REAL_LOG.format(logs=6, mode="stated", is_named=False),
    "a real log with nothing stated": REAL_LOG.format(logs=6, mode="stated", is_named=True),
    "a real log under auto": REAL_LOG.format(logs=4, mode="auto", is_named=False),
    "a trial of Table 1": TABLE_1,
    "the default posterior": POSTERIOR.format(arms=4000, learner="phased_elimination"),
    "LinGapE's": POSTERIOR.format(arms=20, learner="lingape"),
    "LinUCB's": POSTERIOR.format(arms=20, learner="linucb"),
}
COMMANDS = {
    "the main job on an empty cache": ["estimator=bayes", "d=6"],
    "the main job again": ["estimator=bayes", "d=6"],
    "--help": ["--help"],
    "a wrong key": ["draws=5"],
}


def python(tree: Path, cache: Path, *words: str) -> subprocess.CompletedProcess[str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "PJRT_"))}
    variables = inherited | {"PYTHONPATH": str(tree), "IRLBENCH_CACHE": str(cache)}
    return subprocess.run(
        [sys.executable, *words], cwd=tree, env=variables, capture_output=True, text=True
    )


def seconds(label: str, tree: Path, cache: Path) -> float:
    if label in PROGRAMS:
        done = python(tree, cache, "-c", PROGRAMS[label])
        assert done.returncode == 0, done.stderr
        return float(done.stdout.split()[-1])
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        done = python(tree, cache, "-m", "irlbench", *COMMANDS[label], f"hydra.run.dir={folder}")
        assert done.returncode == (2 if label == "a wrong key" else 0), done.stderr
        return time.perf_counter() - started


def main(*words: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trees = {"old": folder / "release", "new": CHECKOUT}
        trees["old"].mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
        subprocess.run(["tar", "-x"], input=archive, cwd=trees["old"], check=True)
        for tree in trees.values():
            python(tree, folder, "-m", "compileall", "-q", "irlbench", "baselines")
        for label in (x for x in (*COMMANDS, *PROGRAMS) if all(word in x for word in words)):
            cache = folder / ("empty" if "first fit" in label else "shared")
            old, new = (seconds(label, tree, cache / key) for key, tree in trees.items())
            print(
                f"  {label}: {new:.2f} s against {old:.2f} s, {old / new:.2f} times as fast",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
