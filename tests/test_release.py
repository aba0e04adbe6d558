"""What was written against 0.2.0 still works. Its files are in `released/`."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import run_examples, small_run

import irlbench
from irlbench.cli.planning import plan_command

RELEASED = Path(__file__).parent / "released" / "0.2.0"
PUBLIC_NAMES = """
    Answers Arms Demonstration Estimate Estimator InputError Instance Layout Mismatch Oracle
    PhaseLog Posterior Run StepLog Unsupported answers check_fit check_plugin demonstrate estimate
    load make_instance read_demonstration read_demonstrations relative_error replay to_arviz
"""


@pytest.mark.parametrize("page", sorted((RELEASED / "docs").iterdir()), ids=lambda page: page.name)
def test_its_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_its_names_and_commands_are_accepted():
    assert set(PUBLIC_NAMES.split()) <= set(irlbench.__all__)
    for line in (RELEASED / "commands.txt").read_text().splitlines():
        # One cell of each study stands for its grid.
        words = [*shlex.split(line), *(["d=2"] if "experiment=" in line else [])]
        assert plan_command([word for word in words if word != "-m"], "-m" in words).plan.jobs


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("band", "phased_elimination"),
        ("best_arm", "phased_elimination"),
        ("prior", "phased_elimination"),
        ("lp", "phased_elimination"),
        ("lp", "lingape"),
        ("lp", "linucb"),
        ("last_pull", "phased_elimination"),
        ("last_pull", "lingape"),
        ("last_pull", "lints"),
    ],
)
def test_a_copy_of_its_deterministic_baselines_gives_our_answer(name, learner):
    instance = irlbench.make_instance(d=3, n_arms=10)
    seen = irlbench.demonstrate(instance, learner).demonstration
    copy, ours = (
        irlbench.estimate(seen, estimator, oracle=instance.oracle)
        for estimator in (RELEASED / "baselines" / f"{name}.py", name)
    )
    assert copy.status == "ok"
    np.testing.assert_allclose(copy.theta, ours.theta, atol=1e-9)


@pytest.mark.parametrize("name", ["nuts", "svi", "softmax"])
def test_a_copy_of_its_sampling_baselines_gives_our_posterior(name):
    seen = small_run().demonstration
    copy, ours = (irlbench.estimate(seen, x) for x in (RELEASED / f"baselines/{name}.py", name))
    assert (copy.status, copy.approximate) == ("ok", True)
    assert (abs(copy.theta - ours.theta) < 0.25 * ours.posterior.theta.std(axis=0)).all()
