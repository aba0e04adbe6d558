from dataclasses import replace

import numpy as np
import pytest
from helpers import small_run

import irlbench
from benchmarks.model_check import as_frame, logs, with_flips
from irlbench import Layout


@pytest.mark.parametrize(
    "size",
    [
        ("phased_elimination", "decisions", 3, 400),
        ("phased_elimination", "actions", 3, 400),
        ("lingape", "decisions", 3, 10),
        ("linucb", "actions", 3, 10),
    ],
    ids=str,
)
@pytest.mark.slow_but("('phased_elimination', 'decisions'")
def test_true_logs_pass_and_wrong_ones_do_not(size):
    for _, fault, demonstration in logs(3, (size,)):
        reason = irlbench.check_fit(demonstration)
        assert (reason is None) == (fault == "true"), (fault, reason)
        assert reason is None or ("phase" in reason or "round" in reason)


@pytest.mark.parametrize("fault", [None, "random", "in turn", "shuffled ids"])
@pytest.mark.slow_but("None", "random")
def test_thompson_sampling_is_held_to_its_own_chances(fault):
    instance, rng = irlbench.make_instance(d=3, n_arms=10), np.random.default_rng(0)
    pulled = irlbench.demonstrate(instance, "lints").demonstration.log.pulled
    if fault == "random":
        pulled = rng.integers(10, size=len(pulled))
    if fault == "in turn":
        # The same arms as often in each hundred rounds, but in sorted runs.
        pulled = np.sort(pulled.reshape(-1, 100)).ravel()
    if fault == "shuffled ids":
        pulled = rng.permutation(10)[pulled]
    seen = irlbench.read_demonstration(instance.arms, pulled, "lints", noise_sd=0.2, norm_bound=2)
    reason = irlbench.check_fit(seen)
    assert reason is None if fault is None else "the pulls up to round" in reason


@pytest.mark.slow
def test_replays_tell_a_learner_of_one_s_own_from_random_pulls(tmp_path):
    learner = tmp_path / "greedy.py"
    learner.write_text(
        "def run(bandit, rng):\n"
        "    rewards = [bandit.pull(row) for row in range(5)]\n"
        "    for _ in range(25):\n"
        "        bandit.pull(rewards.index(max(rewards)))\n"
    )
    instance = irlbench.make_instance(d=2, n_arms=5)
    true = irlbench.demonstrate(instance, learner).demonstration.log.pulled
    wrong = np.random.default_rng(0).integers(5, size=len(true))
    assert irlbench.check_fit(irlbench.read_demonstration(instance.arms, true, learner)) is None
    assert "replays" in irlbench.check_fit(
        irlbench.read_demonstration(instance.arms, wrong, learner)
    )


def test_a_mismatch_gives_no_theta_and_says_that_something_may_still_leak():
    seen = small_run().demonstration
    frame = as_frame(seen.log)
    frame.loc[frame["phase"] == 2, "pulls"] *= 3
    for estimator in ("bayes", "lp"):
        read = irlbench.read_demonstration(seen.arms, frame, "phased_elimination")
        found = irlbench.estimate(read, estimator)
        assert (found.status, found.theta) == ("mismatch", None)
        assert (
            found.detail.startswith("phase 2")
            and "does not mean that nothing leaks" in found.detail
        )


def test_the_predictive_check_catches_an_understated_noise_level():
    seen = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=400), noise_sd=2).demonstration
    assert irlbench.check_fit(seen) is None
    assert "posterior predictive" in irlbench.check_fit(replace(seen, noise_sd=0.2))


@pytest.mark.parametrize(
    ("d", "n_arms", "horizon", "seed", "trial"),
    [(6, 200, 1000, 11, 0), (2, 60, 3000, 12, 5)],
    ids=["slow to solve", "slow to mix"],
)
@pytest.mark.slow
def test_a_true_log_that_is_hard_to_compute_is_not_refused(d, n_arms, horizon, seed, trial):
    instance = irlbench.make_instance("gaussian", d=d, n_arms=n_arms, seed=seed, trial=trial)
    run = irlbench.demonstrate(instance, "linucb", horizon=horizon, seed=seed, trial=trial)
    assert irlbench.check_fit(run.demonstration) is None


def test_the_predictive_check_catches_noise_beyond_that_stated_for_linucb():
    instance = irlbench.make_instance(d=3, n_arms=10)
    seen = irlbench.demonstrate(instance, "linucb", alpha=5.0, noise_sd=1).demonstration
    assert irlbench.check_fit(seen) is None
    assert "posterior predictive" in irlbench.check_fit(replace(seen, noise_sd=0.2))


@pytest.mark.parametrize(("share", "decimals"), [(0.02, 17), (0, 2)], ids=["flips", "rounding"])
@pytest.mark.slow
def test_the_tolerant_estimator_survives_errors_that_the_exact_one_refuses(share, decimals):
    run = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=400))
    frame, clean = with_flips(run, share, np.random.default_rng(0)), as_frame(run.demonstration.log)
    seen = irlbench.read_demonstration(
        run.instance.arms.vectors.round(decimals), frame, layout=Layout(repair=True)
    )
    found = irlbench.estimate(seen, "tolerant")
    assert (found.status, found.approximate) == ("ok", True)
    assert irlbench.relative_error(found.theta, run.instance.theta) < 0.05
    flipped = frame[frame["eliminated"] != clean["eliminated"]]
    named = {text.split(":")[0] for text in found.suspects}
    assert len(named) == len(flipped)
    assert all({f"arm {row.arm}", f"row {row.Index + 1}"} & named for row in flipped.itertuples())
    if share:
        assert irlbench.estimate(seen).status == "mismatch"


@pytest.mark.slow
def test_wrong_survivors_do_not_make_the_tolerant_estimator_refuse_a_named_schedule():
    run = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=400))
    frame, arm = as_frame(run.demonstration.log), int(abs(run.instance.means).argmin())
    # An arm at right angles to θ outlasts every phase, though no late design is any good for it.
    frame.loc[frame["arm"] == arm, "eliminated"] = False
    seen = irlbench.read_demonstration(run.instance.arms, frame, "phased_elimination")
    found = irlbench.estimate(seen, "tolerant")
    assert found.status == "ok" and found.suspects == (f"arm {arm}: never eliminated",)
    assert irlbench.relative_error(found.theta, run.instance.theta) < 0.03


def test_the_tolerant_estimator_refuses_a_log_that_is_mostly_wrong():
    run = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=400))
    arms = np.random.default_rng(0).permutation(run.instance.arms.vectors)
    shuffled = replace(run.demonstration, arms=irlbench.Arms(arms))
    assert irlbench.estimate(shuffled, "tolerant").status == "mismatch"


def test_random_pulls_with_the_right_totals_are_a_mismatch():
    seen, rng = small_run().demonstration, np.random.default_rng(0)
    pulls = [rng.multinomial(total, np.full(40, 1 / 40)) for total in seen.log.pulls.sum(axis=1)]
    assert "phase 1" in irlbench.check_fit(replace(seen, log=irlbench.PhaseLog(pulls)))


def lopsided(pulls):
    """As many pulls, in a design that is too poor for any solver's tolerance."""
    most, next_most = np.argsort(-pulls)[:2]
    moved = np.zeros_like(pulls)
    moved[[most, next_most]] = np.array([1, -1]) * (2 * pulls[next_most] // 5)
    return pulls + moved


def test_a_log_that_cannot_be_checked_says_so():
    seen = small_run().demonstration.seen_as("actions")
    pulls = seen.log.pulls.copy()
    pulls[2] = lopsided(pulls[2])
    found = irlbench.estimate(
        replace(seen, log=irlbench.PhaseLog(pulls), recorded=True), lambda *_: np.ones(3)
    )
    assert found.status == "unconverged" and "could not be checked" in found.warnings[0]


def test_poor_designs_without_eliminations_are_unsupported_and_no_mismatch():
    seen = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=400), phases=3).demonstration
    pulls = seen.log.pulls.copy()
    # Even pulls of all the arms of a sphere are close to an optimal design.
    pulls[0] = np.random.default_rng(0).multinomial(pulls[0].sum(), np.full(400, 1 / 400))
    pulls[2] = lopsided(pulls[2])
    found = irlbench.estimate(replace(seen, log=irlbench.PhaseLog(pulls), recorded=True))
    assert found.status == "unsupported" and "supply the eliminations" in found.detail


def test_an_oracle_that_the_log_contradicts_is_a_mismatch():
    run = small_run()
    seen, truth = replace(run.demonstration, recorded=True), run.instance.oracle
    worst = replace(truth, best_arm=int(run.instance.means.argmin()))
    for oracle in (truth, worst, replace(truth, best_mean=5.0)):
        found = irlbench.estimate(seen, "paper", oracle=oracle)
        assert found.status == ("ok" if oracle is truth else "mismatch")
        assert ("contradicts the stated best arm" in found.detail) == (oracle is not truth)
    with pytest.raises(irlbench.InputError, match=r"Bayes\(oracle=True\)"):
        irlbench.estimate(seen, oracle=True)


def test_a_simulated_log_that_strains_the_model_gets_a_warning():
    seen = irlbench.demonstrate(irlbench.make_instance(d=3, n_arms=400), noise_sd=2).demonstration
    assert irlbench.estimate(seen).warnings == ()
    assert "very unlikely" in irlbench.estimate(replace(seen, noise_sd=0.2)).warnings[0]


@pytest.mark.parametrize("view", ["decisions", "actions"])
def test_a_search_with_an_unknown_radius_is_still_held_to_its_rule(view):
    instance = irlbench.make_instance(d=3, n_arms=10)
    log = irlbench.demonstrate(instance, "lingape", epsilon=0.3, view=view).demonstration.log
    assert (
        irlbench.check_fit(irlbench.read_demonstration(instance.arms, as_frame(log), "lingape"))
        is None
    )
    late = irlbench.read_demonstration(instance.arms, as_frame(log.take(slice(3, None))), "lingape")
    assert irlbench.check_fit(late) is not None
