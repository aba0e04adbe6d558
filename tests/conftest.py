import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

# Kernels compiled by one test serve the next, and the user's own cache is left alone.
os.environ.setdefault("IRLBENCH_CACHE", str(Path(tempfile.gettempdir()) / "irlbench-tests"))
# Most of the tests' time is compilation, which this shortens. XLA aborts on a flag it lacks.
if version("jaxlib").startswith("0.10."):
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0"
    )

from irlbench.cli.main import main
from irlbench.core.garbage import collect_seldom
from irlbench.running.pool import prepare_process

collect_seldom()
prepare_process()
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        mark = item.get_closest_marker("slow_but")
        if mark and not item.callspec.id.startswith(mark.args):
            item.add_marker("slow")


class Command:
    """The command line, run in this process on a scratch folder."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys

    def __call__(self, *words, status=0):
        self._capsys.readouterr()
        actual = main(["workers=1", f"hydra.run.dir={self.folder}", *map(str, words)])
        self.out, self.err = self._capsys.readouterr()
        assert actual == status, self.err
        return self.read("results.csv") if status < 2 else None

    def read(self, name):
        return pd.read_csv(self.folder / name, dtype={"cell": str})


@pytest.fixture
def read_log(tmp_path):
    """Read a log, given as text or as a frame, from a file."""

    import irlbench

    def read(log, arms=None, name="log.csv", learner="softmax", **layout):
        for file, content in ((name, log), ("arms.csv", arms)):
            if content is not None:
                text = content if isinstance(content, str) else content.to_csv(index=False)
                (tmp_path / file).write_text(text, encoding="utf-8")
        files = None if arms is None else tmp_path / "arms.csv", tmp_path / name
        found = irlbench.read_demonstrations(*files, learner, layout=irlbench.Layout(**layout))
        return found.get("", found)

    return read


@pytest.fixture
def cli(tmp_path, capsys):
    return Command(tmp_path / "run", capsys)


@pytest.fixture
def blank_figures(monkeypatch):
    """For tests that look at no figure. To render them takes a third of a small run."""
    monkeypatch.setattr("irlbench.report.export.rendered", lambda figure, kind: b"")


@pytest.fixture(scope="session", autouse=True)
def quick_compilation():
    from irlbench.core.compiling import OPTIONS

    OPTIONS["xla_backend_optimization_level"] = 0


@pytest.fixture(autouse=True)
def room_for_kernels():
    from irlbench.core.computing import make_room_for_kernels

    make_room_for_kernels()
