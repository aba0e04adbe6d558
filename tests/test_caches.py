"""No cache serves a result for other data or other code."""

import os
import resource
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import CHEAP, run_python

import irlbench
from irlbench.core.computing import computing
from irlbench.inference.target import make_target
from irlbench.io.files import file_hash

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("blank_figures")]
FIT = """
import sys
from irlbench.running.pool import prepare_process
prepare_process()
import numpy as np, irlbench, test_caches
ratings = np.random.default_rng(0).normal(float(sys.argv[1]), 1, 200)
found = irlbench.sample(test_caches.model, ratings, replays=0, doubt=False)
print(float(found.posterior["mean"].mean()) - ratings.mean())
"""
KERNEL = """
import resource, sys
from irlbench.samplers.native import native
# A limit stands in for a disk with room for the cache's index alone.
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
print(native(lambda x: x + {})(0))
"""
LAZY = """
import numpy as np

def estimate(demonstration, rng):
    from helpers_of_mine import size
    return np.full(demonstration.arms.d, size.SIZE)
"""


def model(ratings):
    mean = numpyro.sample("mean", dist.Normal(0, 10))
    numpyro.sample("ratings", dist.Normal(mean, 1), obs=ratings)


def test_a_second_fit_on_other_data_of_one_shape_is_its_own():
    for truth in (1.0, 1.5):
        ratings = np.random.default_rng(0).normal(truth, 1, 200)
        found = irlbench.sample(model, ratings, replays=0, doubt=False)
        assert float(found.posterior["mean"].mean()) == pytest.approx(ratings.mean(), abs=0.03)


@pytest.mark.slow
def test_a_second_process_does_not_get_the_first_ones_data():
    for truth in ("2", "3"):
        assert abs(float(run_python("-c", FIT, truth, cwd=Path(__file__).parent))) < 0.03


def test_models_share_a_compilation_only_if_all_their_data_are_equal():
    def calling_back():
        mean = numpyro.sample("mean", dist.Normal())
        numpyro.factor("outside", mean * jax.pure_callback(lambda: 1.0, np.zeros(())))

    ratings = np.zeros(5000)
    models = [lambda x=x: model(x) for x in (ratings, ratings, np.append(ratings[1:], 1e-9))]
    with computing():
        programs = [
            make_target(x, {"mean": ()}, {}).program for x in (*models, *[calling_back] * 2)
        ]
    assert programs[0] == programs[1] and len(set(programs)) == 4


def test_a_ranking_is_not_reused_for_other_propensities():
    instance = irlbench.make_instance("contextual", d=2, n_arms=2)
    seen = irlbench.demonstrate(instance, "softmax", horizon=5).demonstration
    logged = replace(seen.offers, chances=np.full((5, 2), 0.5))
    assert seen.content != replace(seen, log=replace(seen.log, offers=logged)).content


def test_a_kernel_that_could_not_be_saved_is_not_served_in_its_old_form(tmp_path):
    def run(version, limit=resource.RLIM_INFINITY):
        (tmp_path / "kernel.py").write_text(KERNEL.format(version))
        variables = os.environ | {"IRLBENCH_CACHE": str(tmp_path)}
        return run_python(tmp_path / "kernel.py", str(limit), env=variables)

    assert [int(run(1)), int(run(2, 4096)), int(run(2))] == [1, 2, 2]


def test_an_edit_that_keeps_a_files_size_and_times_is_seen(tmp_path, monkeypatch):
    (path := tmp_path / "log.csv").write_text("arm\na\n")
    status = path.stat()
    monkeypatch.setattr(Path, "stat", lambda *_, **__: status)
    before = file_hash(path)
    path.write_text("arm\nb\n")
    assert file_hash(path) != before


def test_a_module_that_a_function_imports_is_part_of_the_plugin(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(LAZY)
    (tmp_path / "helpers_of_mine").mkdir()
    (helper := tmp_path / "helpers_of_mine/size.py").write_text("SIZE = 1.0")
    words = (*CHEAP, f"compare=[{tmp_path / 'mine.py'}]", "trials=1")
    cli(*words)
    helper.write_text("SIZE = 20.0")
    cli(*words, status=2)
    assert "recompute=mine" in cli.err
    cli(*words, "recompute=mine")
    assert set(cli.read("estimates.csv").query("estimator == 'mine'")["mean"]) == {20}
