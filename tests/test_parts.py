"""Learners made of parts: a user's own policy, the declared settings, and the presets' rules."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import run_command

import irlbench
from irlbench.catalog import CATALOG, build, default_settings
from irlbench.core.computing import computing
from irlbench.learners.parts.base import Gram, Setup
from irlbench.learners.parts.memory import Pull
from irlbench.learners.stepwise.learner import RidgeLearner

pytestmark = pytest.mark.usefixtures("blank_figures")
VARIANCE_BONUS = """
from dataclasses import dataclass

from irlbench.learners.stepwise.learner import RidgeLearner


@dataclass(frozen=True)
class Curious(RidgeLearner):
    curiosity: float = 2.0

    def bonus(self, setup, gram):
        return self.curiosity * (setup.vectors @ gram.inverse * setup.vectors).sum(axis=1)
"""


def distance(found, theta):
    return (abs(found.theta - theta) / found.posterior.theta.std(axis=0)).max()


@pytest.mark.slow
def test_a_new_policy_gets_contexts_batches_and_unknown_settings(tmp_path):
    (path := tmp_path / "curious.py").write_text(VARIANCE_BONUS)
    instance = irlbench.make_instance("per_arm", d=2, n_arms=3)
    run = irlbench.demonstrate(instance, path, curiosity=6.0, batch=10, noise_sd=0.3, horizon=500)
    seen = replace(run.demonstration, recorded=True)
    found = irlbench.estimate(seen.with_settings({"curiosity": "unknown"}))
    assert (found.status, found.route, found.warnings) == ("ok", "ep", ())
    low, high = np.quantile(found.posterior.draws["curiosity"], [0.005, 0.995])
    assert 2 < low < 6 < high and distance(found, instance.theta) < 4
    for wrong in ({"batch": 1}, {"curiosity": 0.1}):
        other = irlbench.estimate(seen.with_settings(wrong), doubt=False)
        assert other.status == "mismatch" or other.evidence.log < found.evidence.log - 5


@pytest.mark.parametrize("method", ["likelihood", "check", "decide", "walls"])
def test_a_method_that_is_not_called_is_refused_with_what_to_write(method):
    with pytest.raises(irlbench.InputError, match=f"`{method}`, which irlbench does not call: "):
        type("Mine", (RidgeLearner,), {method: lambda self: None})


def test_a_learner_of_ones_own_may_bring_its_likelihood():
    @dataclass(frozen=True)
    class Told(irlbench.Learner):
        def log_likelihood(self, demonstration, theta):
            return -((theta - 1) ** 2) / 2

    seen = irlbench.Demonstration(irlbench.Arms(np.eye(1)), irlbench.StepLog([0], 1), Told(), 1.0)
    found = irlbench.estimate(seen, draws=1000)
    assert found.route == "exact" and found.theta == pytest.approx([0.5], abs=0.06)


@pytest.mark.quick
@pytest.mark.parametrize("name", CATALOG["demonstrator"])
def test_every_setting_is_declared_and_checked(name):
    declared = build("demonstrator", name, {}).declared_settings
    assert set(declared) == set(default_settings("demonstrator", name))
    for key, setting in declared.items():
        assert setting.meaning.endswith(".")
        with pytest.raises(irlbench.InputError, match=f"demonstrator.{key}"):
            build("demonstrator", name, {key: "nonsense"})


def test_the_help_of_a_learner_comes_from_its_declarations():
    text = run_command(["--help", "demonstrator=epsilon_greedy"])
    assert "demonstrator.explore=0.1\n" in text and "In [0, 1). `unknown` means Beta(1, 5)" in text


@pytest.mark.parametrize("power_t", [0.5, 0])
def test_the_adaptive_steps_are_vowpal_wabbits(power_t):
    from vowpalwabbit import Workspace

    rng, rate = np.random.default_rng(0), 0.05
    model = Workspace(f"--cb_explore_adf --quiet --noconstant --power_t {power_t} -l {rate}")
    memory = build("demonstrator", "vw", {"power_t": power_t, "learning_rate": rate}).make_memory()
    with computing():
        state, estimate = memory.start(2, 3)
        for x in rng.normal(size=(40, 3)).round(3):
            reward, chance = rng.normal(x[0], 0.3), rng.choice([0.2, 0.8])
            model.learn([f"0:{-reward}:{chance} |a x:{x[0]} y:{x[1]} z:{x[2]}", "|a x:1"])
            residual = reward - x @ estimate
            state, step = memory.learn(state, Pull(x, 0, residual**2, 1 / (2 * chance)))
            estimate = step.apply(estimate, residual)
    space = model.hash_space("a")
    weights = [model.get_weight(model.hash_feature(name, space)) for name in "xyz"]
    np.testing.assert_allclose(estimate, -np.array(weights), atol=2e-3)


def test_a_softmax_with_an_epsilon_has_vowpal_wabbits_floor_and_is_not_inverted():
    policy = build("demonstrator", "vw", {"temperature": 1.0, "explore": 0.2}).make_policy()
    chances = policy.chances(np.log([0.662, 0.244, 0.090, 0.004]), np.ones(4, dtype=bool))
    np.testing.assert_allclose(chances, [0.647, 0.229, 0.075, 0.050], atol=1e-3)
    instance = irlbench.make_instance("contextual", d=2, n_arms=3)
    run = irlbench.demonstrate(instance, "vw", temperature=0.1, explore=0.2, horizon=20)
    assert "floor" in irlbench.estimate(run.demonstration).detail


def test_rivers_alpha_and_beta_are_precisions():
    instance = irlbench.make_instance("per_arm", d=2, n_arms=3)
    river = irlbench.demonstrate(instance, "river_linucb", alpha=10, beta=4, horizon=200)
    same = {"regularization": 2.5, "alpha": 0.5, "width_floor": 1, "ties": "random", "horizon": 200}
    plain = irlbench.demonstrate(instance, "linucb", **same)
    assert (river.demonstration.log.pulled == plain.demonstration.log.pulled).all()


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.slow
def test_open_bandit_pipelines_default_of_no_bonus_is_found(alpha):
    """A small bonus looks like none, so a log may prefer either."""
    has_bonus = []
    for trial in range(10, 15):
        instance = irlbench.make_instance("per_arm", d=3, n_arms=4, trial=trial)
        run = irlbench.demonstrate(instance, "obp_linucb", alpha=alpha, noise_sd=0.3, trial=trial)
        seen = replace(run.demonstration.with_settings({"alpha": "unknown"}), recorded=True)
        found = irlbench.estimate(seen, doubt=False)
        has_bonus.append("alpha" in found.posterior.draws)
        assert distance(found, instance.theta) < 4
    assert all(has_bonus) if alpha else np.mean(has_bonus) < 0.5


@pytest.mark.parametrize("first", [[1], [0, 2], [0, 1, 2]], ids=str)
def test_only_the_arms_of_mabwisers_first_fit_share_their_draws(first):
    from mabwiser.mab import MAB, LearningPolicy

    model = MAB([0, 1, 2], LearningPolicy.LinTS(alpha=1.0))
    model.fit(first, np.zeros(len(first)), np.zeros((len(first), 1)))
    draws = [list(model.predict_expectations([[1.0]]).values()) for _ in range(300)]
    perturbation = build("demonstrator", "mabwiser_lints", {}).make_perturbation()
    with computing():
        setup = Setup(np.eye(3), 1.0, np.isin(range(3), first))
        root = perturbation.root(setup, Gram(jnp.eye(3), 0.0, np.zeros(3)), np.zeros(3))
    np.testing.assert_allclose(np.corrcoef(np.transpose(draws)), root @ root.T, atol=0.25)
