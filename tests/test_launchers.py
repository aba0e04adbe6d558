"""Hydra's launchers: joblib, submitit in its local mode, and a Ray cluster that is already running."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import CHEAP
from processes import numbers, start, wait_until

pytestmark = pytest.mark.system
FAULTY = """
import os, signal

def estimate(demonstration, rng):
    if len(demonstration.arms) == 41:
        os.kill(os.getpid(), signal.SIGKILL)
    raise KeyError("boom")
"""
SLOW = """
import os, pathlib, time

def estimate(demonstration, rng):
    first = pathlib.Path(__file__).with_name("pid")
    if not first.exists():
        first.write_text(str(os.getpid()))
        time.sleep(100)
    return [os.getpid(), 0, 0]
"""


@pytest.fixture
def joblib():
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    return "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"


@pytest.fixture
def submitit():
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    return "hydra/launcher=submitit_local", "hydra.launcher.timeout_min=10"


@pytest.fixture
def ray(monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        options = ["--head", "--block", f"--port={port}", "--node-ip-address=127.0.0.1"]
        options += ["--num-cpus=2", "--include-dashboard=false", "--object-store-memory=100000000"]
        head = subprocess.Popen([Path(sys.executable).with_name("ray"), "start", *options])
        try:
            wait_until((Path(folder) / "ray/ray_current_cluster").exists)
            yield (
                "hydra/launcher=ray",
                "hydra.launcher.ray.init.address=auto",
                "+hydra.launcher.ray.remote.max_retries=0",
            )
        finally:
            head.terminate()
            head.wait(60)


@pytest.mark.parametrize("launcher", ["joblib", "submitit", "ray"])
def test_a_launcher_gives_the_same_numbers_and_a_dead_job_harms_no_other(
    cli, tmp_path, request, launcher
):
    keys = request.getfixturevalue(launcher)
    (tmp_path / "faulty.py").write_text(FAULTY)
    words, folder = ("-m", *CHEAP, "trials=5", "keep=0"), tmp_path / "launched"
    cli(*words)
    compare = f"compare=[paper,{tmp_path / 'faulty.py'}]"
    process = start(folder, *words, "n_arms=41,40", compare, *keys)
    errors = process.communicate(timeout=600)[1]
    assert process.returncode == 1, errors
    results, here = pd.read_csv(folder / "results.csv"), numbers(cli.folder)
    healthy, dead = (results[results["n_arms"] == n_arms] for n_arms in (40, 41))
    failed = healthy[healthy["status"] == "failed"]
    assert failed["detail"].tolist() == ["KeyError: 'boom'"] * 5, errors
    assert len(dead) == len(healthy) and (dead["status"] == "failed").sum() > 5
    pd.testing.assert_frame_equal(numbers(folder).loc[here.index], here, check_exact=True)
    assert "boom" in "".join(path.read_text() for path in folder.glob("jobs/*/irlbench.log"))


def test_a_submitit_job_gets_its_own_share_alone_and_is_requeued_on_a_warning(tmp_path, submitit):
    (tmp_path / "slow.py").write_text(SLOW)
    words = (*CHEAP, "trials=5", f"estimator={tmp_path / 'slow.py'}", *submitit)
    process = start(tmp_path / "run", "-m", *words)
    wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    (submitted,) = (tmp_path / "run").rglob("*_submitted.pkl")
    assert b"irlbench.running.tasks" not in submitted.read_bytes()
    first = int((tmp_path / "pid").read_text())
    os.kill(first, signal.SIGUSR2)
    process.communicate(timeout=90)
    pids = numbers(tmp_path / "run").query("estimator == 'slow' and feature == 'x0'")["mean"]
    assert process.returncode == 0 and len(pids) == 5 and first not in pids.tolist()
