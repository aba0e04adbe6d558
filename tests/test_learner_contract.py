"""What every learner owes the rest of irlbench. One that is added to the catalog is tested here too."""

import pickle
import re
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import EXACT, assert_alike

import irlbench
from irlbench.catalog import CATALOG, build, default_settings
from irlbench.core import Effort, Gaussian, NoLikelihood
from irlbench.core.computing import computing
from irlbench.inference.plan import first_likelihood
from irlbench.io.demonstrations import write_files
from irlbench.learners.stepwise.learner import RidgeLearner

SOURCE = Path(irlbench.__file__).parent
INSTANCE = irlbench.make_instance(d=2, n_arms=6)
PLAIN = irlbench.Instance(np.eye(2), [0.95, 0.05])
OWN = {
    "slow_halving.py": """
from irlbench.learners.phased_elimination import PhasedElimination

class SlowHalving(PhasedElimination):
    def accuracy(self, phase):
        return (10 / 7) ** -int(phase)

    def pulls(self, phase, vectors, active):
        return active * round(self.budget(phase, *vectors.shape) / active.sum() + 0.5)
""",
    "counting.py": """
import math
from irlbench.learners.stepwise.learner import RidgeLearner

class Counting(RidgeLearner):
    def bonus(self, setup, gram):
        return (math.log(self.horizon) / (1 + gram.counts)) ** 0.5
""",
}


# A preset only changes the defaults of another learner, and `auto` stands for several. The tests of
# libraries' logs take those.
LEARNERS = [
    name
    for name, place in CATALOG["demonstrator"].items()
    if not place.startswith(("learners.libraries", "learners.auto"))
]


@pytest.fixture(params=[*LEARNERS, *OWN])
def name(request, tmp_path_factory):
    if request.param not in OWN:
        return request.param
    path = tmp_path_factory.getbasetemp() / request.param
    path.write_text(OWN[request.param])
    return str(path)


def short(name):
    return {"phases": 3} if "phases" in default_settings("demonstrator", name) else {"horizon": 30}


def needs_plain_arms(name):
    try:
        build("demonstrator", name, {}).check_arms(INSTANCE.arms)
    except irlbench.InputError:
        return True
    return False


def instance_for(name):
    return PLAIN if needs_plain_arms(name) else INSTANCE


def demonstration_of(name, seed=0):
    return irlbench.demonstrate(instance_for(name), name, seed=seed, **short(name)).demonstration


def test_its_play_follows_the_seed_and_its_log_reads_back(name, tmp_path):
    seen = demonstration_of(name)
    write_files(tmp_path, seen)
    read = irlbench.read_demonstration(
        tmp_path / "arms.csv", tmp_path / "log.csv", name, **short(name)
    )
    for other in (demonstration_of(name), read):
        for key, value in vars(seen.log).items():
            np.testing.assert_array_equal(getattr(other.log, key), value)
    assert read.features == ("x0", "x1")


@pytest.mark.slow_but("linucb", "logistic_ts", "random_walk")
def test_its_check_passes_its_own_log_and_not_one_of_other_arms(name):
    seen = replace(demonstration_of(name), recorded=True)
    found = irlbench.estimate(seen)
    assert (found.status, found.warnings) == ("ok", ())
    if name in CATALOG["demonstrator"]:
        # It keeps no heavy likelihood. Chains that run on past 1000 draws add 100 bytes a draw.
        assert len(pickle.dumps(found)) < 500_000 + 100 * (len(found.posterior.theta) - 1000)
    assert (
        abs(found.theta - instance_for(name).theta) < 4 * found.posterior.theta.std(axis=0)
    ).all()
    if needs_plain_arms(name):
        longer = irlbench.demonstrate(irlbench.make_instance("plain", n_arms=2), name).demonstration
        wrong = replace(longer, log=irlbench.StepLog(np.arange(1000) // 50 % 2, 2))
    else:
        longer = irlbench.demonstrate(irlbench.make_instance(d=2, n_arms=20), name).demonstration
        shuffled = irlbench.Arms(np.random.default_rng(0).permutation(longer.arms.vectors))
        wrong = replace(longer, arms=shuffled)
        if getattr(longer.learner, "explore", 0) != 0:
            # Any arm may be its favourite, and it pulls the others alike.
            wrong = replace(longer, log=irlbench.StepLog(np.arange(1000) % 20, 20))
    # A random walk claims no rule, so no log contradicts it.
    assert (irlbench.check_fit(wrong) is None) == (name == "random_walk")


@pytest.mark.slow_but("phased", "linucb", "xy_static")
def test_its_likelihood_is_smooth_and_prefers_the_truth_or_it_says_that_it_has_none(name):
    seen = demonstration_of(name)
    with computing():
        try:
            likelihood = first_likelihood(seen, Gaussian(np.zeros(2), np.eye(2)), Effort())[1]
        except NoLikelihood:
            assert "ABC" in irlbench.estimate(seen).detail
            return
        density = jax.value_and_grad(lambda theta: likelihood.smooth(theta, {}).sum())
        theta = np.append(instance_for(name).theta, np.zeros(seen.learner.spare_entries(seen)))
        opposite = theta[::-1] if needs_plain_arms(name) else -theta
        (near, _), (far, slope) = density(theta), density(opposite)
        rise = float(density(opposite + 1e-6 * (theta - opposite))[0] - far) / 1e-6
        assert near > far + 3 and float(slope @ (theta - opposite)) == pytest.approx(
            rise, rel=0.01, abs=1e-3
        )
        # Exploring explains any choice, so far from the truth its likelihood is level.
        assert rise > 0 or getattr(seen.learner, "explore", 0) != 0
        assert np.isfinite(likelihood.pointwise().smooth(theta, {})).all()


@pytest.mark.parametrize("own", OWN)
@pytest.mark.slow_but("slow_halving")
def test_a_variant_in_a_users_file_gets_the_exact_posterior(own, tmp_path):
    (tmp_path / own).write_text(OWN[own])
    assert irlbench.check_plugin(tmp_path / own) == []
    settings = {"phases": 2, "noise_sd": 1.0} if own == "slow_halving.py" else {"horizon": 6}
    instance = irlbench.Instance(INSTANCE.arms.vectors[:3], 2 * INSTANCE.theta)
    seen, rng = (
        irlbench.demonstrate(instance, tmp_path / own, **settings).demonstration,
        np.random.default_rng(0),
    )
    shown, kept = "eliminated" if seen.learner.in_phases else "pulled", []
    for theta in rng.normal(0, 2**-0.5, (60_000, 2)):
        log = seen.learner.play(seen.arms.vectors, theta, seen.noise_sd, rng).log
        if np.array_equal(getattr(log, shown), getattr(seen.log, shown)):
            kept.append(theta)
        if len(kept) == 700:
            break
    found = irlbench.estimate(seen, draws=1000)
    assert (found.status, found.approximate) == ("ok", False)
    assert_alike(found.posterior.theta, np.array(kept), *EXACT)


def test_a_subclass_sees_its_own_settings_in_its_rule_and_in_its_replays():
    seen = []

    @dataclass(frozen=True)
    class Peeking(RidgeLearner):
        alpha: float = 1.0

        def bonus(self, setup, gram):
            seen.append((self.horizon, self.alpha))
            return super().bonus(setup, gram)

    learner, rng = Peeking(horizon=40, alpha=3.0), np.random.default_rng(0)
    log = learner.play(INSTANCE.arms.vectors, INSTANCE.theta, 0.2, rng).log
    counts = learner.lasting_as(log.first(10)).play_many(INSTANCE.arms.vectors, np.eye(2), 0.2, rng)
    assert set(seen) == {(40, 3.0)} and counts.sum(axis=1).tolist() == [10, 10]


def test_nothing_outside_a_learner_asks_which_one_it_is():
    classes = [place.partition(":")[2] for place in CATALOG["demonstrator"].values()]
    names = "|".join([*classes, *CATALOG["demonstrator"]])
    asks = re.compile(rf"(isinstance\(.*|issubclass\(.*|[=!]= \"|in \(\")({names})\b")
    assert asks.search('if learner.name == "lints":') and asks.search("isinstance(x, LinUCB)")
    # An experiment is about the learners that its own config names.
    for path in [*SOURCE.rglob("*.py"), *SOURCE.parent.glob("baselines/*.py")]:
        assert path.parent.name == "experiments" or not asks.search(path.read_text()), path
