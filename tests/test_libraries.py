"""Logs that real libraries made. Those under `library_logs` are `make_log(kind, 0)` of the benchmark."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlbench
from benchmarks.libraries import KINDS, read
from benchmarks.library_logs import Made, make_log
from irlbench.evaluation.directions import contrast, direction_scores

FOLDER = Path(__file__).parent / "library_logs"


def stored(kind):
    return Made(
        pd.read_csv(FOLDER / f"{kind}.csv.gz"),
        *json.loads((FOLDER / "truths.json").read_text())[kind],
    )


def truth_of(made, seen):
    return np.array([made.theta.get(name, 0.0) for name in seen.features])


def distance(seen, found, theta):
    """The root mean square of the differences' errors, in standard deviations."""
    draws, truth = found.posterior.theta @ contrast(seen), contrast(seen) @ theta
    return np.sqrt(np.mean(((draws.mean(axis=0) - truth) / draws.std(axis=0)) ** 2))


@pytest.mark.parametrize(
    "kind",
    [
        "mabwiser-linucb-clicks",
        "mabwiser-lints",
        "obp-linucb",
        "contextualbandits-linucb",
        "river-linucb",
        "vw-softmax",
    ],
)
@pytest.mark.slow_but("obp")
def test_a_preset_inverts_its_librarys_log(kind):
    made = stored(kind)
    seen = read(made, kind, "propensities")
    found, theta = irlbench.estimate(seen), truth_of(made, seen)
    assert (found.status, found.warnings) == ("ok", ()) and distance(seen, found, theta) < 2
    logit = direction_scores(seen, irlbench.estimate(seen, "logit"), theta)["direction_error"]
    assert direction_scores(seen, found, theta)["direction_error"] < 1.2 * logit


@pytest.mark.slow
def test_fresh_logs_of_mabwiser_are_covered_and_a_wrong_rule_is_not():
    kind, covered, wrong = "mabwiser-lints", [], []
    for seed in range(4):
        made = make_log(kind, seed)
        seen = read(made, kind, "stated")
        for results, each in ((covered, seen), (wrong, seen.with_settings({"scale": 0.1}))):
            found = irlbench.estimate(each)
            scores = (
                {} if found.theta is None else direction_scores(seen, found, truth_of(made, seen))
            )
            results.append(scores.get("difference_coverage_90", 0))
    assert np.mean(covered) > 0.75 > np.mean(wrong)


@pytest.mark.slow
def test_auto_takes_a_librarys_log_to_a_report_in_one_command(cli, monkeypatch):
    kind, root = "mabwiser-linucb-batch", FOLDER.parents[1]
    monkeypatch.chdir(root)
    (command,) = re.findall(r"irlbench (.*demonstrator=auto)", (root / "README.md").read_text())
    results = cli(*shlex.split(command), "replays=2")
    assert results["estimator"].tolist() == ["bayes", "logit", "late_logit"] and set(
        results["status"]
    ) == {"ok"}
    learners = cli.read("learners.csv")
    assert learners["learner"][0] == KINDS[kind][2] and "batch=50" in learners["settings"][0]
    assert (
        learners["probability"].sum() == pytest.approx(1)
        and learners["log_evidence"].is_monotonic_decreasing
    )
    estimates = cli.read("estimates.csv").query("method == 'bayes'")
    truth = np.array([stored(kind).theta[name] for name in estimates["feature"]]).reshape(4, 3)
    truth = (truth - truth.mean(axis=0)).ravel()
    assert np.linalg.norm(estimates["direction"] - truth / np.linalg.norm(truth)) < 0.2
    page = (cli.folder / "report.html").read_text()
    for words in (
        "cannot show θ",
        "Which learner fits",
        "inferred settings",
        "drive the choices",
        "Certainty grows",
    ):
        assert words in page and "cannot show θ" in cli.out


@pytest.mark.slow
def test_contexts_run_in_an_experiment(cli):
    cli(
        "experiment=contexts",
        "trials=2",
        "d=2",
        "n_arms=3",
        "demonstrator.horizon=100,400",
        "hydra.sweep.dir=" + str(cli.folder),
    )
    errors = cli.read("tables/errors.csv").drop_duplicates("T").set_index("T")
    assert errors["Bayes floor"][400] == pytest.approx(errors["Bayes floor"][100] / 2, rel=0.25)
    assert (errors["bayes"] < 5 * errors["Bayes floor"]).all()
