"""Every experiment at a tiny size, and the statistics behind them."""

import numpy as np
import pytest
from test_movielens import write_ratings

import irlbench
from irlbench import Estimate
from irlbench.evaluation.bounds import (
    TwoPoints,
    bayes_floor,
    gram_bound,
    rounds_bound,
    rounds_floor,
)
from irlbench.evaluation.statistics import exponents, mean_interval
from irlbench.running import tasks

TINY = {
    "table1": ("table1", "d=3 n_arms=40 demonstrator.phases=3 trials=2 compare=[paper]"),
    "rates": ("slopes", "trials=1 n_arms=40 demonstrator.phases=3,4 compare=[]"),
    "lingape": ("stopping", "d=5 trials=2 demonstrator.horizon=2000"),
    "demonstrators": ("demonstrators", "d=3 n_arms=10 trials=1 estimator=best_arm compare=[lp]"),
    "inference": ("inference", "n_arms=40 demonstrator.phases=3 trials=1 compare=[svi] replays=0"),
}


@pytest.mark.parametrize("name", TINY)
@pytest.mark.slow_but("table1")
def test_an_experiment_writes_its_tables_and_report(cli, name):
    table, words = TINY[name]
    cli(f"experiment={name}", *words.split())
    assert "not the study's own setting" in cli.out and "workers=" not in cli.out
    assert len(cli.read(f"tables/{table}.csv")) > 0
    assert {path.suffix for path in cli.folder.glob(f"tables/{table}.*")} == {".csv", ".md", ".tex"}
    assert '<div class="finding">\n<p>' in (cli.folder / "report.html").read_text()


def test_the_movielens_experiment_states_its_size(cli, tmp_path):
    path = write_ratings(tmp_path / "ratings")
    cli(
        "experiment=movielens",
        f"instance.path={path}",
        "d=2",
        "trials=2",
        "estimator=lp",
        "compare=[paper]",
    )
    assert "40 users and 30 movies" in cli.out and "other data than the paper's" in cli.out
    assert cli.read("tables/table2.csv")["published inverse"].tolist() == [0.2859]
    assert "most popular" in cli.read("tables/top_ten.csv")


@pytest.mark.slow
def test_an_estimator_that_is_slipped_the_truth_breaks_the_bound(cli, monkeypatch):
    estimate = tasks.estimate_trial

    def leaking(cell, number, trial, method):
        leaks = getattr(method, "name", None) == "best_arm"
        return (
            Estimate(trial.run.instance.theta) if leaks else estimate(cell, number, trial, method)
        )

    monkeypatch.setattr(tasks, "estimate_trial", leaking)
    cli(
        "experiment=lower_bound",
        "estimator=prior",
        "compare=[best_arm,band]",
        "trials=6",
        "n_arms=20",
        "d=3",
    )
    for table in ("two_points", "bayes_floor"):
        checks = cli.read(f"tables/{table}.csv")
        assert set(checks.query("verdict == 'breaks the bound'")["estimator"]) == {"best_arm"}
    assert set(cli.read("tables/two_points.csv").query("estimator == 'band'")["pair"]) == {
        "same oracle"
    }
    assert "best_arm breaks a bound" in cli.out
    assert cli.read("tables/exponents.csv")["part"].nunique() >= 3


def test_the_bounds_have_their_closed_forms_on_even_pulls():
    gram = 100 * np.eye(4)
    limits = TwoPoints.between(np.zeros(4), np.array([0.2, 0, 0, 0]), gram, noise_sd=2)
    assert (limits.variation, limits.best_accuracy) == pytest.approx((0.5, 0.75))
    assert (
        limits.least_error
        == pytest.approx(gram_bound(gram, 2))
        == pytest.approx(rounds_bound(4, 400, 1, 2))
    )
    assert (
        bayes_floor(gram, 2) == pytest.approx(4 / 29) == pytest.approx(rounds_floor(4, 400, 1, 2))
    )


def test_bootstrap_intervals_cover_the_truth():
    rng, sizes = np.random.default_rng(0), np.array([[10, 2], [100, 2], [1000, 4], [100, 8]])
    means, slopes = [], []
    for _ in range(100):
        errors = (sizes[:, 0] ** -0.5 * sizes[:, 1])[:, None] * rng.gamma(4, 0.25, (4, 50))
        means.append(mean_interval(errors[0] / (2 * 10**-0.5)))
        slopes.append(exponents(sizes, errors))
    for intervals, truth in (
        (means, 1),
        ([x[0] for x in slopes], -0.5),
        ([x[1] for x in slopes], 1),
    ):
        assert 88 <= sum(x.low <= truth <= x.high for x in intervals) <= 99
        assert sum(x.low <= truth + 0.3 <= x.high for x in intervals) < 10


@pytest.mark.parametrize("omega", [1.5, 4])
def test_lemma44_has_its_gap_and_its_angle(omega):
    instance = irlbench.make_instance("lemma44", d=2, omega=omega, phases=5)
    np.testing.assert_allclose(instance.means[0] - instance.means[1:], 3 / 32)
    x, y = instance.arms.vectors[1:].T
    np.testing.assert_allclose(abs(np.arctan2(y, x)), (2.4 / 32) ** (1 / omega))
    eliminated = irlbench.demonstrate(instance, phases=5, iota=0.2).demonstration.log.eliminated
    assert eliminated.sum(axis=1).tolist() == [0, 0, 0, 0, 2]
