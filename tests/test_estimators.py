from dataclasses import fields, replace

import numpy as np
import pytest
from helpers import run_on, small_run

import irlbench
from irlbench import Estimate, PhaseLog


@pytest.fixture(scope="module")
def runs():
    instances = [irlbench.make_instance(d=3, n_arms=1000, trial=trial) for trial in range(6)]
    return [irlbench.demonstrate(each, trial=trial) for trial, each in enumerate(instances)]


def estimate(run, name, **settings):
    return irlbench.estimate(run.demonstration, name, oracle=run.instance.oracle, **settings)


# The last design pulls the rim of the survivors, at a distance of √(2 · 4ε) = 0.35 from θ.
@pytest.mark.parametrize(
    ("name", "most"), [("paper", 0.15), ("band", 0.05), ("lp", 0.03), ("best_arm", 0.36)]
)
def test_each_estimator_recovers_theta(runs, name, most):
    errors = [irlbench.relative_error(estimate(r, name).theta, r.instance.theta) for r in runs]
    assert np.median(errors) < most


def test_the_prior_ignores_the_log(runs):
    first, second = (estimate(run, "prior") for run in runs[:2])
    np.testing.assert_array_equal(first.posterior.theta, second.posterior.theta)
    assert irlbench.relative_error(first.theta, runs[0].instance.theta) == 1


def test_the_paper_solves_its_equations_on_d_arms_of_the_last_phase(runs):
    run = runs[0]
    last = run.instance.arms.vectors[run.demonstration.log.eliminated[-1]]
    reward = run.instance.oracle.best_mean - 2 * 1.8 * 0.5**6
    assert np.isclose(last @ estimate(run, "paper").theta, reward, atol=1e-12, rtol=0).sum() == 3


def test_the_paper_says_when_it_falls_back_on_an_earlier_phase():
    assert "used phase" in estimate(small_run(phases=9), "paper").detail


def test_the_largest_margin_agrees_with_noiseless_eliminations():
    run = small_run(noise_sd=1e-9)
    found = estimate(run, "lp")
    replayed = run_on(run.instance.arms.vectors, found.theta, phases=3, noise_sd=1e-9)
    assert found.diagnostics["margin"] > 0
    assert (replayed.demonstration.log.eliminated == run.demonstration.log.eliminated).all()


@pytest.mark.parametrize("name", ["paper", "band"])
def test_an_estimator_without_its_oracle_or_its_eliminations_is_unsupported(name):
    run = small_run()
    assert "oracle" in irlbench.estimate(run.demonstration, name).detail
    hidden = replace(run, demonstration=run.demonstration.seen_as("actions"))
    assert estimate(hidden, name).status == "unsupported"


def test_an_estimator_gets_no_oracle_unless_it_asks_and_can_alter_nothing():
    class Spy:
        sees = "behaviour"

        def estimate(self, demonstration, rng):
            assert demonstration.oracle is None
            assert {f.name for f in fields(demonstration)} == {
                "arms",
                "log",
                "learner",
                "noise_sd",
                "oracle",
                "recorded",
                "notes",
                "reading",
                "unknown",
                "unstated",
                "prior",
                "caveats",
                "peers",
                "sessions",
            }
            for array in (demonstration.arms.vectors, demonstration.log.pulls):
                with pytest.raises(ValueError, match="WRITEABLE"):
                    array.setflags(write=True)
            return Estimate(np.ones(3))

    assert estimate(small_run(), Spy()).theta.tolist() == [1, 1, 1]


def test_an_arm_falls_only_once():
    with pytest.raises(irlbench.InputError, match="eliminated"):
        PhaseLog([[1, 1], [0, 1]], [[True, False], [True, False]])


def test_a_function_serves_as_an_estimator_and_anything_else_is_refused():
    seen = small_run().demonstration
    assert irlbench.estimate(seen, lambda demonstration, rng: [1, 2, 3]).theta.tolist() == [1, 2, 3]
    with pytest.raises(irlbench.InputError, match="estimator must be"):
        irlbench.estimate(seen, 3)
