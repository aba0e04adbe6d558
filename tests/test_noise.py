"""The laws of simulated rewards, for every kind of learner."""

import numpy as np
import pytest
from scipy.stats import kurtosis

import irlbench
from irlbench.core.noise import standard_noise, summed_rewards

# The excess kurtosis of Student's t is 6, which a sample nears only slowly.
KURTOSES = {"gaussian": (-0.1, 0.1), "uniform": (-1.3, -1.1), "rademacher": (-2.01, -1.99)}
LEARNERS = {
    "phased_elimination": {"phases": 2},
    "elimination": {"phases": 2, "rule": "interval"},
    "rage": {"phases": 2},
    "lingape": {"horizon": 400},
    "xy_static": {"horizon": 400},
    "linucb": {"horizon": 400},
    "epsilon_greedy": {"horizon": 400},
}
INSTANCE = irlbench.Instance(irlbench.Arms(np.eye(2)), np.array([0.1, -0.2]))


@pytest.mark.parametrize("law", [*KURTOSES, "student_t"])
def test_each_noise_has_unit_variance_and_its_own_shape(law):
    rng = np.random.default_rng(0)
    noise, (low, high) = standard_noise(law, rng, 200_000), KURTOSES.get(law, (3, 20))
    assert abs(noise.mean()) < 0.01 and noise.std() == pytest.approx(1, rel=0.02)
    assert low < kurtosis(noise) < high
    totals = summed_rewards(law, np.full(5000, 4), np.ones(5000), 0.5, rng)
    assert totals.mean() == pytest.approx(4, abs=0.05) and totals.std() == pytest.approx(
        1, rel=0.05
    )


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_faces_the_noise_and_the_clicks_that_are_asked_for(name):
    def remainders(size, means, **options):
        """Steps of ± size leave each arm's summed noise a whole multiple of it."""
        run = irlbench.demonstrate(INSTANCE, name, noise_sd=0.7, **LEARNERS[name], **options)
        steps = (run.reward_totals - run.demonstration.log.counts * means) / size
        return abs(steps - steps.round()).max()

    assert remainders(0.7, INSTANCE.theta, noise="rademacher") < 1e-6
    assert remainders(0.5, 0, rewards="binary") < 1e-6
    assert remainders(0.7, INSTANCE.theta) > 1e-3


def test_clicks_take_no_other_noise():
    with pytest.raises(irlbench.InputError, match="bring their own noise"):
        irlbench.demonstrate(INSTANCE, rewards="binary", noise="uniform")


def test_the_command_line_sweeps_the_noise(cli):
    keys = "demonstrator=rage d=3 n_arms=8 demonstrator.phases=2 estimator=lp compare=[] trials=1"
    table = cli("-m", *keys.split(), "noise=gaussian,uniform").query("estimator == 'pooled'")
    assert table["noise"].tolist() == ["gaussian", "uniform"] and table["abs_error"].is_unique
    assert table["lower_bound"].notna().tolist() == [True, False]
