"""Short runs of one learner, which share its settings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import irlbench
from benchmarks.people import RADIAL
from benchmarks.production import Kind, make_log
from irlbench import InputError

BLOCKS = "who,task,block,round,arm\np,x,1,1,a\np,x,1,2,b\np,x,2,3,b\np,x,2,4,b\nq,y,1,1,a\n"


def test_the_shared_setting_has_the_posterior_that_the_sessions_evidences_give_it():
    instance = irlbench.make_instance("contextual", d=2, n_arms=3)
    run = irlbench.demonstrate(instance, "softmax", temperature=0.3, horizon=15, sessions=12)
    seen, logs = run.demonstration, np.linspace(-2.6, 0.2, 9)
    weights = norm.logpdf(logs, -2, 1) + np.log(logs[1] - logs[0])
    for place, temperature in enumerate(np.exp(logs)):
        for each in seen.with_settings({"temperature": temperature}).each_session():
            weights[place] += irlbench.estimate(each, draws=10).evidence.log
    mean = softmax(weights) @ logs
    spread = np.sqrt(softmax(weights) @ (logs - mean) ** 2)
    unknown = seen.with_settings({"temperature": "unknown"})
    found = irlbench.estimate(unknown)
    drawn = np.log(found.posterior.draws["temperature"])
    assert abs(drawn.mean() - mean) < 0.3 * spread and drawn.std() == pytest.approx(spread, rel=0.2)
    assert found.evidence.log == pytest.approx(logsumexp(weights), abs=0.3)
    with pytest.raises(InputError, match="of another log"):
        irlbench.beliefs(replace(seen, log=seen.log.first(9)), found)
    alone = irlbench.estimate(replace(unknown, sessions=())).posterior.draws["temperature"]
    assert np.log(alone).std() > 1.5 * spread


def test_several_columns_mark_sessions_and_the_count_may_run_on(read_log):
    columns = {"group": "who", "session": ["task", "block"]}
    found = read_log(BLOCKS, columns=columns)
    assert list(found) == [("p", "x/1"), ("p", "x/2"), ("q", "y/1")]
    assert [len(each.sessions) for each in found.values()] == [2, 2, 1]
    assert (
        found["p", "x/2"].log.pulled.tolist() == [1, 1] and "explore" in found["p", "x/1"].unknown
    )


def test_sessions_that_all_start_late_lack_rounds(read_log):
    with pytest.raises(InputError, match="rounds are missing before round 31"):
        read_log("block,round,arm\n1,31,a\n1,32,b\n2,31,b\n2,32,a\n", columns={"session": "block"})


def test_a_session_that_is_left_out_has_no_part_in_the_others(read_log, monkeypatch):
    found = read_log(BLOCKS, columns={"group": "who", "session": "block"})
    del found["p", "2"]
    monkeypatch.setattr("irlbench.api.estimate", lambda seen, *_, **__: seen.sessions)
    (kept,) = irlbench.estimate_groups(found)["p", "1"]
    assert kept.log.pulled.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "round,user,arm,chosen,x\n"
            + "".join(
                f"{t},{u},{u}{a},{a},{t + a}\n" for t in (1, 2, 3) for u in "uv" for a in (0, 1)
            ),
            "one for each value of user",
        ),
        (
            "round,arm,chosen,x,pdrop\n1,a,0,1,0.9\n1,b,1,2,\n",
            "line 3: pdrop must be on the chosen",
        ),
        (
            "round,position,arm,model_version\n1,1,a,v1\n1,2,b,v2\n2,1,c,v2\n2,2,b,v2\n",
            "line 3: the model_version changes within",
        ),
    ],
)
def test_rows_that_do_not_make_one_learners_rounds_are_refused(read_log, log, cause):
    with pytest.raises(InputError, match=cause):
        read_log(log)


def test_a_column_that_is_only_called_session_marks_none(read_log):
    assert read_log("session,arm\ns1,a\ns2,b\n").sessions == ()


def test_what_cannot_have_sessions_says_so(read_log):
    with pytest.raises(InputError, match="maximises its reward"):
        read_log(BLOCKS, learner="lingape", columns={"session": "block"})
    groups = read_log(BLOCKS, columns={"group": "who", "session": "block"})
    pooled = irlbench.estimate_groups(groups, pool=True, doubt=False)
    assert "cannot go with sessions" in pooled["p", "1"].detail


def test_each_session_has_its_rows_and_its_truth_and_lapses_are_inferred(cli, tmp_path):
    rng = np.random.default_rng(0)
    runs = [make_log(Kind(45), rng) for _ in range(4)]
    log = pd.concat(x.log.assign(block=n) for n, x in enumerate(runs))
    names = [f"{arm}:c{column}" for arm in "ABCD" for column in range(3)]
    truth = pd.concat(
        pd.DataFrame({"feature": names, "theta": x.theta, "session": n}) for n, x in enumerate(runs)
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    truth.to_csv(tmp_path / "truth.csv", index=False)
    keys = [f"data.{name}={tmp_path}/{name}.csv" for name in ("log", "truth")]
    keys += ["data.context=[c0,c1,c2]", "data.columns.session=block", "keep=1", "replays=0"]
    rows = cli(*keys, "demonstrator=mabwiser_linucb", "noise_sd=0.3", "compare=[]")
    assert rows["session"].tolist() == [0, 1, 2, 3] and (rows["status"] == "ok").all()
    assert (rows["direction_z"] < 4).all() and (rows["explore_mean"] < 0.1).all()
    estimates = cli.read("estimates.csv")
    assert estimates.query("session == 2")["truth"].to_numpy() == pytest.approx(runs[2].theta)
    assert set(cli.read("beliefs.csv")["session"]) == {0}
    assert (cli.folder / "figures/beliefs.png").exists()


def test_lapses_among_many_like_offers_do_not_break_the_sweeps():
    """A site with negative precision breaks the sweeps down, and rivals that move together invite one."""
    for rng in map(np.random.default_rng, range(4)):
        lapses, anywhere = rng.random(20) < 0.2, rng.integers(64, size=20)
        log = np.where(lapses, anywhere, 27 + rng.choice([0, 0, 1, 8, -1], 20))
        stated = {"noise_sd": 0.6, "scale": 0.35, "explore": 0.05, "forced": 1}
        seen = irlbench.read_demonstration(RADIAL, log, "lints", **stated)
        assert irlbench.estimate(seen, doubt=False).status == "ok"
