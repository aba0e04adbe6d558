"""True logs that are not whole, or whose learner cut a corner."""

from dataclasses import replace

import numpy as np
import pytest

import irlbench
from benchmarks.model_check import as_frame
from benchmarks.tolerant import with_rounded_down_pulls
from irlbench.evaluation.directions import direction_scores
from irlbench.evaluation.scores import score
from irlbench.io.demonstrations import write_files

pytestmark = pytest.mark.usefixtures("blank_figures")
INSTANCE = irlbench.make_instance(d=3, n_arms=10)


def assert_covers(found, instance, error):
    scores = score(found, instance)
    assert found.status == "ok" and scores["max_z"] < 4 and scores["rel_error"] < error, scores


@pytest.mark.slow
def test_a_learner_that_rounds_its_pulls_down_gives_its_direction_by_default():
    instance = irlbench.make_instance(d=3, n_arms=200)
    log = as_frame(with_rounded_down_pulls(instance, 0))
    # Unknown thresholds make up for the shrunken fits.
    seen = irlbench.read_demonstration(instance.arms, log, rule="gap", memory="phase")
    found = irlbench.estimate(seen)
    scores = direction_scores(seen, found, instance.theta)
    assert found.status == "ok" and scores["direction_z"] < 4 and scores["direction_error"] < 0.1
    named = irlbench.read_demonstration(instance.arms, log, "phased_elimination", noise_sd=0.2)
    assert irlbench.estimate(named).status == "mismatch"


def test_another_schedule_is_not_taken_for_recording_errors():
    instance = irlbench.make_instance(d=3, n_arms=200)
    log = irlbench.demonstrate(instance, phases=4).demonstration.log
    other = as_frame(replace(log, pulls=log.pulls * np.array([9, 3, 1, 1])[:, None]))
    seen = irlbench.read_demonstration(instance.arms, other, "phased_elimination")
    found = irlbench.estimate(seen, "tolerant")
    assert found.status == "mismatch" and "demonstrator=elimination" in found.detail


def test_linucb_with_lost_rows_gets_an_approximate_answer():
    seen = irlbench.demonstrate(INSTANCE, "linucb", alpha=1.0, horizon=300).demonstration
    log = seen.log.take(np.delete(np.arange(300), [40, 170]))
    found = irlbench.estimate(replace(seen, log=log, recorded=True), "tolerant")
    assert_covers(found, INSTANCE, 0.5)
    assert found.approximate


def test_a_late_start_is_named_and_widens_the_intervals():
    seen = irlbench.demonstrate(INSTANCE, "linucb", alpha=1.0, horizon=300).demonstration
    late = replace(seen, log=seen.log.take(slice(30, None)), recorded=True)
    found = irlbench.estimate(late, "tolerant")
    assert "start late" in found.detail and found.rests_on == ""
    assert score(found, INSTANCE)["max_z"] < 4


@pytest.mark.slow
def test_random_pulls_are_refused_by_the_tolerant_estimator_too():
    pulled = np.random.default_rng(0).integers(10, size=300)
    seen = irlbench.read_demonstration(INSTANCE.arms, pulled, "linucb", alpha=1.0)
    assert irlbench.estimate(seen, "tolerant").status == "mismatch"


def test_a_tie_may_go_to_any_arm():
    run = irlbench.demonstrate(INSTANCE, "linucb", alpha=1.0, horizon=300, ties="last")
    pulled = run.demonstration.log.pulled
    assert pulled[0] != 0
    seen = irlbench.read_demonstration(INSTANCE.arms, pulled, "linucb", alpha=1.0)
    assert_covers(irlbench.estimate(seen, doubt=False), INSTANCE, 0.5)


def test_after_a_mismatch_the_next_command_is_printed_and_works(cli, tmp_path):
    seen = irlbench.demonstrate(INSTANCE, "lingape", epsilon=0.2).demonstration
    lost = np.delete(np.arange(seen.log.rounds), range(20, 23))
    write_files(tmp_path, replace(seen, log=seen.log.take(lost)))
    files = f"data.arms={tmp_path}/arms.csv", f"data.log={tmp_path}/log.csv"
    stated = "demonstrator.epsilon=0.2", "demonstrator.norm_bound=2", "noise_sd=0.2"
    results = cli(*files, "demonstrator=lingape", *stated, "compare=[logit]")
    assert results["status"].tolist() == ["mismatch", "ok"]
    command = next(x for x in cli.err.splitlines() if x.startswith("  python -m irlbench"))
    cli.folder = tmp_path / "next"
    results = cli(*(word.strip("'") for word in command.split()[3:]), "keep=0")
    assert results[["estimator", "status", "approximate"]].iloc[0].tolist() == [
        "tolerant",
        "ok",
        True,
    ]
    means = cli.read("estimates.csv").query("estimator == 'tolerant'")["mean"]
    assert irlbench.relative_error(means.to_numpy(), INSTANCE.theta) < 0.4
