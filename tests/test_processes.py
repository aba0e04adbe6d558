"""The process, its console and its caches, where they are not as a developer's are."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import CHEAP
from processes import INTERRUPTIBLE, start, wait_until

pytestmark = pytest.mark.system
COMPILING = """
from irlbench.running.pool import prepare_process
prepare_process()
import jax
jax.jit(lambda x: x + 1)(1.0)
"""
NATIVE = """
from irlbench.samplers.native import native
double = native(lambda x: 2 * x)
print(double(3), sum(double.stats.cache_hits.values()))
"""
LIGHT = """
import sys
from irlbench.cli.main import main
print(main(["--help"]), main(["draws=5"]), {"hydra", "jax", "pandas", "scipy"} & set(sys.modules))
"""
FIRST_IMPORTS = """
import importlib, os, sys, jax, numba, numpyro, pandas, scipy.stats
for name in sys.argv[1:]:
    if os.fork() == 0:
        importlib.import_module(name)
        os._exit(0)
    if os.wait()[1]:
        print(name)
"""
FORKING = """
import multiprocessing, irlbench
from irlbench.core.computing import computing

def fit():
    irlbench.estimate(irlbench.demonstrate(irlbench.make_instance(d=2, n_arms=5)).demonstration)

with computing():
    pass
child = multiprocessing.get_context("fork").Process(target=fit)
child.start()
child.join(60)
child.kill()
"""
STUBBORN = """
import pathlib, time

def estimate(demonstration, rng):
    pathlib.Path(__file__).with_name("started").touch()
    try:
        time.sleep(100)
    finally:
        time.sleep(100)
"""


def python(*words, **variables):
    inherited = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    command, environment = [sys.executable, *words], inherited | variables
    return subprocess.run(command, env=environment, capture_output=True, timeout=300)


def test_a_console_without_greek_letters_gets_the_table_and_the_help(tmp_path):
    for words in (["--help"], [*CHEAP, "trials=1", "keep=0", f"hydra.run.dir={tmp_path}"]):
        done = python("-m", "irlbench", *words, PYTHONIOENCODING="cp1252")
        assert done.returncode == 0 and b"estimator" in done.stdout, done.stderr


def test_a_truncated_kernel_is_replaced_without_a_word(tmp_path):
    variables = {"IRLBENCH_CACHE": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    python("-c", COMPILING, **variables)
    (entry,) = tmp_path.glob("jax/*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert python("-c", COMPILING, **variables).stderr == b""
    assert entry.stat().st_size > 100


def test_a_truncated_loop_is_compiled_again_and_kept(tmp_path):
    def run():
        return python(tmp_path / "loop.py", IRLBENCH_CACHE=str(tmp_path)).stdout.split()

    (tmp_path / "loop.py").write_text(NATIVE)
    assert run() == [b"6", b"0"]
    for entry in tmp_path.glob("numba/*/*/loop*"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert [run(), run()] == [[b"6", b"0"], [b"6", b"1"]]


def test_the_help_and_a_wrong_key_wait_for_no_large_library():
    done = python("-c", LIGHT)
    assert done.stdout.endswith(b"0 2 set()\n") and b"estimator.draws" in done.stderr


def test_a_home_that_cannot_be_written_to_serves(tmp_path):
    # Not even root can make a folder inside a file.
    (tmp_path / "home").touch()
    variables = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": "", "IRLBENCH_CACHE": ""}
    done = python(
        "-c",
        "from irlbench.core.arviz_import import import_arviz; import_arviz().rhat",
        **variables,
    )
    assert done.returncode == 0, done.stderr


def test_a_fork_after_a_fit_is_told_to_spawn():
    assert b"get_context('spawn')" in python("-c", FORKING).stderr


def test_a_second_interrupt_ends_the_process_at_once(tmp_path):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    words = (*CHEAP, f"estimator={tmp_path / 'stubborn.py'}", "workers=1")
    process = start(tmp_path / "run", *words, program=("-c", INTERRUPTIBLE))
    wait_until((tmp_path / "started").exists)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)
    assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 130


def test_every_documented_module_can_be_the_first_import():
    pages = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    modules = re.findall(r"^::: ([\w.]+)\.\w+$|^from (irlbench[\w.]*) import", pages, re.MULTILINE)
    # The large libraries are imported once, and each module then in a fork that has nothing of ours.
    done = python("-c", FIRST_IMPORTS, *{"".join(found) for found in modules})
    assert done.returncode == 0 and not done.stdout, (done.stdout, done.stderr)


@pytest.mark.quick
def test_a_factor_works_when_arviz_was_imported_first():
    imports = "import arviz, numpyro.distributions, irlbench.inference, numpyro"
    done = python("-c", f"{imports}; numpyro.factor('term', 0.0)")
    assert done.returncode == 0, done.stderr
