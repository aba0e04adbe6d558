"""Windows, samples, retraining and slates, from a LinUCB that is written apart from the product's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import irlbench
from benchmarks.production import CONTEXT, KINDS, Kind, make_log, read
from irlbench import InputError
from irlbench.evaluation.directions import direction_scores
from irlbench.io.demonstrations import write_files

pytestmark = pytest.mark.usefixtures("blank_figures")
STATED = {"noise_sd": 0.3, "alpha": 1.0, "regularization": 1.0, "baseline": 0.0}
SLATES = "round,position,arm,x\n1,2,a,1\n1,1,b,1\n2,1,c,2\n2,2,a,2\n"
OFFERED = "round,arm,chosen,position,x\n1,a,1,2,1\n1,b,1,1,2\n1,c,0,,3\n2,a,0,,4\n2,c,1,1,5\n"


def made(kind, seed=0):
    return make_log(KINDS.get(kind, kind), np.random.default_rng(seed))


def scored(log, theta, n_arms=4, **settings):
    seen = read(log, n_arms, **STATED | settings)
    found = irlbench.estimate(seen, doubt=False)
    return found, direction_scores(seen, found, theta) if found.status == "ok" else None


@pytest.mark.parametrize("kind", [x for x in KINDS if x != "sessions"])
@pytest.mark.slow_but("window")
def test_each_kind_is_inverted_by_default_and_its_log_is_written_back(kind, tmp_path):
    log, theta, _ = made(kind)
    found, scores = scored(log, theta, KINDS[kind].arms)
    assert scores["direction_z"] < 4 and (scores["direction_error"] < 0.15 or kind == "change")
    assert bool(found.rests_on) == (kind in ("nightly", "slate", "change"))
    assert ("drift" in found.posterior.draws) == (kind == "change")
    assert ("rounds_before=unknown" in found.detail) == (kind in ("window", "warm-start"))
    seen = read(log, KINDS[kind].arms)
    write_files(tmp_path, seen)
    assert read(tmp_path / "log.csv", KINDS[kind].arms).content == seen.content


def test_without_its_versions_a_retrained_log_is_not_answered_as_it_stands():
    log, theta, _ = made("nightly")
    found, scores = scored(
        log.drop(columns="model_version"), theta, batch=1, rounds_before=0, drift=0
    )
    assert found.status == "mismatch" or scores["direction_z"] > 4


def test_versions_that_change_with_each_batch_give_the_batch_s_posterior():
    for instance in ("contextual", "gaussian"):
        own = irlbench.make_instance(instance, d=2, n_arms=4)
        seen = irlbench.demonstrate(own, "linucb", alpha=1.0, batch=10, horizon=200).demonstration
        log = replace(seen.log, versions=np.arange(200) // 10)
        marked = replace(seen.with_settings({"batch": 1}), log=log)
        np.testing.assert_allclose(*(irlbench.estimate(x).theta for x in (seen, marked)))


def test_stand_ins_are_exact_where_the_lost_rounds_are_like_the_logged_ones():
    """With one feature of size 1, every pull has the same Gram matrix."""
    from irlbench.likelihoods.chain.rounds_chain import RoundsChain
    from irlbench.likelihoods.chain.source import Linearisation

    offers = irlbench.Offers(np.tile([[1.0], [-1.0]], (100, 1, 1)), np.tile([0, 1], (100, 1)))
    log = irlbench.StepLog(np.zeros(100, int), 2, offers=offers, numbers=31 + 3 * np.arange(100))
    seen = irlbench.demonstrate(irlbench.make_instance("contextual", d=1, n_arms=2), "softmax")
    seen = replace(seen.demonstration, log=log)
    steps = (
        RoundsChain(seen, seen.learner, np.ones(1)).chain({}, Linearisation(np.zeros((1, 1)))).steps
    )
    shrinkage, variance = 0.0, 0.0
    for x, gain, noise in zip(steps.features[:, 0], steps.gain[:, 0], steps.variance, strict=True):
        shrinkage += gain * x * (1 - shrinkage)
        variance = (1 - gain * x) ** 2 * variance + gain**2 * noise
    rounds = log.numbers[-1]
    assert shrinkage == pytest.approx(rounds / (1 + rounds))
    assert variance == pytest.approx(0.2**2 * rounds / (1 + rounds) ** 2)


def test_a_simulated_sample_keeps_every_reward_for_its_yardsticks():
    instance = irlbench.make_instance("contextual", d=2, n_arms=4)
    settings = {"alpha": 1.0, "horizon": 200, "rounds_before": 500, "sample_rate": 0.25}
    run = irlbench.demonstrate(instance, "linucb", **settings)
    assert (run.demonstration.log.rounds, len(run.rewards)) == (200, 1300)
    found = irlbench.estimate(run.demonstration)
    assert found.rests_on == ""
    assert direction_scores(run.demonstration, found, instance.theta)["direction_z"] < 4


@pytest.mark.parametrize(
    "settings",
    [{"slate": 2}, {"versions": 5}, {"rounds_before": 300, "warm_start": True}],
    ids=lambda settings: next(iter(settings)),
)
def test_each_history_is_simulated_and_inverted_and_replayed(settings):
    instance = irlbench.make_instance("contextual", d=2, n_arms=4)
    run = irlbench.demonstrate(instance, "linucb", alpha=1.0, horizon=200, **settings)
    seen, log = run.demonstration, run.demonstration.log
    assert log.rounds == 200 * settings.get("slate", 1)
    assert log.versions is None or len(set(log.versions)) == 6
    assert "warm_start" not in settings or (run.whole_log.pulled[:8] == [0, 1, 2, 3] * 2).all()
    assert direction_scores(seen, irlbench.estimate(seen), instance.theta)["direction_z"] < 4
    again = seen.learner.replay(seen, instance.theta, np.random.default_rng(0)).log
    assert np.mean(again.pulled == log.pulled) > 0.7
    assert "slate" not in settings or (again.pulled[::2] != again.pulled[1::2]).all()


@pytest.mark.slow_but("37")
@pytest.mark.parametrize("number", [37, 28])
def test_one_sweeps_error_does_not_narrow_the_settings(number):
    """On these logs, one sweep from a neighbour's sites can put the evidence over 10 nats too high."""
    made = make_log(KINDS["window"], np.random.default_rng(0).spawn(50)[number])
    stated = {"warm_start": False, "drift": 0, "batch": 1, "regularization": 1, "baseline": 0}
    seen = read(made.log, 4, noise_sd=0.3, alpha=1.0, rounds_before="unknown", **stated)
    found = irlbench.estimate(seen, doubt=False)
    assert found.status == "ok" and np.log(found.posterior.draws["rounds_before"]).std() > 0.5
    assert direction_scores(seen, found, made.theta)["direction_z"] < 4


@pytest.mark.slow
def test_a_slate_with_no_order_says_only_that_its_arms_beat_the_rest(tmp_path):
    log, theta, _ = made("slate")
    every = (
        log[["round", *CONTEXT]]
        .drop_duplicates()
        .merge(pd.Series([*"ABCDEFGH"], name="arm"), "cross")
    )
    log = every.merge(log[["round", "arm"]].assign(chosen=1), "left")
    scores = scored(log, theta, 8)[1]
    assert scores["direction_z"] < 4 and scores["direction_error"] < 0.2
    seen = read(log, 8)
    assert ((seen.offers.arms >= 0).sum(axis=1) == 6).all() and "no order" in str(
        seen.reading.attrs
    )
    write_files(tmp_path, seen)
    assert read(tmp_path / "log.csv", 8).content == seen.content


def test_rounds_that_were_not_learnt_from_are_choices_and_no_more(tmp_path):
    """Its model stays as it is for the log's second half, as if that were one version."""
    log = made(Kind(300)).log.drop(columns="round")
    skipped = read(log.assign(skip_learn=log.index >= 150), 4, **STATED)
    frozen = read(log.assign(model_version=np.minimum(log.index, 150)), 4, **STATED)
    fits = (irlbench.estimate(replace(x, recorded=False)).theta for x in (skipped, frozen))
    np.testing.assert_allclose(*fits, atol=1e-6)
    write_files(tmp_path, skipped)
    assert read(tmp_path / "log.csv", 4, **STATED).content == skipped.content


@pytest.mark.parametrize(
    ("log", "layout"), [(SLATES, {"context": ["x"]}), (OFFERED, {}), (SLATES, None)]
)
def test_each_position_of_a_slate_chooses_among_what_is_left(read_log, log, layout):
    seen = read_log(log, **layout or {})
    assert [seen.arms.ids[arm] for arm in seen.log.pulled[:3]] == ["b", "a", "c"]
    assert seen.log.positions[:3].tolist() == [0, 1, 0]
    assert seen.offers.arms[:2].tolist() == [[0, 1, 2], [0, -1, 2]]
    assert seen.learner.rounds_of(seen).updates[:2].tolist() == [False, True]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (SLATES.replace("2,2,a", "2,1,a"), "line 5: round 2 has the position 1 twice"),
        (SLATES.replace("2,2,a", "2,2,c"), "line 5: round 2 has the arm c twice"),
        ("model_version,arm,x\nv1,a,1\nv2,b,2\nv1,a,3\n", "line 4: model_version v1 returns"),
        ("model_version,arm,x\nv1,a,1\n,b,2\n", "line 3: the model_version is missing"),
        ("pdrop,arm,x\n0.5,a,1\n1,b,2\n", "line 3: pdrop must be at least 0, and below 1"),
        ("group,round,arm,x\nu,1,a,1\nv,5,b,2\nu,9,b,3\n", "rounds are missing"),
    ],
)
def test_a_fault_is_named_with_its_line(read_log, log, message):
    with pytest.raises(InputError, match=message):
        read_log(log, context=["x"])


@pytest.mark.parametrize(
    ("kind", "learner", "reason"),
    [
        ("slate", "lints", "whole slate"),
        ("sample", "gradient", "only for a ridge learner"),
        (Kind(500, share=0.1), "linucb", "a sample needs about"),
    ],
)
def test_what_cannot_be_fitted_says_why(kind, learner, reason):
    layout = irlbench.Layout(context=CONTEXT)
    found = irlbench.estimate(
        irlbench.read_demonstration(None, made(kind).log, learner, layout=layout)
    )
    assert found.status == "unsupported" and reason in found.detail


def test_a_rate_outside_its_range_is_refused():
    with pytest.raises(InputError, match="sample_rate"):
        read(made("slate").log, 8, sample_rate=1.5)


def test_an_audit_is_scored_by_a_file_of_the_truth_and_by_its_held_out_end(cli, tmp_path):
    log, theta, _ = made(Kind(400))
    log.to_csv(tmp_path / "log.csv", index=False)
    names = [f"{arm}:{column}" for arm in "ABCD" for column in CONTEXT]
    truth = pd.DataFrame({"feature": names, "theta": theta})[::-1]
    keys = [f"data.{name}={tmp_path}/{name}.csv" for name in ("log", "truth")]
    keys += ["data.context=[c0,c1,c2]", "demonstrator=linucb", "estimator=logit", "compare=[prior]"]
    truth[1:].to_csv(tmp_path / "truth.csv", index=False)
    cli(*keys, status=2)
    assert "no row for the feature 'D:c2'" in cli.err
    truth.to_csv(tmp_path / "truth.csv", index=False)
    logit, prior = cli(*keys).itertuples()
    assert logit.direction_error < 0.3 and prior.direction_error > 0.8
    assert logit.predicts > 0.8 > 0.5 > max(prior.predicts, logit.predicts_chance)
    assert cli.read("estimates.csv")["truth"][:12].to_numpy() == pytest.approx(theta)
